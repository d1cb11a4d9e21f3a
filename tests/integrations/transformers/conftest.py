import pytest


@pytest.fixture
def forced(monkeypatch):
    """Sends even the smallest call to our engine, however often its tokenizer is edited."""
    pytest.importorskip("transformers")
    from arrowtok.integrations.transformers import decoding, encoding, engine

    monkeypatch.setattr(encoding, "FEWEST_CHARACTERS", 0)
    monkeypatch.setattr(decoding, "FEWEST_ROWS", 0)
    monkeypatch.setattr(decoding, "FEWEST_IDS", 0)
    monkeypatch.setattr(engine, "LOAD_COST", 0)
