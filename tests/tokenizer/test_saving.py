"""What `save` writes in tokenizer_config.json."""

import json

import pytest

import arrowtok
from tests.loaded import configured

METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "never"}


def saved(tok, folder):
    tok.save(folder / "saved")
    assert arrowtok.load(folder / "saved").encode("a <x> ab") == tok.encode("a <x> ab")
    return json.loads((folder / "saved/tokenizer_config.json").read_text())


def test_the_rest_of_the_config_and_the_class_are_kept(tmp_path):
    rest = {"tokenizer_class": "GPT2Tokenizer", "processor_class": "P", "unk_token": None}
    rest |= {"response_schema": {"type": "object", "maximum": float("inf")}}
    tok = arrowtok.load(configured(tmp_path, **rest, tokenizer_file="/elsewhere"))
    config = saved(tok.with_tokens(["<x>"]), tmp_path)
    assert config.items() >= rest.items() and "tokenizer_file" not in config


@pytest.mark.parametrize(
    ("fields", "config"),
    [
        ({}, {}),
        ({}, {"tokenizer_class": "TokenizersBackend"}),
        ({}, {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["own.Own", None]}}),
        (
            {"pre_tokenizer": METASPACE},
            {"tokenizer_class": "LlamaTokenizer", "add_prefix_space": False},
        ),
    ],
)
def test_a_class_that_transformers_4_could_not_load_becomes_the_plain_one(fields, config, tmp_path):
    written = saved(arrowtok.load(configured(tmp_path, fields, **config)), tmp_path)
    assert written["tokenizer_class"] == "PreTrainedTokenizerFast" and "auto_map" not in written


def test_extra_tokens_are_written_as_both_versions_read_them(tmp_path):
    tok = arrowtok.load(configured(tmp_path, extra_special_tokens=["<x>"], image_token="<i>"))
    config = saved(tok, tmp_path)
    assert config["extra_special_tokens"] == {"image_token": "<i>"}
    assert config["additional_special_tokens"] == ["<x>"]
    assert arrowtok.load(tmp_path / "saved").all_special_tokens == tok.all_special_tokens


def test_the_config_says_what_the_file_does(tmp_path):
    config = {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": False, "add_bos_token": True}
    written = saved(arrowtok.load(configured(tmp_path, **config), add_prefix_space=True), tmp_path)
    assert (written["add_prefix_space"], written["add_bos_token"]) == (True, False)


@pytest.mark.slow
def test_an_object_keeps_its_class_and_its_arguments(tmp_path):
    auto = pytest.importorskip("transformers").AutoTokenizer
    config = {"tokenizer_class": "GPT2Tokenizer", "own": [1], "extra_special_tokens": ["<x>"]}
    theirs = auto.from_pretrained(configured(tmp_path, **config, image_token="<i>"))
    assert saved(arrowtok.load(theirs), tmp_path)["own"] == [1]
    again = auto.from_pretrained(tmp_path / "saved")
    assert type(again) is type(theirs) and again.image_token == "<i>"
    assert sorted(again.all_special_tokens) == sorted(theirs.all_special_tokens)
