import json
import pickle
import subprocess
import sys

import pytest
import tokenizers

import arrowtok
from arrowtok import errors
from arrowtok.loading import files, load_source
from arrowtok.loading.spec import Settings
from tests import support


def small():
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "a": 1}, "?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(["<s>", "</s>"])
    return tokenizer


def folder_with(path, **configs):
    path.mkdir(exist_ok=True)
    small().save(str(path / "tokenizer.json"))
    for name, config in configs.items():
        (path / f"{name}.json").write_text(json.dumps(config))
    return path


@pytest.mark.parametrize(
    ("configs", "settings"),
    [
        ({}, Settings()),
        ({"tokenizer_config": {"model_max_length": 10**30, "eos_token": None}}, Settings()),
        ({"tokenizer_config": {"model_max_length": float("inf"), "pad_token": 3}}, Settings()),
        (
            {"tokenizer_config": {"bos_token": {"content": "<s>"}, "padding_side": "left"}},
            Settings(bos_token="<s>", padding_side="left"),
        ),
        (
            {"tokenizer_config": {"model_max_length": 8}, "special_tokens_map": {"eos_token": "a"}},
            Settings(eos_token="a", model_max_length=8),
        ),
        ({"config": {"eos_token_id": 3, "pad_token_id": 1}}, Settings(eos_token="</s>")),
        ({"config": {"eos_token_id": [2, 3]}}, Settings()),
    ],
)
def test_settings_come_from_the_config_files(tmp_path, configs, settings):
    folder_with(tmp_path, **configs)
    assert load_source(tmp_path).spec().settings == settings
    assert load_source(str(tmp_path / "tokenizer.json")) == load_source(tmp_path)
    assert load_source(tmp_path, eos_token="<s>").spec().settings.eos_token == "<s>"


def test_a_source_is_its_content_wherever_it_is(tmp_path):
    here, there = (load_source(folder_with(tmp_path / name)) for name in ("here", "there"))
    assert here == there
    assert pickle.loads(pickle.dumps(here)).spec() == here.spec()
    assert here.digest != load_source(tmp_path / "here", eos_token="</s>").digest
    program = "import sys, pickle, arrowtok; "
    program += "sys.stdout.buffer.write(pickle.dumps(arrowtok.load(sys.argv[1])._encoder.source))"
    command = [sys.executable, "-c", program, tmp_path / "there"]
    assert subprocess.check_output(command, cwd=support.ROOT) == pickle.dumps(here)


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("missing", {}, errors.StorageError, "missing.*No such file"),
        ("nul\0", {}, errors.StorageError, "cannot read"),
        ("", {}, errors.StorageError, "has no tokenizer.json"),
        ("notes.txt", {}, errors.TokenizerError, "is not a tokenizer.json, a SentencePiece"),
        ("cut.json", {}, errors.TokenizerError, "cut.json: not a tokenizer.json"),
        ("huge.json", {}, errors.TokenizerError, "over 256 MiB"),
        ("broken", {}, errors.TokenizerError, "tokenizer_config.json' is malformed"),
        ("good", {"pattern": "a"}, errors.InputError, "only to a tiktoken rank file"),
        ("good", {"revision": "v1"}, errors.InputError, "only to a Hub id"),
        ("good", {"eos_token": 2}, errors.InputTypeError, "eos_token=2 is not a non-empty string"),
    ],
)
def test_bad_paths_and_options(tmp_path, name, options, error, message):
    folder_with(tmp_path / "good")
    folder_with(tmp_path / "broken", tokenizer_config=[])
    (tmp_path / "notes.txt").write_text("Some notes\n")
    (tmp_path / "cut.json").write_text('{"model": {')
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(files.MAX_FILE_BYTES + 1)
    with pytest.raises(error, match=message):
        load_source(f"{tmp_path}/{name}", **options).spec()


@pytest.mark.parametrize("thing", [None, 3, b"gpt2", {"model": {}}])
def test_other_objects_are_refused(thing):
    with pytest.raises(errors.InputTypeError, match=type(thing).__name__):
        load_source(thing)


def test_a_live_object_gives_its_own_ids_as_it_was_when_loaded():
    live, texts = small(), ["a new </s> a a a"]
    live.add_tokens(["new"])
    expected = support.reference_ids(live, texts)
    live.enable_truncation(2)
    loaded = arrowtok.load(live)
    live.add_tokens(["a a"])
    assert loaded.encode(texts).to_pylist() == expected


def test_a_live_object_may_treat_special_tokens_as_text():
    live, texts = small(), ["a </s>"]
    live.encode_special_tokens = True
    assert arrowtok.load(live).encode(texts).to_pylist() == support.reference_ids(live, texts)


def test_a_transformers_object():
    transformers = pytest.importorskip("transformers")
    live = transformers.PreTrainedTokenizerFast(
        tokenizer_object=small(), eos_token="</s>", padding_side="left"
    )
    live.add_special_tokens({"pad_token": "<pad>"})
    settings = Settings(eos_token="</s>", pad_token="<pad>", padding_side="left")
    assert load_source(live).spec().settings == settings
    assert arrowtok.load(live).encode(["a <pad>"]).to_pylist() == live(["a <pad>"]).input_ids
