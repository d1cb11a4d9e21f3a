import functools

import pyarrow as pa
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

import arrowtok
from arrowtok.core.postprocess import pretruncation
from arrowtok.errors import InputError, TokenizerError
from tests.loaded import WORDS, ours, prose, small
from tests.support import tokenizer_file

FAMILIES = ["gpt2", "roberta", "llama-2", "bert-base-uncased", "t5-base"]
FIELDS = {
    "input_ids": "ids",
    "token_type_ids": "type_ids",
    "attention_mask": "attention_mask",
    "special_tokens_mask": "special_tokens_mask",
    "offset_mapping": "offsets",
    "word_ids": "word_ids",
}
MASKS = {f"return_{name}": True for name in list(FIELDS)[1:4]}
PLACES = {"return_offsets_mapping": True, "return_word_ids": True}

texts = st.lists(st.sampled_from([*WORDS, " ", " ", " a", "ab ", "</s>", "[SEP]"]), max_size=9)
rows = st.lists(st.tuples(texts.map("".join), texts.map("".join)), min_size=1, max_size=3)
options = st.fixed_dictionaries(
    {
        "pair_column": st.sampled_from([None, "pair"]),
        "add_special_tokens": st.booleans(),
        "truncation": st.sampled_from([False, *["longest_first"] * 3, "only_first", "only_second"]),
        "truncation_side": st.sampled_from(["left", "right"]),
        "max_length": st.integers(6, 14),
        "stride": st.integers(0, 1),
        "return_overflowing_tokens": st.booleans(),
        "padding": st.sampled_from([False, "longest", "max_length"]),
        "padding_side": st.sampled_from(["left", "right"]),
    }
)


def template(single, pair):
    def piece(word):
        name, _, type_id = word.partition(":")
        kind = "Sequence" if name in "AB" else "SpecialToken"
        return {kind: {"id": name, "type_id": int(type_id or 0)}}

    special = {"s": [259], "e": [260], "two": [5, 6], "none": []}
    return {
        "type": "TemplateProcessing",
        "single": list(map(piece, single.split())),
        "pair": list(map(piece, pair.split())),
        "special_tokens": {
            name: {"id": name, "ids": ids, "tokens": ["x"] * len(ids)}
            for name, ids in special.items()
        },
    }


def sequence(*processors):
    return {"type": "Sequence", "processors": processors}


ENDS = {"sep": ["</s>", 260], "cls": ["<s>", 259]}
BERT = {"type": "BertProcessing", **ENDS}
ROBERTA = {"type": "RobertaProcessing", "trim_offsets": True, "add_prefix_space": True, **ENDS}
TRIM = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True}
PROCESSORS = {
    "none": None,
    "bert": BERT,
    "roberta": ROBERTA,
    "trim": TRIM,
    "trim twice": sequence(TRIM, TRIM | {"add_prefix_space": False}),
    "trim after bert": sequence(BERT, TRIM),
    "trim and template": sequence(TRIM, template("s A", "s A s:1 B:1")),
    "reversed": template("two:3 A:2 none e", "B:200 two A:1 e"),
    "repeated": template("A e A:1", "A B:1 A"),
    "no text": template("s", "s B"),
    "empty sequence": sequence(),
}


def expected_columns(reference, pairs, keywords):
    reference.no_truncation()
    reference.no_padding()
    if keywords["truncation"]:
        reference.enable_truncation(
            keywords["max_length"],
            stride=keywords["stride"] if keywords["return_overflowing_tokens"] else 0,
            strategy=keywords["truncation"],
            direction=keywords["truncation_side"],
        )
    inputs = pairs if keywords["pair_column"] else [text for text, _ in pairs]
    encodings = reference.encode_batch(inputs, add_special_tokens=keywords["add_special_tokens"])
    if keywords["return_overflowing_tokens"]:
        encodings = [span for row in encodings for span in (row, *row.overflowing)]
    if keywords["padding"]:
        longest = max(map(len, encodings))
        length = longest if keywords["padding"] == "longest" else keywords["max_length"]
        for encoding in encodings:
            encoding.pad(length, pad_id=3, direction=keywords["padding_side"])
    columns = {name: [getattr(e, field) for e in encodings] for name, field in FIELDS.items()}
    return columns | {"offset_mapping": [list(map(list, e.offsets)) for e in encodings]}


def assert_same(tok, reference, pairs, keywords, asked=MASKS | PLACES):
    if keywords["truncation"] == "only_second":
        keywords = keywords | {"pair_column": "pair"}
    table = pa.table(list(zip(*pairs, strict=True)), names=["text", "pair"])
    try:
        expected = expected_columns(reference, pairs, keywords)
    except BaseException as refusal:  # a panic in the reference is no Exception
        assert "stride" in str(refusal) or "too short" in str(refusal)
        with pytest.raises(InputError, match=r"stride|cannot fit"):
            tok.encode_batch(table, pad_token=3, **keywords, **asked)
        return
    result = tok.encode_batch(table, pad_token=3, **keywords, **asked)
    result.validate(full=True)
    for name in FIELDS.keys() & result.column_names:
        assert result[name].to_pylist() == expected[name], name
    assert len(FIELDS.keys() & result.column_names) == len(asked) + 1


@functools.cache
def private_reference(name):
    return tokenizers.Tokenizer.from_file(str(tokenizer_file(name)))


@pytest.mark.parametrize("name", FAMILIES)
@settings(max_examples=80)
@given(rows, options)
def test_each_family(name, pairs, keywords):
    assert_same(ours(name), private_reference(name), pairs, keywords)


@pytest.mark.parametrize("name", PROCESSORS)
def test_each_post_processor(name, tmp_path):
    path = small(tmp_path, post_processor=PROCESSORS[name])
    tok, reference = arrowtok.load(path), tokenizers.Tokenizer.from_file(str(path))
    assert tok.encode(["a b", ""]).to_pylist() == [reference.encode(t).ids for t in ["a b", ""]]
    assert tok.count(["a b"]).to_pylist() == [len(reference.encode("a b"))]

    @settings(max_examples=40)
    @given(rows, options)
    def compare(pairs, keywords):
        assert_same(tok, reference, [(a[:14], b[:14]) for a, b in pairs], keywords)

    compare()


@pytest.mark.parametrize("name", FAMILIES)
@settings(max_examples=25)
@given(st.tuples(*[st.sampled_from([1, 5, 90, 91, 150])] * 2), options, st.booleans())
def test_clipping_long_rows_changes_nothing(name, words, keywords, with_places):
    pairs = [(prose(words[0], 3), prose(words[1], 5)), ("a", "b"), (" " * 600 + prose(60), "")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pretruncation, "SHORT_BYTES", 0)
        keywords = keywords | {"return_overflowing_tokens": False}
        asked = MASKS | PLACES if with_places else MASKS
        assert_same(ours(name), private_reference(name), pairs, keywords, asked)


@pytest.mark.parametrize(
    "processor",
    [
        template("missing A", "A B"),
        template("A", "A missing B"),
        template("A B", "A B"),
        sequence(template("s A e", "A B"), template("A", "A B")),
    ],
)
def test_a_malformed_template_is_refused_at_load(processor, tmp_path):
    with pytest.raises(TokenizerError, match=r"small\.json.*TemplateProcessing"):
        arrowtok.load(small(tmp_path, post_processor=processor))


@pytest.mark.parametrize("byte_fallback", [False, True])
def test_an_unknown_unigram_token_is_trimmed_by_its_own_text(byte_fallback):
    pieces = [("<unk>", 0.0), ("a", -1.0), ("<0x09>", -1.0)]
    reference = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, 0, byte_fallback))
    reference.post_processor = tokenizers.processors.ByteLevel(trim_offsets=True)
    texts = ["a\ta", " x a", "a\u3000é  a\n", "<unk> ", "Ġ"]
    table = arrowtok.load(reference).encode_batch(
        pa.table({"text": texts}), return_offsets_mapping=True
    )
    expected = [list(map(list, reference.encode(text).offsets)) for text in texts]
    assert table["offset_mapping"].to_pylist() == expected
