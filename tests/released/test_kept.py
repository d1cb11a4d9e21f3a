"""The outputs in kept/, which every later release must open. Never write them anew."""

import shutil
from pathlib import Path

import pytest

from tests.released.running import run
from tests.released.stored import DONE, HERE, MANIFEST, files_in, identities, shards_in, table_in

KEPT = HERE / "kept"
FLAGS = "-t", "tokenizer.json", "--shard-size", 500, "--on-error", "skip"
COMMAND = "encode", "a.jsonl", "b.jsonl.gz", "texts.parquet", "-o", "folder-1", *FLAGS


@pytest.fixture(autouse=True)
def among_the_files(tmp_path, monkeypatch):
    shutil.copytree(KEPT, tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    monkeypatch.chdir(tmp_path)


def test_the_folder_is_whole_and_needs_no_work():
    before = identities(files_in("folder-1").values())
    run("check", "folder-1")
    run(*COMMAND)
    assert identities(files_in("folder-1").values()) == before


@pytest.mark.parametrize("half", [0, 1])
def test_the_folder_is_resumed(half):
    Path("folder-1", MANIFEST).unlink()
    for shard in shards_in("folder-1")[half::2]:
        shard.unlink()
        Path("folder-1", DONE, f"{shard.stem}.json").unlink()
    kept = identities(shards_in("folder-1"))
    run(*COMMAND)
    run("check", "folder-1")
    assert identities(kept) == kept
    assert table_in("folder-1").equals(table_in(KEPT / "folder-1"))


@pytest.mark.parametrize(("name", "copies"), [("folder-1", 3), ("file-1.parquet", 1)])
def test_ids_are_decoded_with_the_recorded_tokenizer(name, copies):
    result = run("decode", name, "-o", "out.parquet")
    assert table_in("out.parquet").to_pylist() == table_in("texts.parquet").to_pylist() * copies
    assert "warning" not in result.stderr
