"""Outputs of earlier releases, in kept/, which every later one must open. Never write them anew."""

import shutil
from pathlib import Path

import pytest

from arrowtok.corpus.folder import DONE, MANIFEST
from tests.cli.running import OUT, run, written
from tests.corpus.folders import identities, is_whole, shards_in, table_in

KEPT = Path(__file__).parent / "kept"
FLAGS = "-t", "tokenizer.json", "--shard-size", 500, "--on-error", "skip"
COMMAND = "encode", "a.jsonl", "b.jsonl.gz", "texts.parquet", "-o", "folder-1", *FLAGS


@pytest.fixture(autouse=True)
def copied(in_empty_folder):
    shutil.copytree(KEPT, ".", dirs_exist_ok=True, copy_function=shutil.copyfile)


def test_the_folder_is_whole_and_needs_no_work():
    before = identities("folder-1")
    assert is_whole("folder-1") and run(*COMMAND).exit_code == 0
    assert identities("folder-1") == before


@pytest.mark.parametrize("half", [0, 1])
def test_the_folder_is_resumed(half):
    Path("folder-1", MANIFEST).unlink()
    for shard in shards_in("folder-1")[half::2]:
        shard.unlink()
        Path("folder-1", DONE, f"{shard.stem}.json").unlink()
    kept = {path: id for path, id in identities("folder-1").items() if path.suffix == ".parquet"}
    assert run(*COMMAND).exit_code == 0 and is_whole("folder-1")
    assert kept.items() <= identities("folder-1").items()
    assert table_in("folder-1").equals(table_in(KEPT / "folder-1"))


@pytest.mark.parametrize(("name", "copies"), [("folder-1", 3), ("file-1.parquet", 1)])
def test_ids_are_decoded_with_the_recorded_tokenizer(name, copies):
    result = run("decode", name, "-o", OUT)
    assert written(result).to_pylist() == table_in("texts.parquet").to_pylist() * copies
    assert "warning" not in result.stderr
