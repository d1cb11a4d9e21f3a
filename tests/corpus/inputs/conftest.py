from pathlib import Path

import pytest

from arrowtok.corpus.inputs import streams
from arrowtok.notices import say_once


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    say_once.cache_clear()


@pytest.fixture
def saved():
    def save(name, content):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    """Puts the edges of blocks inside small files."""
    monkeypatch.setattr(streams, "HEAD_BYTES", 128)
    monkeypatch.setattr(streams, "BLOCK_BYTES", 101)
