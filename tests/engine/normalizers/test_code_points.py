"""The probed tables, against the reference, for every code point."""

import itertools

import pytest

from arrowtok.engine.unicode import normalization
from tests.engine.normalizers.helpers import assert_same_text, reference

EVERY = "".join(map(chr, itertools.chain(range(0xD800), range(0xE000, 0x110000))))
# Planes 2 to 13, 15 and 16 hold only ideographs, private use, or nothing.
VARIED = "".join(c for c in EVERY if ord(c) >> 16 in (0, 1) or 0xE0000 <= ord(c) < 0xE1000)


def each_in(template, characters):
    before, after = template.split("{}")
    batches = (characters[start : start + 1000] for start in range(0, len(characters), 1000))
    return [before + (after + before).join(batch) + after for batch in batches]


@pytest.mark.parametrize(
    "name",
    [
        *["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt", "ByteLevel"],
        *["bert-uncased", "bert-cased", "t5"],
    ],
)
def test_every_code_point(name):
    assert_same_text([name], each_in("{}", EVERY))


def test_every_code_point_in_berts_single_pass():
    ranks, decompositions = normalization.combining_ranks(), normalization.load_mapping("canonical")
    starters = "".join(c for c in VARIED if not ranks[ord(c.translate(decompositions)[-1])])
    assert_same_text(["bert-uncased"], each_in("{}", starters.translate({0x1D165: None})))


@pytest.mark.parametrize("template", ["e\u0345{}\u0334\u0301", "\u1100{}가", "가{}"])
def test_what_reorders_and_composes(template):
    assert_same_text(["NFC"], each_in(template, VARIED))


def test_every_pair_of_combining_classes():
    ranks = normalization.combining_ranks()
    marks = [chr(code) for code in ranks.nonzero()[0]]
    one_of_each = {ranks[ord(mark)]: mark for mark in marks}
    assert_same_text(
        ["NFD"], ["".join(f"x{a}{b}x{b}{a}" for a in marks) for b in one_of_each.values()]
    )


@pytest.mark.parametrize("name", ["NFC", "NFKC"])
def test_every_composition(name):
    assert_same_text(
        [name], list(map(reference("NFD").normalizer.normalize_str, each_in("{}", VARIED)))
    )


@pytest.mark.parametrize(
    "template",
    ["a{}", "{}a\u0301", "{}\u094dक\u0301", "क{}क\u0301", "©{}\u200d©\u0301", "{}\u1161\u0301"],
)
def test_where_graphemes_break(template):
    assert_same_text(["odd-map"], each_in(template + "\0", VARIED))


def test_what_is_stripped():
    assert_same_text(["strip"], list(VARIED[:0x4000]))
