"""What 0.1.0 pickled still loads and works. A pickle names the module of each class in it."""

import pickle
from pathlib import Path

import pyarrow.dataset as ds
import pytest

import arrowtok
from tests.released import calls
from tests.released.stored import cut_to, document


def loaded(name):
    return pickle.loads(Path(f"pickles/{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", calls.PICKLED)
def test_it_works_as_it_did_and_pickles_again(name, request):
    if name == "udf-ray":
        request.getfixturevalue("engines")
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


def test_errors_keep_their_messages():
    messages = document("pickles", "answers.json")["messages"]
    for error, message in zip(loaded("errors"), messages, strict=True):
        assert message in str(error)


def test_functions_and_classes_are_the_public_ones():
    for name, value in loaded("names").items():
        assert value is getattr(arrowtok, name)


def test_results_are_of_the_classes_that_calls_give():
    results = calls.results()
    names = "tokenizer", "summary", "preview", "pack-report", "stats", "comparison", "view"
    for name, result in zip(names, results.values(), strict=True):
        assert isinstance(loaded(name), type(result)), name


@pytest.mark.parametrize("name", ["stats", "comparison", "view"])
def test_a_result_still_draws_itself(name):
    result = loaded(name)
    assert result.to_text(color=False) and str(result)
    assert "<" in result.to_html() and "<" in result._repr_html_()


def test_an_expression_finds_its_function_once_that_is_registered():
    calls.udfs("compute").count(calls.tok(), "text", append_eos=True)
    table = ds.dataset(calls.TABLE).to_table(columns={"tokens": loaded("udf-compute")})
    assert (
        table["tokens"].to_pylist() == calls.tok().count(calls.TEXTS, append_eos=True).to_pylist()
    )
