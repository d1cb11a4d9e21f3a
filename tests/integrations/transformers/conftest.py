import pytest


@pytest.fixture
def forced(monkeypatch):
    """Sends even the smallest call to our engine, however often its tokenizer is edited."""
    pytest.importorskip("transformers")
    from arrowtok.integrations.transformers import decoding, encoding, sync

    monkeypatch.setattr(encoding, "MIN_CHARACTERS", 0)
    monkeypatch.setattr(decoding, "MIN_ROWS", 0)
    monkeypatch.setattr(decoding, "MIN_IDS", 0)
    monkeypatch.setattr(sync, "LOAD_COST", 0)
