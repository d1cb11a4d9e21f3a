"""Config overrides, with `transformers` as the reference."""

import json

import msgspec
import pytest
import tokenizers

import arrowtok
from arrowtok.errors import TokenizerError
from arrowtok.loading import load_source
from tests.loaded import small

TEXTS = ["a <s> ab<new>  <later> b</s>", "<new><pad>"]
PADDING = {"strategy": "BatchLongest", "pad_id": 0, "pad_type_id": 0, "pad_token": "<pad>"}
PADDING |= {"direction": "Left", "pad_to_multiple_of": None}
TRUNCATION = {"direction": "Left", "max_length": 5, "strategy": "LongestFirst", "stride": 0}
CASES = {
    "new tokens": ({}, {"added_tokens_decoder": {
        "300": {"content": "<later>", "lstrip": True}, "262": {"content": "<new>", "special": True}
    }}),
    "other flags": ({}, {"added_tokens_decoder": {
        "259": {"content": "<s>", "rstrip": True, "special": True}
    }}),
    "split": ({}, {"split_special_tokens": True}),
    "roles": ({}, {"pad_token": "<new>", "eos_token": "<later>", "image_token": "ab"}),
    "additional": ({}, {"additional_special_tokens": ["<later>", "<new>", "<s>"]}),
    "extra": ({}, {"extra_special_tokens": {"x_token": "<new>"}, "unk_token": "<later>"}),
    "older files": ({}, {}, {
        "added_tokens.json": {"<new>": 301, "ab": 300},
        "special_tokens_map.json": {"mask_token": {"content": "<later>", "lstrip": True}},
    }),
    "max_len": ({}, {"max_len": 7}),
    "both lengths": ({}, {"max_len": 7, "model_max_length": 9}),
    "saved sides": ({"padding": PADDING, "truncation": TRUNCATION}, {}),
    "the config wins": ({"padding": PADDING}, {"padding_side": "right"}),
}  # fmt: skip


def folder_with(folder, fields, config, files=None):
    for name, content in (files or {}).items():
        (folder / name).write_text(json.dumps(content))
    small(folder, **fields).rename(folder / "tokenizer.json")
    defaults = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<pad>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(defaults | config))
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_as_in_transformers(case, tmp_path):
    transformers = pytest.importorskip("transformers")
    folder = folder_with(tmp_path, *CASES[case])
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    options = {"truncation": True, "padding": True}
    options |= {} if "max_len" in CASES[case][1] else {"max_length": 12}
    ours = arrowtok.load(folder).encode(TEXTS, **options).to_pylist()
    assert ours == theirs(TEXTS, **options)["input_ids"]


@pytest.mark.parametrize(
    ("config", "side"),
    [
        ({"tokenizer_class": "LlamaTokenizerFast"}, "left"),
        ({"tokenizer_class": "GemmaTokenizer", "padding_side": "right"}, "right"),
        ({"tokenizer_class": "GPT2Tokenizer"}, "right"),
    ],
)
def test_the_default_side_of_a_class(config, side, tmp_path):
    assert load_source(folder_with(tmp_path, {}, config)).spec().settings.padding_side == side


@pytest.mark.parametrize("key", ["model_max_length", "max_len"])
def test_a_length_may_be_a_float(key, tmp_path):
    assert (
        load_source(folder_with(tmp_path, {}, {key: 512.0})).spec().settings.model_max_length == 512
    )


def test_the_saved_side_of_a_bare_file_and_of_an_object(tmp_path):
    path = small(tmp_path, padding=PADDING)
    for source in path, tokenizers.Tokenizer.from_file(str(path)):
        assert load_source(source).spec().settings.padding_side == "left"


def test_a_config_that_adds_nothing_leaves_the_fingerprint(tmp_path):
    plain = load_source(folder_with(tmp_path, {}, {}))
    listed = {"added_tokens_decoder": {"259": {"content": "<s>", "special": True}}}
    assert load_source(folder_with(tmp_path, {}, listed)) == plain
    overridden = load_source(folder_with(tmp_path, *CASES["new tokens"]))
    assert overridden != plain == overridden.without_overrides()


@pytest.mark.parametrize("listed", [[1], {"x": {"content": "a"}}, {"1": {"content": "\ud800"}}])
def test_a_malformed_list_is_refused(listed, tmp_path):
    with pytest.raises(TokenizerError, match="added_tokens_decoder"):
        load_source(folder_with(tmp_path, {}, {"added_tokens_decoder": listed}))


def test_a_recipe_keeps_its_stored_field_names(tmp_path):
    stored = msgspec.msgpack.decode(load_source(folder_with(tmp_path, {}, {"max_len": 7})).recipe)
    assert stored["amendments"] == {"settings": {"model_max_length": 7}}
