import json
import random

import pytest
import tokenizers

from arrowtok.errors import TokenizerError
from arrowtok.loading import spec
from arrowtok.loading.parsers import tokenizer_json
from tests import support

BPE = {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}
WORDS = {"vocab": {"a": 0}, "unk_token": "a"}
REPLACE = {"pattern": {"String": "a"}, "content": "b"}
FRAME = {"sep": ["a", 0], "cls": ["b", 1]}


def read(**parts):
    return tokenizer_json.parse(json.dumps({"model": BPE} | parts).encode())


def as_the_reference_reads(text):
    return tokenizer_json.parse(tokenizers.Tokenizer.from_str(text).to_str().encode(), live=True)


def added(content, id=0, **flags):
    names = "single_word", "lstrip", "rstrip", "normalized", "special"
    return {"id": id, "content": content} | dict.fromkeys(names, False) | flags


@pytest.mark.parametrize(
    ("stage", "component"),
    [
        ("model", {"vocab": BPE["vocab"], "merges": ["#version: 0.2", "a b"]}),
        ("model", WORDS),
        ("model", WORDS | {"continuing_subword_prefix": "##", "max_input_chars_per_word": 9}),
        ("model", {"vocab": [["a", -1], ["b", -2.5]], "unk_id": 0}),
        ("normalizer", {"clean_text": True, "handle_chinese_chars": False, "lowercase": True}),
        ("normalizer", {"normalizers": [{"strip_left": True, "strip_right": False}, REPLACE]}),
        ("normalizer", {"prepend": "▁"}),
        ("post_processor", FRAME),
        ("post_processor", FRAME | {"type": "RobertaProcessing"}),
        ("post_processor", FRAME | {"trim_offsets": True, "add_prefix_space": False}),
        ("decoder", {"suffix": "</w>"}),
        ("decoder", {"type": "Sequence", "decoders": [{"prefix": "#", "cleanup": True}, REPLACE]}),
    ],
)
def test_components_without_a_type_are_read_as_the_reference_reads_them(stage, component):
    expected = getattr(as_the_reference_reads(json.dumps({"model": BPE, stage: component})), stage)
    actual = getattr(read(**{stage: component}), stage)
    assert type(actual) is type(expected)
    if isinstance(actual, spec.BPE):
        actual, expected = actual.merges, expected.merges
    assert actual == expected


@pytest.mark.parametrize("model", [BPE, {"vocab": [["a", -1], ["b", -2], ["a", -3]]}])
def test_added_tokens_get_the_ids_that_the_reference_gives(model):
    tokens = [added("x", 70), added(""), added("a", 9), added("y", 3), added("x", lstrip=True)]
    expected = as_the_reference_reads(json.dumps({"model": model, "added_tokens": tokens}))
    actual = read(model=model, added_tokens=tokens)
    assert sorted(actual.added_tokens, key=lambda token: token.id) == expected.added_tokens


def test_scores_are_rounded_as_the_reference_rounds_them():
    rng = random.Random(0)
    scores = ["-2.0122928619384766", "0", "-0.0", "1E3", "-1e-320", "0e999", "1e-999", "-7"]
    scores += [repr(-rng.random() * 10 ** rng.randint(-9, 9)) for _ in range(2000)]
    scores += [f"-{rng.getrandbits(rng.randint(1, 80))}.{rng.getrandbits(80)}" for _ in range(2000)]
    pieces = ",".join(f'["{index}",{score}]' for index, score in enumerate(scores))
    text = f'{{"model": {{"type": "Unigram", "vocab": [{pieces}]}}}}'
    actual = tokenizer_json.parse(text.encode()).model.vocab
    assert actual == as_the_reference_reads(text).model.vocab
    assert actual[0][1] == -2.012292861938477
    assert tokenizer_json.parse(text.encode(), live=True).model.vocab[0][1] == -2.0122928619384766


@pytest.mark.parametrize("name", ["gpt2", "bert-base-uncased", "t5-base"])
def test_real_files(name):
    actual = tokenizer_json.parse(support.tokenizer_file(name).read_bytes())
    expected = tokenizer_json.parse(support.reference(name).to_str().encode(), live=True)
    assert actual.model.vocab == expected.model.vocab
    assert actual.added_tokens == expected.added_tokens
    assert actual.normalizer == expected.normalizer


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"model": BPE | {"dropout": 0.1}}, "BPE dropout"),
        ({"model": {"type": "Morfessor"}}, "model 'Morfessor' is not supported"),
        ({"model": BPE | {"merges": ["a b c"]}}, "merge 'a b c' is not two tokens"),
        ({"model": BPE | {"vocab": {"a": 1 << 30}}}, "malformed BPE model.*vocab"),
        ({"model": {"vocab": [["a", 0]], "unk_id": 1}}, "unk_id 1"),
        ({"pre_tokenizer": {"type": "UnicodeScripts"}}, "pre_tokenizer 'UnicodeScripts' is not"),
        ({"normalizer": {"normalizers": [{"type": "\x1b[2J"}]}}, r"normalizer '\\x1b\[2J' is not"),
        ({"pre_tokenizer": {"type": "Digits"}}, "malformed pre_tokenizer.*individual_digits"),
        ({"version": "2.0"}, "version '2.0'"),
    ],
)
def test_refusals_name_the_component(parts, message):
    with pytest.raises(TokenizerError, match=message):
        read(**parts)


@pytest.mark.parametrize("depth", [100, 400, 100_000])
@pytest.mark.parametrize("field", ["normalizer", "model"])
def test_deep_nesting_is_refused(field, depth):
    nested = '{"normalizers":[' * depth + "]}" * depth
    with pytest.raises(TokenizerError):
        tokenizer_json.parse(f'{{"model":{json.dumps(BPE)},"{field}":{nested}}}'.encode())
