import os
import stat

import pytest

from arrowtok.engine import table_cache
from arrowtok.engine.engine import Engine
from arrowtok.loading import Source, load_source
from arrowtok.util import disk_cache
from tests.engine.harness import encode
from tests.support import reference_ids, tokenizer_file

ROWS = ["Tables come from the cache.", "中文"]


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads GPT-2 as a new process would, and says whether its file was parsed."""
    source, parse, parsed = load_source(tokenizer_file("gpt2")), Source.spec, []
    monkeypatch.setattr(disk_cache, "_usable", lambda: ([tmp_path], tmp_path))
    monkeypatch.setattr(Source, "spec", lambda self: parsed.append(self) or parse(self))

    def load():
        parsed.clear()
        engine = table_cache._load_tables.__wrapped__(source, Engine)
        assert encode(engine, ROWS) == reference_ids("gpt2", ROWS)
        return bool(parsed)

    return load


def test_tables_are_built_once(load):
    assert [load(), load()] == [True, False]


def test_a_job_parses_once_for_all_its_tables(monkeypatch):
    source, parse, parsed = load_source(tokenizer_file("gpt2")), Source.spec, []
    monkeypatch.setattr(disk_cache, "_usable", lambda: ([], None))
    monkeypatch.setattr(Source, "spec", lambda self: parsed.append(self) or parse(self))
    with table_cache.parse_once():
        for build in Engine, bool:
            table_cache._load_tables.__wrapped__(source, build)
    assert len(parsed) == 1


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
    monkeypatch.setattr(table_cache, "_version", lambda: "another")
    assert load()


def test_no_writable_folder(load, monkeypatch):
    monkeypatch.setattr(disk_cache, "_usable", lambda: ([], None))
    assert [load(), load()] == [True, True]


def test_old_entries_make_room(load, tmp_path, monkeypatch):
    load()
    (old,) = (tmp_path / "tables").iterdir()
    monkeypatch.setattr(table_cache, "KEPT_ON_DISK_BYTES", old.stat().st_size + 1000)
    monkeypatch.setattr(table_cache, "_version", lambda: "another")
    load()
    (kept,) = (tmp_path / "tables").iterdir()
    assert kept != old


def test_a_folder_that_cannot_be_written_is_still_read(tmp_path, monkeypatch):
    baked, spare = tmp_path / "baked", tmp_path / "spare"
    monkeypatch.setattr(disk_cache, "_usable", disk_cache._usable.__wrapped__)
    monkeypatch.setattr(disk_cache, "_folders", lambda: [baked, spare])
    disk_cache.write("tables/old", [b"old"])
    monkeypatch.setattr(disk_cache, "_is_writable", lambda folder: folder != baked)
    disk_cache.write("tables/new", [b"new"])
    assert [disk_cache.read(f"tables/{name}") for name in ("old", "new")] == [b"old", b"new"]
    assert [path.parent.parent for path in tmp_path.glob("*/*/new")] == [spare]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """The only folder, under a umask that lets the group write."""
    monkeypatch.setattr(disk_cache, "_usable", disk_cache._usable.__wrapped__)
    monkeypatch.setattr(disk_cache, "_folders", lambda: [tmp_path / "cache"])
    umask = os.umask(0o002)
    disk_cache.write("tables/entry", [b"content"])
    os.umask(umask)
    assert disk_cache.read("tables/entry") == b"content"
    return tmp_path / "cache"


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="needs owners and modes")
@pytest.mark.parametrize("writer", [stat.S_IWGRP, stat.S_IWOTH])
@pytest.mark.parametrize("part", [".", "tables", "tables/entry"])
def test_what_others_can_write_is_not_read(cache, part, writer):
    (cache / part).chmod((cache / part).stat().st_mode | writer)
    assert disk_cache.read("tables/entry") is None


def test_an_entry_under_another_name_is_not_read(cache):
    (cache / "tables/entry").rename(cache / "tables/other")
    assert disk_cache.read("tables/other") is None


def test_what_was_read_outlives_its_file(cache):
    """As when another machine replaces it on NFS. A mapped file would give SIGBUS."""
    content = disk_cache.read("tables/entry")
    os.truncate(cache / "tables/entry", 0)
    assert content == b"content"
