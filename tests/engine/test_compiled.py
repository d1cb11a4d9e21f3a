import pytest

from arrowtok import disk_cache
from arrowtok.engine import compiled
from arrowtok.engine.pipeline import Pipeline
from arrowtok.sources import Source, locate
from tests.engine.harness import encode
from tests.support import reference_ids, tokenizer_file

ROWS = ["Tables come from the cache.", "中文"]


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads GPT-2 as a new process would, and says whether its file was parsed."""
    source, parse, parsed = locate(tokenizer_file("gpt2")), Source.spec, []
    encode(compiled.pipeline_for(source), ROWS)  # the kernels stay in their usual folder
    monkeypatch.setattr(disk_cache, "folder", lambda: tmp_path)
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
    monkeypatch.setattr(disk_cache, "folder", lambda: None)
    assert [load(), load()] == [True, True]


def test_old_entries_make_room(load, tmp_path, monkeypatch):
    load()
    (old,) = (tmp_path / "tables").iterdir()
    monkeypatch.setattr(compiled, "KEPT_ON_DISK_BYTES", old.stat().st_size + 1000)
    monkeypatch.setattr(compiled, "_version", lambda: "another")
    load()
    (kept,) = (tmp_path / "tables").iterdir()
    assert kept != old
