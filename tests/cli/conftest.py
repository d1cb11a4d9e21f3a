import pytest

from arrowtok.corpus import reading


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(reading, "BATCH_BYTES", 500)
    monkeypatch.setattr(reading, "STEP_BYTES", 200)
