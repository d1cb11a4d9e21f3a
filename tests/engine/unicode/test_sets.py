import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Regex, normalizers, pre_tokenizers

from arrowtok.engine import regex
from arrowtok.engine.unicode.sets import DATA, CharSet, case_folds, rust_set
from tests.engine.regex.oracle import check_matches

CODES = np.r_[0:0xD800, 0xE000:0x110000].astype(np.uint32)
MAIN = r"\s \w \d [\w] \p{L} \p{Lu} \p{Ll} \p{Lt} \p{Lm} \p{Lo} \p{M} \p{N} \p{P} \p{S} \p{Han}"
with np.load(DATA) as data:
    STORED = [key for key in data["keys"].tobytes().decode().split() if key[0] in "\\["]


def text_of(codes):
    return codes.tobytes().decode("utf-32-le")


@pytest.mark.parametrize("source", MAIN.split() + random.Random(1).sample(STORED, 5))
def test_every_code_point_is_classed_as_in_the_reference(source):
    others = f"[^{source[1:]}" if source[0] == "[" else source[:2].upper() + source[2:]
    kept = normalizers.Replace(Regex(f"{others}+"), "")
    members = CODES[regex.parse(source).holds(CODES)]
    assert np.array_equal(
        np.frombuffer(kept.normalize_str(text_of(CODES)).encode("utf-32-le"), np.uint32), members
    )


@pytest.mark.parametrize(
    ("name", "step", "expected"),
    [
        ("whitespace", pre_tokenizers.WhitespaceSplit(), "dropped"),
        ("regex_space", pre_tokenizers.Whitespace(), "dropped"),
        ("punctuation", pre_tokenizers.Punctuation("removed"), "dropped"),
        ("numeric", pre_tokenizers.Digits(individual_digits=False), "joined"),
        ("regex_word", pre_tokenizers.Whitespace(), "joined"),
    ],
)
def test_rust_sets_have_every_member_and_no_neighbour(name, step, expected):
    members = rust_set(name)
    inside = text_of(CODES[members.holds(CODES)])
    member = inside[0]
    pieces = [piece for piece, _ in step.pre_tokenize_str(inside)]
    assert pieces == ([] if expected == "dropped" else [inside])
    for first, last in (~members).ranges:
        for outsider in chr(first), chr(0xD7FF if last == 0xDFFF else last):
            pieces = [piece for piece, _ in step.pre_tokenize_str(member + outsider)]
            assert pieces not in ([], [member + outsider])


def test_every_case_fold_matches_as_in_the_reference():
    folds = case_folds()
    text = ",".join([*folds, *sorted(fold for fold in set(folds.values()) if len(fold) > 1)])
    one_of_each = {fold: character for character, fold in folds.items()}.values()
    # No two folds are in the same choice of these classes, so together they tell all apart.
    for bit in range(len(one_of_each).bit_length()):
        chosen = "".join(
            letter for number, letter in enumerate(one_of_each, 1) if number >> bit & 1
        )
        source = f"(?i)[{chosen}],"
        check_matches(regex.from_regex(source), source, [text])


@given(*[st.sets(st.sampled_from("\0\1ab\ud7ff\ue000\U0010ffff"))] * 2)
def test_set_algebra(first, second):
    left, right = CharSet.of(first), CharSet.of(second)
    assert left | right == CharSet.of(first | second)
    assert left & right == CharSet.of(first & second)
    assert left - right == CharSet.of(first - second)
    assert all(ord(letter) in left and ord(letter) not in ~left for letter in first)
