import os
import subprocess
import sys
from collections import Counter
from unittest import mock

import pytest

from arrowtok import disk_cache, startup
from arrowtok.engine import compiled
from arrowtok.engine.pipeline import Pipeline
from arrowtok.sources import Source, locate
from tests.engine.harness import encode
from tests.support import ROOT, reference_ids, tokenizer_file

ROWS = ["Tables come from the cache.", "中文"]


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads GPT-2 as a new process would, and says whether its file was parsed."""
    source, parse, parsed = locate(tokenizer_file("gpt2")), Source.spec, []
    encode(compiled.pipeline_for(source), ROWS)  # the kernels stay in their usual folder
    monkeypatch.setattr(disk_cache, "_usable", lambda: ([tmp_path], tmp_path))
    monkeypatch.setattr(Source, "spec", lambda self: parsed.append(self) or parse(self))

    def load():
        parsed.clear()
        engine = compiled._tables_for.__wrapped__(source, Pipeline)
        assert encode(engine, ROWS) == reference_ids("gpt2", ROWS)
        return bool(parsed)

    return load


def test_tables_are_built_once(load):
    assert [load(), load()] == [True, False]


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b"",
        lambda b: b[: len(b) // 2],
        lambda b: b[:99_999] + bytes([b[99_999] ^ 1]) + b[100_000:],
    ],
    ids=["emptied", "cut", "one bit"],
)
def test_a_damaged_entry_is_rebuilt(load, tmp_path, damage):
    load()
    (entry,) = (tmp_path / "tables").iterdir()
    content = damage(entry.read_bytes())
    entry.unlink()
    entry.write_bytes(content)
    assert [load(), load()] == [True, False]


def test_another_release_does_not_use_the_entry(load, monkeypatch):
    load()
    monkeypatch.setattr(compiled, "_version", lambda: "another")
    assert load()


def test_no_writable_folder(load, monkeypatch):
    monkeypatch.setattr(disk_cache, "_usable", lambda: ([], None))
    assert [load(), load()] == [True, True]


def test_old_entries_make_room(load, tmp_path, monkeypatch):
    load()
    (old,) = (tmp_path / "tables").iterdir()
    monkeypatch.setattr(compiled, "KEPT_ON_DISK_BYTES", old.stat().st_size + 1000)
    monkeypatch.setattr(compiled, "_version", lambda: "another")
    load()
    (kept,) = (tmp_path / "tables").iterdir()
    assert kept != old


def test_a_folder_that_cannot_be_written_is_still_read(tmp_path, monkeypatch):
    baked, spare = tmp_path / "baked", tmp_path / "spare"
    monkeypatch.setattr(disk_cache, "_usable", disk_cache._usable.__wrapped__)
    monkeypatch.setattr(disk_cache, "_folders", lambda: [baked, spare])
    disk_cache.write("kernels/old", [b"old"])
    monkeypatch.setattr(disk_cache, "_is_writable", lambda folder: folder != baked)
    disk_cache.write("kernels/new", [b"new"])
    assert [disk_cache.read(f"kernels/{name}") for name in ("old", "new")] == [b"old", b"new"]
    assert [path.parent.parent for path in tmp_path.glob("*/*/new")] == [spare]
    assert [disk_cache.claim(name) for name in ("kernels", "other", "other")] == [
        False,
        True,
        False,
    ]


@pytest.mark.slow
def test_the_rehearsal_compiles_only_what_a_run_needs(tmp_path):
    def kernels_after(*arguments):
        environment = os.environ | {"ARROWTOK_CACHE": str(tmp_path)}
        subprocess.run([sys.executable, *arguments], cwd=ROOT, env=environment, check=True)
        return Counter(path.name.partition("-")[0] for path in tmp_path.glob("kernels/*/*-*"))

    rehearsed = kernels_after("-m", "arrowtok.engine.rehearsal", "0", "1")
    run = kernels_after(
        "-m", "arrowtok", "count", "data/sample.parquet", "-t", tokenizer_file("gpt2")
    )
    assert len(rehearsed) > 8 and all(run[name] == count for name, count in rehearsed.items())


def test_a_lock_that_is_never_released_is_given_up_on(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "_usable", lambda: ([tmp_path], tmp_path))
    monkeypatch.setattr(disk_cache, "LOCK_SECONDS", 0.03)
    with disk_cache.locked("a"), disk_cache.locked("a"):
        assert (tmp_path / "a.lock").exists()


def test_helpers_start_once_with_any_search_path(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "_usable", lambda: ([tmp_path], tmp_path))
    monkeypatch.setattr(startup, "visible_cores", lambda: 3)
    monkeypatch.setattr(sys, "path", [*sys.path, tmp_path])
    monkeypatch.setattr(subprocess, "Popen", started := mock.Mock())
    startup.compile_ahead()
    startup.compile_ahead()
    assert started.call_count == 2
    assert started.call_args.kwargs["env"]["PYTHONPATH"].endswith(str(tmp_path))
