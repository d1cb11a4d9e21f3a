import json
from pathlib import Path

import pytest

import arrowtok
from tests.cli.running import OUT, SAMPLE, TEXTS, parquet, refusal, run
from tests.support import tokenizer_file


def test_the_folder_holds_what_python_trains():
    flags = "--vocab-size", 500, "--special-token", "<a>", "--special-token", "7"
    result = run("train", SAMPLE, "-o", "own", *flags)
    assert "-> own (vocabulary of 500)" in result.stdout
    expected = arrowtok.train(TEXTS, 500, special_tokens=["<a>", "7"])
    assert arrowtok.load("own").get_vocab() == expected.get_vocab()


def test_extending_reports_the_tokens_saved():
    base = tokenizer_file("gpt2")
    result = run("train", SAMPLE, "-o", "own", "--vocab-size", 50_300, "--extend", base, "--json")
    summary = json.loads(result.stdout)
    before, after = (sum(arrowtok.load(n).count(TEXTS).to_pylist()) for n in (base, "own"))
    assert (summary["new_tokens"], summary["tokens_before"], summary["tokens_after"]) == (
        43,
        before,
        after,
    )
    assert f"saving {1 - after / before:.1%}" in result.stderr


@pytest.mark.parametrize(
    ("texts", "flags", "message"),
    [
        (TEXTS, ["--vocab-size", 100], "--vocab-size 100 is too small"),
        (TEXTS, ["--vocab-size", 300, "--max-memory", "1M"], "raise --max-memory"),
        (TEXTS, ["--vocab-size", 300, "--like", "a", "--extend", "b"], "cannot go with --like"),
        ([""], ["--vocab-size", 300], "no text to train on in 1 row"),
    ],
)
def test_a_refusal_leaves_nothing(texts, flags, message):
    assert message in refusal(run("train", parquet(text=texts), "-o", OUT, *flags))


def test_an_existing_output_is_kept():
    arguments = "train", SAMPLE, "--vocab-size", 300, "-o"
    Path("own").mkdir()
    Path("own/tokenizer.json").write_text("mine")
    assert "already exists; pass --overwrite" in refusal(run(*arguments, "own"))
    assert "is not a folder" in refusal(run(*arguments, "own/tokenizer.json", "--overwrite"))
    assert Path("own/tokenizer.json").read_text() == "mine"
    assert run(*arguments, "own", "--overwrite").exit_code == 0
    assert len(arrowtok.load("own")) == 300
    Path("own/config.json").write_text("{}")
    assert "a model's config.json" in refusal(run(*arguments, "own", "--overwrite"))
    assert "is not a folder" in refusal(run(*arguments, "own/config.json/inner"))
