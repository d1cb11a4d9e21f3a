import itertools
import pickle
import random

import pytest

from arrowtok.engine import regex
from arrowtok.engine.scratch import call
from tests.engine.regex.oracle import PUBLISHED, check_matches, joined, reference_spans, spans_found

AWKWARD = [
    *" \n\r\t'sſSLlA1/.é\u0301中あǅ²\x85\x1c\u3000\0😀\U00010940",
    "'re",
    "  ",
    "<|endoftext|>",
]


@pytest.mark.parametrize("source", PUBLISHED.values(), ids=PUBLISHED)
def test_published_patterns_compile_and_match(source):
    pattern = regex.from_regex(source)
    assert pattern.path == "automaton"
    generator = random.Random(1)
    texts = ["".join(generator.choices(AWKWARD, k=generator.randrange(200))) for _ in range(60)]
    texts += map("".join, itertools.product(" \n'sA1中", repeat=3))
    texts += ["x" * shift + "  12 中\n  y" for shift in range(50, 135)]
    check_matches(pattern, source, texts)


@pytest.mark.parametrize(
    ("source", "unit", "count"),
    [
        (PUBLISHED["o200k"], " ", 2),
        (PUBLISHED["cl100k"], "\n ", 2),
        (PUBLISHED["o200k"], "A", 1),
        (r"\s+$", " ", 0),
        ("a{5,}b", "a", 0),
        ("a[ac]*b", "ac", 0),
        ("a+b|a", "a", 2_000_000),
        ("a+b|", "a", 2_000_002),
    ],
)
def test_long_runs_are_not_read_again_from_every_character(source, unit, count):
    """Quadratic work here would take hours."""
    _, _, first = call(regex.from_regex(source).finder(), *joined([unit * 2_000_000 + "x"]))
    assert first[-1] == count


@pytest.mark.parametrize("source", [PUBLISHED["o200k"], r"(\w)\1|(?=ab)"])
def test_patterns_pickle(source):
    copy = pickle.loads(pickle.dumps(regex.from_regex(source), protocol=5))
    assert spans_found(copy, ["see ab's"]) == [reference_spans(source, "see ab's")]
