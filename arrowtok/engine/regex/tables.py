"""Compiles a syntax tree to the tables that kernels/split/automaton.py runs."""

import contextlib
from typing import Any

import numpy as np

from arrowtok.engine.regex.alphabet import Alphabet, TooComplexError
from arrowtok.engine.regex.dfa import Dfa, determinize
from arrowtok.engine.regex.nfa import Nfa
from arrowtok.engine.regex.tree import Node, can_be_empty
from arrowtok.engine.regex.walk import always_backtrack, build_walk
from arrowtok.engine.unicode.sets import CharSet
from arrowtok.kernels.arrays import Bytes, frozen
from arrowtok.kernels.split.automaton import DEAD, END, Automaton

ASCII = CharSet.from_ranges([(0, 0x7F)])
ANY_BYTE, NO_BYTE = (0, 0xFF), (0xFF, 0xFF)  # UTF-8 has no byte 0xFF


def compile_automaton(tree: Node) -> Automaton:
    """Compiles a syntax tree to a DFA. Raises TooComplexError if it needs too large a table."""
    alphabet = Alphabet(tree)
    dfa = determinize(Nfa(tree, alphabet))
    walk = always_backtrack(alphabet.size)
    if not can_be_empty(tree):
        with contextlib.suppress(TooComplexError):
            walk = build_walk(dfa)

    def offsets(rows: list[Any]) -> np.ndarray:
        return frozen((np.array(rows).ravel() * alphabet.size).astype(np.uint16))

    def flags(rows: list[Any]) -> Bytes:
        return frozen(np.array(rows, np.uint8).ravel())

    return Automaton(
        *alphabet.to_paged_table(),
        moves=offsets(dfa.moves),
        accepts=flags(dfa.accepts),
        starts=offsets(dfa.starts),
        walk_moves=offsets(walk.moves),
        walk_labels=flags(walk.labels),
        walk_starts=offsets(walk.starts),
        first_bytes=flags(_build_prefilter(dfa, alphabet)),
    )


def _build_prefilter(dfa: Dfa, alphabet: Alphabet) -> list[tuple[int, int]]:
    """Returns byte ranges that hold every match's first byte (ASCII, or not), and its second."""
    if len(set(dfa.starts)) > 1:  # after a jump, the character behind would be unknown
        return [ANY_BYTE] * 3
    moves, accepts = np.array(dfa.moves), np.array(dfa.accepts)
    opened = moves[dfa.starts[END]]
    firsts = alphabet.characters_in(np.flatnonzero(opened != DEAD))
    seconds = alphabet.characters_in(np.flatnonzero((moves[opened] != DEAD).any(axis=0)))
    wide = firsts - ASCII
    second = ANY_BYTE if wide or accepts[opened].any() else _lead_range(seconds)
    return [_lead_range(firsts & ASCII), _lead_range(wide), second]


def _lead_range(members: CharSet) -> tuple[int, int]:
    if not members:
        return NO_BYTE
    ends = members.edges[0], members.edges[-1] - 1
    low, high = (chr(code).encode(errors="surrogatepass")[0] for code in ends)
    return low, high
