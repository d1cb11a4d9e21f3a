import os
import subprocess
import sys

import datasets
import pytest
import tokenizers
from datasets.fingerprint import Hasher

import arrowtok
from arrowtok.hook import function
from arrowtok.loading import remembered
from tests.support import tokenizer_file

SCRIPT = """
import sys, arrowtok, datasets
tok, data = arrowtok.load(sys.argv[1]), datasets.Dataset.from_dict({"text": ["a b"]})
for _ in range(int(sys.argv[2])):
    tok.encode(["use must leave no trace"])
    arrowtok.encode_batch({"text": ["none"]}, tokenizer=tok)
print(data.map(tok.encode_batch)._fingerprint, arrowtok.tokenize(data, tok)._fingerprint)
print(data.map(arrowtok.encode_batch, fn_kwargs={"tokenizer": tok})._fingerprint)
"""


@pytest.fixture
def live():
    return tokenizers.Tokenizer.from_file(str(tokenizer_file("gpt2")))


def ids_of(text, tokenizer):
    data = datasets.Dataset.from_dict({"text": [text]})
    direct = arrowtok.encode_batch({"text": text}, tokenizer=tokenizer)
    mapped = data.map(arrowtok.encode_batch, fn_kwargs={"tokenizer": tokenizer})
    assert mapped[0]["input_ids"] == direct["input_ids"]
    return direct["input_ids"]


def test_stable_across_processes():
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", SCRIPT, tokenizer_file("gpt2"), seed],
            env=os.environ | {"PYTHONHASHSEED": seed},
        )
        for seed in "01"
    )
    assert first == second


def test_content_and_options_count_and_workers_do_not(tok, live):
    data = datasets.Dataset.from_dict({"text": ["a b"]})
    live.add_tokens(["a b"])
    other = arrowtok.load(live)
    results = [
        arrowtok.tokenize(data, tok),
        arrowtok.tokenize(data, other),
        arrowtok.tokenize(data, tok, return_attention_mask=True),
        arrowtok.tokenize(data, tok, remove_columns="text"),
        data.map(tok.encode_batch),
        data.map(other.encode_batch),
    ]
    assert len({result._fingerprint for result in results}) == len(results)
    threaded = arrowtok.tokenize(data, tok, n_jobs=2, backend="threads")
    assert threaded._fingerprint == results[0]._fingerprint


def test_the_output_version_counts():
    assert Hasher.hash(function.EncodeBatch(-1)) != Hasher.hash(arrowtok.encode_batch)


@pytest.mark.parametrize("name", ["", "tokenizer.json"])
def test_a_changed_file_is_loaded_again(live, tmp_path, name):
    for _ in range(2):
        live.save(str(tmp_path / "tokenizer.json"))
        assert ids_of("a b", str(tmp_path / name)) == live.encode("a b").ids
        assert remembered(tmp_path / name) is remembered(tmp_path / name)
        live.add_tokens(["a b"])


def test_a_changed_object_is_loaded_again(live):
    assert ids_of("A b", live) == live.encode("A b").ids
    live.add_tokens(["A b"])
    assert ids_of("A b", live) == live.encode("A b").ids
    live.pre_tokenizer.add_prefix_space = True
    assert ids_of("c", live) == live.encode("c").ids


def test_a_change_inside_an_objects_model_is_seen():
    live = tokenizers.Tokenizer.from_file(str(tokenizer_file("bert-base-uncased")))
    for limit in (100, 3):
        live.model.max_input_chars_per_word = limit
        assert ids_of("hello", live) == live.encode("hello").ids


def test_a_transformers_object(live):
    transformers = pytest.importorskip("transformers")
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=live)
    assert ids_of("a b", wrapped) == wrapped("a b")["input_ids"]


@pytest.mark.parametrize("edited", ["tokenizer", "chat_template"])
def test_an_edit_to_a_file_in_the_keywords_is_a_new_fingerprint(edited, tmp_path, caplog):
    files = {"tokenizer": tmp_path / "t.json", "chat_template": tmp_path / "t.jinja"}
    files["tokenizer"].write_text(tokenizer_file("gpt2").read_text())
    files["chat_template"].write_text("{% generation %}a<|endoftext|>{% endgeneration %}")
    data = datasets.Dataset.from_dict({"messages": [[{"role": "assistant", "content": ""}]]})
    keywords = {name: str(path) for name, path in files.items()} | {"chat": True}

    def fingerprint():
        return data.map(arrowtok.encode_batch, batched=True, fn_kwargs=keywords)._fingerprint

    before = fingerprint()
    assert fingerprint() == before
    files[edited].write_text(files[edited].read_text() + " ")
    assert fingerprint() != before
    assert "only by its name" not in caplog.text


def test_a_path_that_no_fingerprint_covers_is_told_of(tmp_path, caplog):
    (path := tmp_path / "t.json").write_text(tokenizer_file("gpt2").read_text())
    data = datasets.Dataset.from_dict({"text": ["a"]})
    data.map(lambda batch: arrowtok.encode_batch(batch, tokenizer=path), batched=True)
    assert "only by its name" in caplog.text
