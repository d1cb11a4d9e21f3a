import json
import shutil
import sys
from pathlib import Path

import pytest

import arrowtok
from arrowtok.reports.terminal import Screen
from tests.cli.running import SAMPLE, parquet, refusal, run
from tests.support import tokenizer_file

GPT2, BERT = tokenizer_file("gpt2"), tokenizer_file("bert-base-uncased")


def stats(*arguments):
    return run("stats", "-t", GPT2, *arguments)


def test_it_prints_the_librarys_report():
    result = stats(SAMPLE, "--group-by", "language")
    assert result.stdout == f"{arrowtok.stats(SAMPLE, GPT2, group_by='language')}\n"
    assert "eng_Latn" in result.stdout


def test_json_and_html_of_a_comparison():
    flags = "--max-length", 64, "--max-length", 8, "--no-special-tokens", "--group-by", "language"
    result = stats(SAMPLE, "-t", BERT, *flags, "--json", "--html", "report.html")
    options = {"max_lengths": [8, 64], "add_special_tokens": False, "group_by": "language"}
    expected = arrowtok.compare(SAMPLE, [GPT2, BERT], **options)
    assert json.loads(result.stdout) == expected.to_dict()
    assert Path("report.html").read_text(encoding="utf-8") == expected.to_html()
    assert "<script" not in expected.to_html()


def test_the_eos_flags_are_those_of_encode():
    result = stats(SAMPLE, "--append-eos", "--eos-token", 50256, "--json")
    assert [row["id"] for row in json.loads(result.stdout)["special_tokens"]] == [50256]
    assert "--eos-token needs --append-eos" in stats(SAMPLE, "--eos-token", 50256).stderr


def test_color_reaches_a_terminal(monkeypatch):
    monkeypatch.setattr(Screen, "of", lambda color: Screen(True, 80))
    assert "\x1b[1mTokens per row\x1b[0m" in stats(SAMPLE).stdout


@pytest.mark.skipif(sys.platform == "win32", reason="needs any character in a name")
@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_names_cannot_steer_the_terminal(flags):
    name = parquet("a\x1b[2J\u202e<b>.parquet", text=["\x1b[2J\x7f"], group=["\x9b2J\u202e"])
    output = stats(name, "--group-by", "group", "--html", "report.html", *flags).output
    page = Path("report.html").read_text(encoding="utf-8")
    assert all(line.isprintable() for line in (output + page).split("\n"))
    assert "a‹U+001B›[2J‹U+202E›&lt;b&gt;.parquet" in page


def test_a_bad_row_stops_it_or_is_counted():
    Path("in.jsonl").write_text('{"text": "a"}\n{"text": \n')
    line = refusal(stats("in.jsonl", "--html", "report.html"))
    assert "line 2" in line
    assert "--on-error skip" in line
    assert not Path("report.html").exists()
    result = stats("in.jsonl", "--on-error", "skip", "--json", "--quiet")
    assert json.loads(result.stdout)["summary"]["rejected_rows"] == 1
    assert "1 bad row skipped" in result.stderr


def test_the_page_replaces_only_a_page():
    shutil.copy(SAMPLE, "a.parquet")
    assert "not an .html file" in refusal(stats("--html", "a.parquet", SAMPLE))
    assert Path("a.parquet").read_bytes() == SAMPLE.read_bytes()
    Path("old.html").write_text("old")
    assert stats(SAMPLE, "--html", "old.html").exit_code == 0
    assert Path("old.html").read_bytes().startswith(b"<!DOCTYPE html>")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--group-by", "lang"], "choose one with --group-by from"),
        (["--column", "id"], "does not hold text"),
        (["--max-length", "0"], "--max-length 0 is not between"),
        (["--html", "absent/report.html"], "cannot write"),
    ],
)
def test_bad_flags(flags, message):
    assert message in refusal(stats(SAMPLE, *flags))
