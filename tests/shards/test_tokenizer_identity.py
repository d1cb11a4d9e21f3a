"""Tokenizers that give the same ids are the same to `mix`, an append and a rerun. No others are."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import tokenizers

import arrowtok
from arrowtok.core.options.values import DEFAULTS
from arrowtok.core.postprocess.special_tokens import without_inference
from arrowtok.errors import InputError
from arrowtok.loading import load_source
from arrowtok.pipeline import conversions
from arrowtok.pipeline.decode import decode_files
from arrowtok.shards.tokenizer_hash import identity_of
from tests import support
from tests.loaded import configured

BYTES = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
DECODER = {"decoder": BYTES}
SAME = {
    "indented": lambda file: None,
    "merges as text": lambda file: file["model"].update(merges=["Ġ a", "a b", "Ġ Ġ"]),
    "defaults": lambda file: file["model"].update(continuing_subword_prefix="", fuse_unk=None),
    "order": lambda file: file["model"].update(
        vocab=dict(reversed(file["model"]["vocab"].items()))
    ),
    "sequence": lambda file: file.update(
        pre_tokenizer={"type": "Sequence", "pretokenizers": [BYTES]}
    ),
    "no normalizers": lambda file: file.update(normalizer={"type": "Sequence", "normalizers": []}),
    "idle processor": lambda file: file.update(post_processor=BYTES),
    "added in model": lambda file: file["model"]["vocab"].update({"<s>": 259}),
}
OTHER = {
    "merge order": lambda file: file["model"]["merges"].reverse(),
    "ids": lambda file: file["model"]["vocab"].update({"ab": 258, "ĠĠ": 257}),
    "whole words": lambda file: file["model"].update(ignore_merges=True),
    "space": lambda file: file["pre_tokenizer"].update(add_prefix_space=True),
    "no regex": lambda file: file["pre_tokenizer"].update(use_regex=False),
    "normalizer": lambda file: file.update(normalizer={"type": "Lowercase"}),
    "flag": lambda file: file["added_tokens"][0].update(lstrip=True),
    "fewer tokens": lambda file: file["added_tokens"].pop(),
    "template": lambda file: file.update(
        post_processor={"type": "BertProcessing", "sep": ["</s>", 260], "cls": ["<s>", 259]}
    ),
}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    configured(Path("first"), DECODER)


def edited(edit=SAME["indented"], **config):
    path = configured(Path("second"), DECODER, **config) / "tokenizer.json"
    edit(file := json.loads(path.read_text()))
    path.write_text(json.dumps(file, indent=2))
    return "second"


def encode(name, output, tokenizer, **options):
    Path(f"{name}.jsonl").write_text(json.dumps({"text": f"{name} ab"}) + "\n")
    return arrowtok.encode_files(f"{name}.jsonl", output, tokenizer, **options)


def decoded(*inputs, tokenizer=None):
    decode_files(
        inputs,
        "texts.parquet",
        tokenizer,
        (DEFAULTS | {"column": "input_ids", "overwrite": True}),
        None,
        True,
    )
    return sorted(pq.read_table("texts.parquet")["text"].to_pylist())


@pytest.fixture(params=["new", "old"])
def first(request, monkeypatch):
    """Encodes as today, or with no identity, like earlier releases."""

    def write(output, tokenizer="first", **options):
        with monkeypatch.context() as patch:
            if request.param == "old":
                patch.setattr(conversions, "identity_of", lambda source: None)
            encode("a", output, tokenizer, **options)

    return write


@pytest.mark.parametrize("case", [*SAME, *OTHER])
def test_identity(case):
    one, two = (identity_of(load_source(name)) for name in ("first", edited((SAME | OTHER)[case])))
    assert (one.ids == two.ids) == (case in SAME)


def test_the_canonical_form_is_a_stored_format():
    assert identity_of(load_source("first")).ids[:16] == "11355bddfcd7ca00"


@pytest.mark.parametrize("name", ["gpt2", "bert-base-uncased", "t5-base"])
def test_saving_changes_nothing(name):
    live = tokenizers.Tokenizer.from_file(str(file := support.tokenizer_file(name)))
    arrowtok.load(file).save("saved")
    assert len({identity_of(load_source(each)).ids for each in (file, live, "saved")}) == 1


def test_another_layout_can_rerun_append_mix_and_decode(first):
    first("out")
    shutil.rmtree("first")
    second, kept = edited(model_max_length=9), Path("out/__arrowtok__/tokenizer").read_bytes()
    encode("a", "out", second)
    encode("b", "out", second, append=True)
    assert Path("out/__arrowtok__/tokenizer").read_bytes() == kept
    encode("c", "new", second)
    assert arrowtok.mix(["out", "new"], "mixed", tokenizer=second).rows_out == 3
    shutil.rmtree(second)
    assert decoded("mixed") == decoded("out", "new") == ["a ab", "b ab", "c ab"]


def test_a_single_file_has_no_copy_of_its_tokenizer(first):
    first("a.parquet")
    encode("b", "b.parquet", edited())
    assert arrowtok.mix(["a.parquet", "b.parquet"], "mixed").rows_out == 2
    assert decoded("a.parquet", tokenizer="second") == ["a ab"]


def test_other_ids_are_refused(first):
    first("out")
    encode("b", "new", second := edited(OTHER["merge order"]))
    for use, message in [
        (lambda: encode("a", "out", second), "the tokenizer was"),
        (lambda: encode("b", "out", second, append=True), "the tokenizer was"),
        (lambda: arrowtok.mix(["out", "new"], "mixed"), "one tokenizer"),
        (lambda: decoded("out", "new"), "different tokenizers"),
        (lambda: decoded("out", tokenizer=second), "name the one that was used"),
        (lambda: arrowtok.stats("out", second), "holds the ids of"),
    ]:
        with pytest.raises(InputError, match=message):
            use()


@pytest.mark.parametrize(
    ("config", "options", "overriding"),
    [
        ({"eos_token": "<s>"}, {"append_eos": True}, {"eos_token": "</s>"}),
        ({"model_max_length": 2}, {"truncation": True}, {"max_length": 5}),
        ({"pad_token": "<s>"}, {"padding": "max_length"}, {"pad_token": "<pad>"}),
        ({"truncation_side": "left"}, {"max_length": 2}, {"truncation_side": "right"}),
    ],
)
def test_a_default_counts_only_where_the_run_uses_it(config, options, overriding):
    configured(Path("first"), DECODER, model_max_length=5)
    second = edited(**{"model_max_length": 5} | config)
    encode("a", "out", "first", **options)
    with pytest.raises(InputError, match="the tokenizer was"):
        encode("b", "out", second, append=True, **options)
    encode("a", "given", "first", **options | overriding)
    encode("b", "given", second, append=True, **options | overriding)
    assert len(arrowtok.read("given")) == 2


def test_an_output_is_decoded_as_its_release_read_the_files(first):
    tok = arrowtok.load("first", eos_token="ab")
    first("a.parquet", arrowtok.Tokenizer(tok._encoder.source.legacy))
    assert decoded("a.parquet", tokenizer=tok) == ["a ab"]


def test_an_older_folder_of_chats_keeps_the_roles_that_it_had(monkeypatch):
    template = "{{ bos_token }}{% generation %}{{ messages[0].content }}{% endgeneration %}"
    options = {"chat": True, "chat_template": template, "append_eos": False}
    for name in "a", "b":
        row = {"messages": [{"role": "assistant", "content": name}]}
        Path(f"{name}.jsonl").write_text(json.dumps(row) + "\n")
    with monkeypatch.context() as patch:
        patch.setattr(conversions, "identity_of", lambda source: None)
        old = arrowtok.Tokenizer(without_inference(load_source("first")))
        arrowtok.encode_files("a.jsonl", "out", old, **options)
    arrowtok.encode_files("b.jsonl", "out", "first", append=True, **options)
    assert [len(row) for row in arrowtok.read("out")] == [1, 1]
