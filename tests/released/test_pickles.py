"""A Tokenizer that 0.1.0 pickled still loads and works. No other pickle is a stored format."""

import pickle
from pathlib import Path

import pytest

import arrowtok
from tests.released import calls
from tests.released.stored import cut_to, document


def loaded(name):
    return pickle.loads(Path(f"pickles/{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", [name for name in calls.PICKLED if name.startswith("tokenizer")])
def test_it_works_as_it_did_and_pickles_again(name):
    said, value = document("pickles", "answers.json")[name], loaded(name)
    assert cut_to(said, calls.of_pickled(name, value)) == said
    assert cut_to(said, calls.of_pickled(name, pickle.loads(pickle.dumps(value)))) == said


def test_a_tokenizer_needs_no_files_and_equals_a_loaded_one(tmp_path, monkeypatch):
    tok, pickled = arrowtok.load("tok"), Path("pickles/tokenizer.pickle").read_bytes()
    monkeypatch.chdir(tmp_path)
    old = pickle.loads(pickled)
    assert isinstance(old, arrowtok.Tokenizer) and old == tok and hash(old) == hash(tok)
    assert old.encode_chat([calls.TURNS], **calls.DATED).num_rows == 1
    assert old.explain() and old.show("or").ids == tok.show("or").ids


def test_a_tokenizer_without_templates_has_none():
    with pytest.raises(arrowtok.ArrowtokError, match="template"):
        loaded("tokenizer-live").encode_chat([calls.TURNS])
