"""Random patterns on random text: the automaton and the fallback against the reference."""

import itertools
from unittest import mock

from hypothesis import assume, given, settings
from hypothesis import strategies as st
from tokenizers import Regex

from arrowtok.engine import regex
from arrowtok.engine.regex.alphabet import TooComplexError
from arrowtok.errors import TokenizerError
from tests.engine.regex.oracle import PUBLISHED, check_matches, reference_spans

LETTERS = "aaabbsS \nß²中"
SINGLES = r"a a b b s \x20 ß 中 . \n \s \S \w \W \R [ab] [^a] [a-s&&[^b]] \p{Lu} [[:alpha:]] \1"
ANCHORS = r"^ $ \A \z \Z \b \B (?i) (?m) (?!a) (?=\s) (?<=a) (?<!\w) (?<=ab|s)"
QUANTIFIERS = "? * + ?? *? +? ?+ *+ ++ {2} {2}? {1,2} {,2} {2,} {1,3}? {1,2}+ {2,1}"
GROUPS = ["(", "(?:", "(?:", "(?i:", "(?>", "(?=", "(?!"]


def random_pattern(generator, depth=2):
    def item():
        roll = generator.random()
        if roll < 0.12:
            return generator.choice(ANCHORS.split())
        atom = generator.choice(SINGLES.split())
        if roll < 0.4 and depth:
            atom = f"{generator.choice(GROUPS)}{random_pattern(generator, depth - 1)})"
        return atom + generator.choice(QUANTIFIERS.split()) * (generator.random() < 0.4)

    lengths = generator.choices([0, 1, 2, 3], [1, 8, 8, 5], k=generator.choice([1, 1, 2, 3]))
    return "|".join("".join(item() for _ in range(length)) for length in lengths)


def random_texts(generator, count, longest):
    lengths = (generator.randrange(longest) for _ in range(count))
    return ["".join(generator.choices(LETTERS, k=length)) for length in lengths]


def is_runnable(source):
    try:
        Regex(source)
    except Exception:
        return False
    try:
        regex.parse(source)
    except TokenizerError:
        return False
    return True


def through_regex(source):
    with mock.patch("arrowtok.engine.regex.pattern.compile_automaton", side_effect=TooComplexError):
        return regex.Pattern(regex.parse(source), source)


def check_boundaries(source, texts):
    """Cuts each text wherever at_boundary allows. Returns how often it did."""
    pattern, proved = regex.from_regex(source), 0
    for text in texts:
        whole = reference_spans(source, text)
        for cut, boundary in enumerate(itertools.pairwise(text), 1):
            if verdict := pattern.at_boundary(*boundary):
                place = len(text[:cut].encode())
                after = [(b + place, e + place) for b, e in reference_spans(source, text[cut:])]
                assert reference_spans(source, text[:cut]) + after == whole, (source, text, cut)
                assert verdict[0] in (None, any(end == place for _, end in whole))
                assert verdict[1] in (None, any(begin == place for begin, _ in whole))
                proved += 1
    return proved


@settings(max_examples=250)
@given(st.randoms(use_true_random=True))
def test_both_paths_match_the_reference(generator):
    source = random_pattern(generator)
    assume(is_runnable(source))
    texts = random_texts(generator, 12, 12)
    check_matches(regex.from_regex(source), source, texts)
    check_matches(through_regex(source), source, texts)
    check_boundaries(source, texts[:4])


@settings(max_examples=30)
@given(st.sampled_from(list(PUBLISHED.values())), st.lists(st.text(" \n'sA1.中", max_size=12)))
def test_boundaries_of_published_patterns_hold(source, texts):
    check_boundaries(source, texts)


def test_common_boundaries_are_proved_safe():
    o200k = regex.from_regex(PUBLISHED["o200k"])
    assert o200k.at_boundary("a", " ") == (True, True)
    assert o200k.at_boundary("\n", "/") is None
    assert o200k.at_boundary(" ", "a") is None
    assert regex.from_regex(r"\p{N}{1,3}").at_boundary("a", " ") == (False, False)
    assert regex.from_regex(" {2,}").at_boundary("a", " ") == (False, None)
    assert regex.from_regex(r"\s+$").at_boundary(" ", "a") is None
