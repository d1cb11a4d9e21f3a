import functools
import os
import shutil
import subprocess
import sys
import threading

import datasets
import pytest
import tokenizers
from datasets.fingerprint import Hasher

import arrowtok
from arrowtok.core.load import load_cached
from arrowtok.integrations.datasets import private_api, private_hashing
from arrowtok.integrations.datasets.encode_batch import EncodeBatch
from tests.support import tokenizer_file

TEMPLATE = "{% generation %}{{ messages[0].content }}<|endoftext|>{% endgeneration %}"
WORKERS = [None] if sys.version_info >= (3, 15) else [None, 2]  # there, dill pickles no lambda
CHAT = [{"role": "assistant", "content": "a b"}]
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
    assert Hasher.hash(EncodeBatch(-1)) != Hasher.hash(arrowtok.encode_batch)


@pytest.mark.parametrize("name", ["", "tokenizer.json"])
def test_a_changed_file_is_loaded_again(live, tmp_path, name):
    for _ in range(2):
        live.save(str(tmp_path / "tokenizer.json"))
        assert ids_of("a b", str(tmp_path / name)) == live.encode("a b").ids
        assert load_cached(tmp_path / name) is load_cached(tmp_path / name)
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
def test_an_edit_to_a_file_in_the_keywords_is_a_new_fingerprint(edited, tmp_path):
    files = {"tokenizer": tmp_path / "t.json", "chat_template": tmp_path / "t.jinja"}
    files["tokenizer"].write_text(tokenizer_file("gpt2").read_text())
    files["chat_template"].write_text(TEMPLATE)
    data = datasets.Dataset.from_dict({"messages": [CHAT]})
    keywords = {name: str(path) for name, path in files.items()} | {"chat": True}

    def fingerprint():
        return data.map(arrowtok.encode_batch, batched=True, fn_kwargs=keywords)._fingerprint

    before = fingerprint()
    assert fingerprint() == before
    files[edited].write_text(files[edited].read_text() + " ")
    assert fingerprint() != before


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """Opens a dataset whose maps are cached. Beside it is a tokenizer, in the folder `own`."""
    monkeypatch.chdir(tmp_path)
    datasets.Dataset.from_dict({"text": ["a b"] * 2, "messages": [CHAT] * 2}).save_to_disk("saved")
    (tmp_path / "own").mkdir()
    shutil.copyfile(tokenizer_file("gpt2"), "own/tokenizer.json")
    (tmp_path / "own/chat_template.jinja").write_text(TEMPLATE)
    return functools.partial(datasets.load_from_disk, "saved")


def importable(batch, tokenizer="./own", **options):
    """`datasets` hashes it by its name alone."""
    return arrowtok.encode_batch(batch, tokenizer=tokenizer, **options)


def closure_over(function):
    return lambda batch: function(batch)


def with_keywords(function, **keywords):
    return {"function": function, "fn_kwargs": keywords}


def in_partial(function, **keywords):
    return {"function": functools.partial(function, **keywords)}


def in_closure(function, **keywords):
    return {"function": closure_over(functools.partial(function, **keywords))}


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("name", ["own", "own/tokenizer.json"])
@pytest.mark.parametrize("given", [with_keywords, in_partial, in_closure])
def test_the_cache_serves_a_named_tokenizer_until_it_changes(saved, tmp_path, given, name, batched):
    def mapped():
        return saved().map(**given(arrowtok.encode_batch, tokenizer=name), batched=batched)

    first = mapped()
    assert first[0]["input_ids"] == [64, 275] and mapped().cache_files == first.cache_files
    (tmp_path / "own/added_tokens.json").write_text('{"a b": 50257}')
    assert mapped()[0]["input_ids"] == [50257]


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize("given", [with_keywords, in_partial, in_closure])
def test_the_cache_follows_a_template_file(saved, tok, tmp_path, given, is_named):
    path = tmp_path / "own/chat_template.jinja"
    arguments = (
        given(tok.encode_chat, chat_template=path)
        if is_named
        else given(arrowtok.encode_batch, tokenizer="own", chat=True)
    )
    before = saved().map(**arguments, batched=True)[0]["input_ids"]
    path.write_text("\n\n!" + TEMPLATE)
    after = saved().map(**arguments, batched=True)[0]["input_ids"]
    assert after != before and after[-len(before) :] == before


@pytest.mark.parametrize("num_proc", WORKERS)
@pytest.mark.parametrize(
    "function",
    [
        importable,
        lambda batch: arrowtok.encode_batch(batch, tokenizer="own"),
        lambda batch: arrowtok.load("own").encode_batch(batch),
    ],
)
def test_a_tokenizer_that_the_cache_cannot_see_is_refused(saved, function, num_proc):
    with pytest.raises(arrowtok.InputError, match=r"cannot see the tokenizer '.*own'.* fn_kwargs"):
        saved().map(function, batched=True, num_proc=num_proc)
    uncached = saved().map(function, batched=True, keep_in_memory=True)
    assert uncached[0]["input_ids"] == [64, 275]


def test_the_default_tokenizer_needs_no_fingerprint(saved):
    mapped = saved().map(lambda batch: arrowtok.encode_batch(batch), batched=True)
    assert mapped[0]["input_ids"] == [64, 275]
    with pytest.raises(arrowtok.InputError, match="cannot see the chat template"):
        saved().map(
            lambda b: arrowtok.encode_batch(b, chat=True, chat_template="own/chat_template.jinja")
        )


@pytest.mark.parametrize("moved", ["_FINGERPRINT", "_PICKLER"])
def test_if_its_hashes_cannot_be_seen_the_cache_is_not_used(saved, tmp_path, monkeypatch, moved):
    monkeypatch.setattr(private_hashing, moved, "moved")
    monkeypatch.setattr(private_api, "_check_results", {})
    arguments = in_closure(arrowtok.encode_batch, tokenizer="own")
    assert saved().map(**arguments, batched=True)[0]["input_ids"] == [64, 275]
    (tmp_path / "own/added_tokens.json").write_text('{"a b": 50257}')
    assert saved().map(**arguments, batched=True)[0]["input_ids"] == [50257]


def test_a_template_that_the_cache_cannot_see_is_refused(saved, tok):
    with pytest.raises(arrowtok.InputError, match="cannot see the chat template"):
        saved().map(lambda batch: tok.encode_chat(batch, chat_template="own/chat_template.jinja"))


@pytest.mark.parametrize("num_proc", WORKERS)
def test_a_wrapper_may_hold_or_be_given_what_is_loaded(saved, tok, live, num_proc):
    for arguments in (
        {"function": lambda batch: tok.encode_batch(batch)},
        {"function": lambda batch: tok.encode_chat(batch, chat_template=TEMPLATE)},
        {"function": lambda batch: arrowtok.encode_batch(batch, tokenizer=live)},
        with_keywords(importable, tokenizer=tok),
        in_partial(importable, tokenizer=live),
    ):
        mapped = saved().map(**arguments, batched=True, num_proc=num_proc)
        assert mapped[1]["input_ids"][:2] == [64, 275]


def test_the_cache_does_not_answer_for_a_file_that_is_gone(saved):
    function = functools.partial(arrowtok.encode_batch, tokenizer="./own")
    saved().map(function)
    shutil.rmtree("own")
    with pytest.raises(arrowtok.StorageError):
        saved().map(function)


def test_a_function_that_cannot_be_hashed_is_never_cached_and_may_run(saved):
    lock = threading.local()
    mapped = saved().map(lambda batch: lock and importable(batch), batched=True)
    assert mapped[0]["input_ids"] == [64, 275]
