"""The call, `pad`, the names and `save`, with AutoTokenizer as the reference."""

import functools
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import arrowtok
from tests import support
from tests.loaded import WORDS

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:`max_length` is ignored")]
FAMILIES = ["bert-base-uncased", "roberta", "xlm-roberta", "t5-base", "llama"]
ROLES = "bos", "eos", "unk", "sep", "pad", "cls", "mask"


@functools.cache
def pair(name):
    transformers, source = pytest.importorskip("transformers"), support.HUB.get(name)
    if name == "llama":
        source = tempfile.mkdtemp()
        shutil.copy(support.tokenizer_file("llama-2"), source)
        roles = {
            "bos_token": "<s>",
            "eos_token": "</s>",
            "unk_token": "<unk>",
            "pad_token": "<unk>",
        }
        config = {"tokenizer_class": "PreTrainedTokenizerFast", "padding_side": "left", **roles}
        Path(source, "tokenizer_config.json").write_text(json.dumps(config))
    return arrowtok.load(source), transformers.AutoTokenizer.from_pretrained(source)


def plain(value):
    if isinstance(value, np.ndarray):
        return (
            value.dtype,
            value.shape,
            [plain(row) for row in value] if value.dtype == object else value.tolist(),
        )
    return value


def assert_same(ours, theirs):
    assert list(ours) == list(theirs)
    assert {key: plain(value) for key, value in ours.items()} == {
        key: plain(value) for key, value in theirs.items()
    }


words = st.lists(
    st.sampled_from([word for word in WORDS if word and "\n" not in word]), min_size=1, max_size=9
)
OPTIONS = {
    "add_special_tokens": st.booleans(),
    "padding": st.sampled_from([True, False, "max_length", "longest"]),
    "truncation": st.sampled_from([None, True, False, "only_first", "only_second"]),
    "max_length": st.sampled_from([None, 16, 24, 25]),
    "stride": st.integers(0, 2),
    "pad_to_multiple_of": st.sampled_from([None, 4]),
    "padding_side": st.sampled_from([None, "left", "right"]),
    "return_tensors": st.sampled_from([None, "np"]),
    "return_token_type_ids": st.sampled_from([None, True, False]),
    "return_attention_mask": st.sampled_from([None, True, False]),
    "is_split_into_words": st.booleans(),
    **dict.fromkeys(["return_overflowing_tokens", "return_special_tokens_mask"], st.booleans()),
    **dict.fromkeys(["return_offsets_mapping", "return_length"], st.booleans()),
}


@pytest.mark.parametrize("name", FAMILIES)
@settings(max_examples=250)
@given(
    st.lists(st.tuples(words, words, words), min_size=1, max_size=3),
    st.sets(st.sampled_from(["one", "text_pair", "text_target"])),
    st.fixed_dictionaries({}, optional=OPTIONS),
)
def test_the_call(name, rows, modes, options):
    ours, theirs = pair(name)
    if name == "roberta":  # its words would lose their spaces, which we refuse
        options = options | {"is_split_into_words": False}
    if not options.get("is_split_into_words"):
        rows = [[" ".join(text) for text in row] for row in rows]
    columns = dict(
        zip(["text", "text_pair", "text_target"], map(list, zip(*rows, strict=True)), strict=True)
    )
    texts = {k: v[0] if "one" in modes else v for k, v in columns.items() if k in {"text", *modes}}
    try:
        expected = theirs(**texts, **options)
    except BaseException:  # a panic is no Exception
        return
    if options.get("truncation") == "only_second" and (
        "text_pair" not in modes or "text_target" in modes
    ):
        return  # which we refuse even where nothing is too long
    found = ours(**texts, **options)
    assert_same(found, expected)
    for row, encoding in enumerate(expected.encodings):
        assert found.word_ids(row) == encoding.word_ids
        assert found.sequence_ids(row) == encoding.sequence_ids


@pytest.mark.parametrize("name", FAMILIES)
@settings(max_examples=60)
@given(
    st.lists(words, min_size=1, max_size=3),
    st.sampled_from(["rows", "columns", "one", "arrays"]),
    st.fixed_dictionaries({}, optional={
        key: OPTIONS[key]
        for key in ("padding", "pad_to_multiple_of", "padding_side", "return_tensors")
    }),
)  # fmt: skip
def test_pad(name, texts, form, options):
    ours, theirs = pair(name)

    def rows():
        own = [
            {**theirs(" ".join(text), return_special_tokens_mask=True), "label": [1]}
            for text in texts
        ]
        arrays = [{key: np.asarray(value) for key, value in row.items()} for row in own]
        columns = {key: [row[key] for row in own] for key in own[0]}
        return {"rows": own, "one": own[0], "arrays": arrays, "columns": columns}[form]

    options["max_length"] = 80 if options.get("padding") == "max_length" else None
    assert_same(ours.pad(rows(), **options), theirs.pad(rows(), **options))


@pytest.mark.parametrize("name", [*FAMILIES, "gpt2", "smollm2"])
def test_names(name):
    ours, theirs = pair(name)
    names = [f"{role}_token{ending}" for role in ROLES for ending in ("", "_id")]
    for each in *names, "model_max_length", "padding_side", "model_input_names", "chat_template":
        assert getattr(ours, each) == getattr(theirs, each), each
    assert sorted(ours.all_special_ids) == sorted(theirs.all_special_ids)
    assert (len(ours), ours.get_vocab()) == (len(theirs), theirs.get_vocab())
    text = "Hello , it isn't café ."
    ids, tokens = theirs.encode(text), theirs.tokenize(text)
    assert (ours.encode(text), ours.tokenize(text)) == (ids, tokens)
    assert ours.convert_ids_to_tokens(ids, True) == theirs.convert_ids_to_tokens(ids, True)
    assert ours.convert_tokens_to_ids([*tokens, "no such"]) == theirs.convert_tokens_to_ids(
        [*tokens, "no such"]
    )
    for options in {}, {"skip_special_tokens": True}, {"clean_up_tokenization_spaces": True}:
        assert ours.decode(ids, **options) == theirs.decode(ids, **options)
        assert ours.batch_decode([[-100, *ids, 10**6]], **options) == theirs.batch_decode(
            [ids], **options
        )
    for is_pair in False, True:
        assert ours.num_special_tokens_to_add(is_pair) == theirs.num_special_tokens_to_add(is_pair)
    found, expected = ours([text], ["A b"]), theirs([text], ["A b"])
    for method in "char_to_token", "token_to_chars", "token_to_word", "word_to_tokens":
        for index in range(8):
            assert getattr(found, method)(0, index) == getattr(expected, method)(0, index), method


@pytest.mark.parametrize(
    "use",
    [
        lambda tok: tok.encode("a b", "c"),
        lambda tok: tok.encode(["a", "unlikelier"], is_split_into_words=True),
        lambda tok: tok.decode(tok.encode("a"), True),
        lambda tok: tok.batch_decode(tok.encode("a b")),
        lambda tok: tok.tokenize("a", pair="b"),
        lambda tok: tok.tokenize(["a", "unlikelier"], is_split_into_words=True),
        lambda tok: tok.convert_tokens_to_string(tok.tokenize("an unlikelier one")),
        lambda tok: tok.special_tokens_map,
        lambda tok: tok("a", "an unlikelier one").word_to_chars(1, sequence_index=1),
        lambda tok: tok("an unlikelier one").char_to_word(9),
        lambda tok: tok("a", "b").token_to_sequence(1),
        lambda tok: [(out := tok(["a"])).data.pop("attention_mask"), list(out)],
    ],
)
@pytest.mark.parametrize("name", ["bert-base-uncased", "xlm-roberta"])
def test_other_ordinary_uses(name, use):
    ours, theirs = pair(name)
    assert use(ours) == use(theirs)


def test_a_prefix_space_for_words():
    transformers, name = pytest.importorskip("transformers"), support.HUB["roberta"]
    theirs = transformers.AutoTokenizer.from_pretrained(name, add_prefix_space=True)
    options = {"is_split_into_words": True, "return_offsets_mapping": True}
    assert_same(
        arrowtok.load(name, add_prefix_space=True)(WORDS[:2], **options),
        theirs(WORDS[:2], **options),
    )


@pytest.mark.parametrize("name", [*FAMILIES, "smollm2", "rank file"])
def test_a_saved_folder_gives_the_same_in_transformers(name, tmp_path):
    transformers = pytest.importorskip("transformers")
    if name == "rank file":
        options = {
            "pattern": r" ?\w+|\s+|\S",
            "special_tokens": {"<end>": 128_009},
            "eos_token": "<end>",
        }
        tok = arrowtok.load(support.shared("tokenizers/native/llama-3.tiktoken"), **options)
    else:
        tok = pair(name)[0]
    longer = tok.with_tokens(["<think>"], special=True).with_tokens(["zyzzyva", "a"])
    assert longer.token_to_id("<think>") == len(tok) and tok.token_to_id("<think>") is None
    longer.save(tmp_path)
    theirs, again = transformers.AutoTokenizer.from_pretrained(tmp_path), arrowtok.load(tmp_path)
    texts = [f"{' '.join(WORDS)}<think> zyzzyva<end> \n\n1. ", "a"]
    if name == "smollm2":  # its class drops the step that splits digits, here as in the original
        texts[0] = texts[0].replace("\n\n1", "1")
    for other in theirs, again:
        assert_same(longer(texts, texts), other(texts, texts))
        assert [getattr(other, f"{r}_token_id") for r in ROLES] == [
            getattr(longer, f"{r}_token_id") for r in ROLES
        ]
        assert (other.model_max_length, other.padding_side) == (
            tok.model_max_length,
            tok.padding_side,
        )
    if name == "smollm2":
        messages = [{"role": "user", "content": "<think>"}, {"role": "assistant", "content": "b"}]
        expected = theirs.apply_chat_template(messages)["input_ids"]
        assert longer.encode_chat([messages])["input_ids"].to_pylist() == [expected]
