"""The common split patterns, which run 64 bytes a step. They are recognized by syntax tree."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from arrowtok.engine import regex
from arrowtok.engine.lookups import membership
from arrowtok.engine.pre_tokenizers.split import Sides
from arrowtok.engine.unicode.sets import CODE_POINTS, property_set
from arrowtok.kernels.arrays import frozen
from arrowtok.kernels.runtime.steps import Step
from arrowtok.kernels.split import classes, split_rules
from arrowtok.kernels.split.automaton import Automaton
from arrowtok.kernels.split.edges import UNLIMITED

GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


class Grammar(NamedTuple):
    """How the vector splitter runs one pattern."""

    rules: tuple[str, ...]  # steps of split_rules, in order
    digits: int = UNLIMITED  # in a piece
    marks_are_letters: bool = False
    others_are_symbols: bool = False  # only \p{P} and \p{S} form runs; the rest match nothing


def grammars() -> Iterator[tuple[str, Grammar]]:
    """Yields each pattern that the vector splitter can run, with its grammar."""
    yield GPT2, Grammar(("plain_runs", "contractions"))

    spaces = r"\s*[\r\n]+|\s+(?!\S)|\s+"
    prefix, endings = r"[^\r\n\p{L}\p{N}]?", "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
    capital, small = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
    words = ("lines_and_symbols", "prefixed_words")
    for digits, number in ((1, r"\p{N}"), (2, r"\p{N}{1,2}"), (3, r"\p{N}{1,3}")):
        for marks in ("", r"\p{M}"):  # cl100k, and Qwen 3.5's variant
            yield (
                rf"{endings}|{prefix}[\p{{L}}{marks}]+|{number}"
                rf"| ?[^\s\p{{L}}{marks}\p{{N}}]+[\r\n]*|{spaces}",
                Grammar((*words, "contractions"), digits, marks_are_letters=bool(marks)),
            )
        for ending, slash in product((f"{endings}?", ""), ("/", "")):  # o200k, and tekken
            rules = (*words, "case_changes", *(["contractions"] if ending else []))
            yield (
                rf"{prefix}{capital}*{small}+{ending}|{prefix}{capital}+{small}*{ending}|{number}"
                rf"| ?[^\s\p{{L}}\p{{N}}]+[\r\n{slash}]*|{spaces}",
                Grammar(rules, digits, marks_are_letters=True),
            )

    yield (  # DeepSeek
        r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"
        rf"| ?[\p{{P}}\p{{S}}]+[\r\n]*|{spaces}",
        Grammar(("lines_and_symbols", "ascii_prefixed_words"), UNLIMITED, True, True),
    )


def find_grammar(pattern: regex.Pattern) -> Grammar | None:
    """Returns the grammar whose pattern has the same syntax tree, or None.

    Parsing them all is slow, so one with the same source text is tried first.
    """
    known = sorted(grammars(), key=lambda known_pattern: known_pattern[0] != pattern.source)
    return next((grammar for source, grammar in known if regex.parse(source) == pattern.tree), None)


def _build_class_table(grammar: Grammar) -> classes.ClassTable:
    """Classifies every code point. Without case, whole scripts are known by their first bytes."""
    has_case = "case_changes" in grammar.rules
    class_bits = np.zeros(CODE_POINTS, np.uint8)
    for names, bits in {
        "L": classes.IS_LETTER,
        "N": classes.IS_DIGIT,
        "Lu Lt": classes.IS_UPPER if has_case else 0,
        "Ll": classes.IS_LOWER if has_case else 0,
        # The rules assume that whitespace is one byte.
        "space": classes.IS_BLANK | classes.IS_AMBIGUOUS,
        "M": classes.IS_MARK | classes.IS_LETTER if grammar.marks_are_letters else 0,
    }.items():
        for name in names.split():
            class_bits[membership(property_set(name))] |= bits
    if grammar.others_are_symbols:
        class_bits[(class_bits == 0) & ~membership(property_set("P") | property_set("S"))] = (
            classes.IS_AMBIGUOUS
        )
    is_plain = class_bits == classes.IS_LETTER
    by_lead = is_plain[:0x800].reshape(32, -1).all(1), is_plain[:0x10000].reshape(16, -1).all(1)
    edges = 0xC0 + np.flatnonzero(np.diff(np.concatenate([[0], *by_lead, [0]])))
    ranges = [(low, end - 1) for low, end in edges.reshape(-1, 2) if end - low > 1]  # each costs
    return classes.ClassTable(frozen(class_bits), frozen(np.array(ranges, np.int64).ravel()))


class VectorPattern:
    path = "vector"

    def __init__(self, pattern: regex.Pattern, automaton: Automaton, grammar: Grammar) -> None:
        self._pattern, self._automaton, self._grammar = pattern, automaton, grammar
        self._table = _build_class_table(grammar)

    def marker(self) -> Step:
        rules = [getattr(split_rules, rule)() for rule in self._grammar.rules]
        if self._grammar.digits != UNLIMITED:
            rules.append(split_rules.short_numbers(self._grammar.digits))
        rules.append(split_rules.resolve_ambiguous(self._automaton))
        return split_rules.mark_by_rules(self._table, rules)

    def at_boundary(self, left: str, right: str) -> Sides | None:
        return self._pattern.at_boundary(left, right)
