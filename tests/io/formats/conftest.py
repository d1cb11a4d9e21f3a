from pathlib import Path

import pytest

from arrowtok.io.filesystem import text_stream
from arrowtok.util.logging import warn_once


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    warn_once.cache_clear()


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
    monkeypatch.setattr(text_stream, "HEAD_BYTES", 128)
    monkeypatch.setattr(text_stream, "BLOCK_BYTES", 101)
