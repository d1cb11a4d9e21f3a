"""Published tokenizers against the reference, on the inputs where others have gone wrong."""

import itertools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.harness import (
    AWKWARD,
    assert_rows_equal,
    assert_same_ids,
    assert_same_offsets,
    cached_engine,
    random_rows,
)
from tests.loaded import ours
from tests.support import (
    BYTE_LEVEL,
    OTHER_FAMILIES,
    THOROUGH,
    corpus_sample,
    reference,
    reference_ids,
)

TRAPS = [
    *["", " ", "\U00010940's", "e\u07fd\u0301", "a\u2e4fb", "\uff41\u0301", "-------", "zzzzzzz"],
    *["a  1   22\n 3", "a?\x85\x85b", "a \x1c b", "it'\u017f", "a \t[MASK] b", "a</s>b", "a    b"],
    *["<a> </a>", "\U0001f9ff" * 2, "q\r\nr", "a" * 100, "a" * 101, "Tōkyō", "hi " * 600],
    *["x \n \ny" * 50, "cd;\n/usr" * 50, " việc nghiệp", "a\x04b", "\U00040000 x", "\0" * 12],
]


@pytest.fixture(
    scope="module", params=[*BYTE_LEVEL, *OTHER_FAMILIES, "roberta", *["gemma-3"] * THOROUGH]
)
def name(request):
    return request.param


def check(name, rows):
    assert_same_ids(cached_engine(name), reference(name), rows)


def test_known_traps(name):
    check(name, TRAPS)


def test_corpus(name):
    check(name, corpus_sample(300 if THOROUGH else 6))


def test_decoding_the_corpus(name):
    ids = reference_ids(name, corpus_sample(300 if THOROUGH else 3))
    for skip in (False, True):
        decoded = ours(name).decode(ids, skip_special_tokens=skip).to_pylist()
        assert_rows_equal(ids, decoded, reference(name).decode_batch(ids, skip_special_tokens=skip))


def test_every_code_point(name):
    """Each stands after and before a letter, a space and a digit, which shows its class."""
    step = 1 if THOROUGH else 61
    codes = [code for code in range(0, 0x110000, step) if not 0xD800 <= code < 0xE000]
    contexts = [f"a{c}b {c}{c}1{c}'s" for c in map(chr, [*range(0x800), *codes])]
    check(name, ["\n".join(contexts[at : at + 50]) for at in range(0, len(contexts), 50)])


def test_every_short_string(name):
    check(name, ["".join(row) for row in itertools.product("aS1' \n!中\u0301\xa0", repeat=4)])


def test_awkward_mixtures(name):
    check(name, random_rows(1, 1500))


def test_every_offset_in_a_block(name):
    text = "We'll  see…\n \n\t12345 naïveCafé;\n/中文ABC\u3000 x"
    for shift in range(70):
        check(name, ["y" * shift + text, text])


def test_piece_lengths_around_every_limit(name):
    lengths = [*range(1, 35), 59, 60, 61, 63, 64, 65, 123, 124, 125, 128, 129, 253, 254, 255, 256]
    check(name, [unit * length for unit in "a =é" for length in lengths] * 2)


def test_long_pieces(name):
    rng = random.Random(2)
    rows = ["=" * 30_000, " " * 30_000 + "x", "ACGT" * 8_000, "中" * 9_000, "\u0301" * 9_000]
    check(name, [*rows, "".join(rng.choices("acgt", k=30_000)), "1" * 20_000, "\n" * 20_000])


def test_text_glued_from_tokens_and_added_tokens(name):
    rng, tokenizer = random.Random(3), reference(name)
    added = [token.content for token in tokenizer.get_added_tokens_decoder().values()]
    ids = rng.sample(range(tokenizer.get_vocab_size()), 3000)
    parts = [tokenizer.decode([id]) for id in ids] + rng.choices(added, k=600) + [" ", "\n"] * 300
    check(name, random_rows(4, 1500, parts, longest=8))


@settings(max_examples=25)
@given(st.lists(st.text() | st.lists(st.sampled_from(AWKWARD)).map("".join)))
def test_any_text(name, rows):
    check(name, rows)


@pytest.mark.parametrize("name", ["gpt2", "smollm2", "qwen3", "llama-3", *OTHER_FAMILIES])
def test_offsets_and_words(name):
    rows = [*TRAPS, *random_rows(5, 600, [*AWKWARD, "<s>", "<|endoftext|>", "[SEP]"])]
    assert_same_offsets(cached_engine(name), reference(name), rows)
