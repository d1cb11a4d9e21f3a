import json

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from arrowtok.engine.engine import Engine
from arrowtok.errors import RowError, TokenizerError
from arrowtok.loading.parsers.tokenizer_json import parse
from tests.engine.harness import (
    as_texts,
    assert_rows_equal,
    assert_same_ids,
    assert_same_offsets,
    encode,
    random_rows,
)
from tests.engine.small_tokenizers import PARTS, small_tokenizer
from tests.support import THOROUGH

seeds = given(st.integers(0, 1 << 30))
many = settings(max_examples=2000 if THOROUGH else 80)


def both(content):
    return Engine(parse(content.encode())), tokenizers.Tokenizer.from_str(content)


def with_model(model, **others):
    return json.dumps({"version": "1.0", "model": model, **others})


def added(content, **flags):
    off = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    return {"id": 0, "content": content, **off, **flags}


def bpe(tokens, merges, **flags):
    return {"type": "BPE", "vocab": {t: i for i, t in enumerate(tokens)}, "merges": merges, **flags}


def tokens_may_overlap(reference):
    """As docs/loading.md says, the reference's offsets then do, and ours do not."""
    tokens = reference.get_added_tokens_decoder().values()
    normalize = reference.normalizer.normalize_str if reference.normalizer else str
    texts = (normalize(token.content) if token.normalized else token.content for token in tokens)
    return any(token.rstrip for token in tokens) and any(text[:1].isspace() for text in texts)


@many
@seeds
def test_ids(seed):
    engine, reference = both(small_tokenizer(seed))
    rows = [*random_rows(seed, 60, PARTS, 20), *random_rows(seed, 2, PARTS, 600), "ab" * 100]
    assert_same_ids(engine, reference, rows)
    assert engine.count(as_texts(rows)).tolist() == list(map(len, encode(engine, rows)))
    reference.encode_special_tokens = True
    expected = [encoding.ids for encoding in reference.encode_batch(rows)]
    assert_rows_equal(rows, encode(engine, rows, split_special_tokens=True), expected)


@many
@seeds
def test_offsets_and_words(seed):
    content = small_tokenizer(seed)
    model = json.loads(content)["model"]
    affixed = model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
    if affixed and model.get("byte_fallback"):  # there the reference's offsets leave the row
        return
    engine, reference = both(content)
    if not tokens_may_overlap(reference):
        assert_same_offsets(engine, reference, random_rows(seed, 60, PARTS, 12))


@many
@seeds
def test_halves_of_a_cut_row_give_the_ids_of_the_whole(seed):
    engine, _ = both(small_tokenizer(seed))
    for row in random_rows(seed, 25, PARTS, 20):
        data = as_texts([row]).data
        if cut := engine.find_split_point(data, len(data) // 3):
            halves = [data[: cut.end].tobytes(), data[cut.resume :].tobytes()]
            whole, first, second = encode(engine, [row, *halves])
            assert first + second[cut.repeated :] == whole, halves


@pytest.mark.parametrize("ignore_merges", [False, True])
def test_a_whole_token_wins_only_under_ignore_merges(ignore_merges):
    engine, _ = both(with_model(bpe(["x", "y", "xy", "z"], [], ignore_merges=ignore_merges)))
    assert encode(engine, ["xy", "xyz"]) == [[2] if ignore_merges else [0, 1], [0, 1, 3]]


def test_merges_go_by_rank_not_by_id():
    engine, _ = both(with_model(bpe(["a", "b", "c", "ab", "bc"], ["b c", "a b"])))
    assert encode(engine, ["abc"]) == [[0, 4]]


def test_a_merge_at_the_far_end_of_a_long_piece_changes_its_beginning():
    """Ranks rise from right to left, so no block of the piece can be merged without the rest."""
    letters = [chr(0x4E00 + index) for index in range(10_001)]
    merges = [letters[index : index + 2] for index in reversed(range(10_000))]
    engine, reference = both(with_model(bpe([*letters, *map("".join, merges)], merges)))
    assert_same_ids(engine, reference, ["".join(letters), "".join(letters[:-1])])


@pytest.mark.parametrize("flags", [{}, {"lstrip": True}, {"rstrip": True}])
def test_a_whitespace_token_inside_the_whitespace_that_another_swallows(flags):
    tokens = [added("<a>", rstrip=True), added("\n", **flags)]
    engine, reference = both(with_model(bpe(["x", " ", "\n"], []), added_tokens=tokens))
    rows = ["<a>\nx", "<a> \nx", "x \n<a>"] + ["<a>\n  x"] * ("lstrip" not in flags)
    assert_same_ids(engine, reference, rows)


def test_an_added_token_that_normalizes_to_nothing():
    removal = {"type": "Replace", "pattern": {"String": "\u200b"}, "content": ""}
    tokens = [added("\u200b", normalized=True)]
    content = with_model(bpe(["a", "b", "ab"], ["a b"]), added_tokens=tokens, normalizer=removal)
    assert_same_ids(*both(content), ["ab", "a\u200bb", "abab", ""])


def test_thousands_of_added_tokens():
    tokens = [added(f"w{number}x", single_word=number % 2 == 0) for number in range(5000)]
    engine, reference = both(with_model(bpe(list("wx0123456789 "), []), added_tokens=tokens))
    assert_same_ids(engine, reference, [*random_rows(7, 300, list("wx0149 ")), "w1x" * 3000])


@pytest.mark.parametrize(
    "model",
    [
        bpe(["a"], [], unk_token="<unk>"),
        {"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "<unk>"},
        {"type": "Unigram", "vocab": [["a", -1.0]], "unk_id": None},
    ],
)
def test_unknown_text_with_no_unknown_token_names_its_row(model):
    engine, _ = both(with_model(model))
    assert encode(engine, ["a"]) == [[0]]
    for call in (lambda rows: encode(engine, rows), lambda rows: engine.count(as_texts(rows))):
        with pytest.raises(RowError, match=r"row 2: .*no unknown token"):
            call(["a", "", "b"])


@pytest.mark.parametrize("merge", ["a c", "a b"])
def test_a_merge_outside_the_vocabulary_is_refused(merge):
    with pytest.raises(TokenizerError, match="BPE merge 1"):
        Engine(parse(with_model(bpe(["a", "b", "aa"], ["a a", merge])).encode()))
