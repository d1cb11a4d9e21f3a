import json
from pathlib import Path

import pytest

from arrowtok.shards.folder import MANIFEST
from tests.cli.running import OUT, SAMPLE, TEXTS, encode, refusal, run, written
from tests.pipeline.folders import contents, jsonl, manifest_of, shards_in, table_in
from tests.support import reference_ids, tokenizer_file


def to_folder(*flags):
    return encode(
        jsonl(rows=[{"text": t} for t in TEXTS]), "-o", "out", "--shard-size", "4K", *flags
    )


def test_shares_are_summed_up_and_checked():
    first = to_folder("--shard", "1/2")
    assert "tasks left for" in first.stdout
    unfinished = run("check", "out")
    assert unfinished.exit_code == 1 and "tasks left, the first being task 0" in unfinished.stdout
    assert "unfinished" in run("decode", "out", "-o", OUT).stderr
    assert "already finished" in to_folder().stdout
    summary, verdict = (
        json.loads(r.stdout) for r in (to_folder("--json"), run("check", "out", "--json"))
    )
    assert summary["rows_in"] == summary["rows_out"] == verdict["rows"] == len(TEXTS)
    assert summary["shards"] == verdict["shards"] == len(shards_in()) and verdict["ok"]


@pytest.mark.parametrize("share", ["2/2", "1", "-1/2", "0/0"])
def test_a_share_counts_from_zero(share):
    result = to_folder("--shard", share)
    assert result.exit_code == 2 and "from 0 to N - 1" in result.stderr


def test_an_error_names_flags():
    to_folder()
    assert refusal(to_folder("--keep-text")).endswith("start again with --overwrite")


def test_check_names_every_fault_and_a_rerun_repairs_them():
    to_folder()
    whole, (gone, cut, flipped, *_) = contents(), shards_in()
    gone.rename("out/extra.parquet")
    cut.write_bytes(cut.read_bytes()[:-1])
    flipped.write_bytes(flipped.read_bytes().replace(b"PAR1", b"PAR2", 1))
    result = run("check", "out", "--json")
    faults = {fault["file"]: fault["problem"] for fault in json.loads(result.stdout)["problems"]}
    assert result.exit_code == 1 and list(faults) == [
        gone.name,
        cut.name,
        flipped.name,
        "extra.parquet",
    ]
    assert "missing" in faults[gone.name] and "checksum" in faults[flipped.name]
    for name in faults:
        Path("out", name).unlink(missing_ok=True)
    to_folder()
    assert contents() == whole


def swap_files(manifest):
    first, second = manifest["shards"][:2]
    first["files"], second["files"] = second["files"], first["files"]


def lose_a_token(manifest):
    for figures in manifest, manifest["shards"][0]:
        figures["tokens"] -= 1


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda manifest: manifest["shards"].pop(), "lacks shards of task"),
        (lambda manifest: manifest["shards"].reverse(), "out of order"),
        (lambda manifest: manifest["shards"][0].update(files=[]), "wrong files"),
        (swap_files, "wrong files"),
        (lose_a_token, "tokens, not"),
        (lambda manifest: manifest.update(tokenizer_hash="0"), "does not agree"),
        (lambda manifest: manifest.pop("shards"), "is damaged"),
        (lambda manifest: manifest.update(rows=1), "not the sums"),
    ],
)
def test_check_validates_the_manifest(edit, words):
    to_folder()
    edit(manifest := manifest_of())
    Path("out", MANIFEST).write_text(json.dumps(manifest))
    result = run("check", "out")
    assert result.exit_code == 1 and words in result.stdout
    assert to_folder().exit_code == run("check", "out").exit_code == 0


def test_check_names_whatever_readers_would_mix_with_the_shards():
    to_folder()
    Path("out", "old").mkdir()
    for name in "README.md", "_SUCCESS", "copy.bak", "old/copy.parquet":
        Path("out", name).write_bytes(shards_in()[0].read_bytes())
    verdict = json.loads(run("check", "out", "--json").stdout)
    assert [fault["file"] for fault in verdict["problems"]] == ["copy.bak", "old"]


def test_decode_neither_replaces_a_shard_nor_skips_a_missing_one():
    to_folder()
    before = contents()
    assert "also an input" in refusal(run("decode", "out", "-o", shards_in()[0], "--overwrite"))
    assert contents() == before
    shards_in()[0].unlink()
    assert "rows are missing" in run("decode", "out", "-o", OUT).stderr


@pytest.mark.parametrize("name", ["nowhere", ".", SAMPLE])
def test_check_of_something_else_is_an_error(name):
    assert "folder" in refusal(run("check", name))


@pytest.mark.parametrize("format", ["parquet", "arrow", "megatron", "bin"])
def test_every_format_decodes_with_its_recorded_tokenizer(format):
    assert to_folder("--format", format, "-t", tokenizer_file("roberta")).exit_code == 0
    assert run("check", "out").exit_code == 0
    flags = "decode", "out", "--skip-special-tokens", "-o"
    assert written(run(*flags, OUT)).to_pydict() == {"text": TEXTS}
    assert run(*flags, "texts").exit_code == run("check", "texts").exit_code == 0
    assert table_in("texts").to_pydict() == {"text": TEXTS}


def test_a_dry_run_writes_nothing_and_estimates_the_size():
    plan = json.loads(encode(SAMPLE, "--dry-run", "--json").stdout)
    shown = encode(SAMPLE, "--dry-run", "-o", "out").stdout
    assert not list(Path().iterdir())
    ids = reference_ids("gpt2", TEXTS)
    assert plan["first_ids"] == ids[0][:64] and f"first row: {ids[0][0]} " in shown
    assert plan["estimated_tokens"] == sum(map(len, ids))
    encode(SAMPLE)
    assert plan["estimated_bytes"] == Path(OUT).stat().st_size


@pytest.mark.parametrize(
    "flags",
    ["", "--append-eos --eos-token 0", "--max-length 9 --return-overflowing-tokens --stride 2"],
)
def test_count_agrees_with_encode(flags):
    arguments = SAMPLE, jsonl(rows=["{broken", {"text": "a"}]), "--on-error", "skip", *flags.split()
    counting = "count", "-t", tokenizer_file("gpt2"), *arguments
    counted, encoded = run(*counting, "--json"), encode(*arguments, "--json")
    figures = ["rows_in", "rows_rejected", "text_bytes", "tokens"]
    counted, encoded = (
        [json.loads(r.stdout)[name] for name in figures] for r in (counted, encoded)
    )
    quiet = run(*counting, "--quiet")
    assert counted == encoded and quiet.stdout == f"{encoded[-1]}\n"
    assert f"rejected 1 of {len(TEXTS) + 2} rows" in quiet.stderr
