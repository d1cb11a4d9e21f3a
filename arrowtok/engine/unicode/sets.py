"""Sets of code points, and the named sets that scripts/probe_sets.py reads off the reference."""

import bisect
import functools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from arrowtok.kernels.arrays import Int32s

CODE_POINTS = 0x110000
DATA = Path(__file__).with_name("sets.npz")


@dataclass(frozen=True)
class CharSet:
    """A set of code points. [0-9a] has the edges (48, 58, 97, 98): in, out, in, out.

    Text holds no surrogates, so a set holds all of them or none, as it holds U+D7FF or not.
    That way, sets that match the same characters are equal.
    """

    edges: tuple[int, ...] = ()

    @classmethod
    def of(cls, characters: Iterable[str]) -> "CharSet":
        return cls.from_ranges((ord(character), ord(character)) for character in characters)

    @classmethod
    def from_ranges(cls, ranges: Iterable[tuple[int, int]]) -> "CharSet":
        """Builds a set from (first, last) pairs, both included, in any order."""
        edges: list[int] = []
        for first, last in sorted(ranges):
            begin = 0xE000 if 0xD800 <= first < 0xE000 else first
            end = 0xE000 if 0xD7FF <= last < 0xE000 else last + 1
            if edges and begin <= edges[-1]:
                edges[-1] = max(edges[-1], end)
            elif begin < end:
                edges += begin, end
        return cls(tuple(edges))

    @classmethod
    def union(cls, sets: Iterable["CharSet"]) -> "CharSet":
        return cls.from_ranges(pair for members in sets for pair in members.ranges)

    @property
    def ranges(self) -> tuple[tuple[int, int], ...]:
        """Sorted (first, last) pairs, both included."""
        return tuple(zip(self.edges[::2], [end - 1 for end in self.edges[1::2]], strict=True))

    def holds(self, codes: Int32s) -> np.ndarray:
        """Tests `code in self` for each code in an array."""
        return np.searchsorted(np.array(self.edges, np.int64), codes, "right") & 1 == 1

    def __contains__(self, code: int) -> bool:
        return bisect.bisect_right(self.edges, code) & 1 == 1

    def __bool__(self) -> bool:
        return bool(self.edges)

    def __invert__(self) -> "CharSet":
        return CharSet(tuple(sorted({*self.edges} ^ {0, CODE_POINTS})))

    def __or__(self, other: "CharSet") -> "CharSet":
        return CharSet.union([self, other])

    def __and__(self, other: "CharSet") -> "CharSet":
        return ~(~self | ~other)

    def __sub__(self, other: "CharSet") -> "CharSet":
        return ~(~self | other)

    def __repr__(self) -> str:
        shown = " ".join(f"{first:X}-{last:X}" for first, last in self.ranges[:6])
        return f"CharSet({shown}{' ...' if len(self.edges) > 12 else ''})"


def property_set(name: str) -> CharSet:
    r"""Returns the set \p{name}. Raises KeyError for a name that the reference lacks."""
    return load_set(rf"\p{{{normalize_property_name(name)}}}")


def rust_set(name: str) -> CharSet:
    """Returns one of the sets that the reference's Rust code tests for, outside any pattern.

    They are "whitespace", "numeric", "punctuation", "regex_word" and "regex_space".
    """
    return load_set(name)


def normalize_property_name(name: str) -> str:
    """Lowercases a Unicode property's name, and drops its spaces, hyphens and underscores."""
    return "".join(letter for letter in name if letter not in " -_").lower()


@functools.cache
def load_set(key: str) -> CharSet:
    r"""Loads a set by key: a Rust set's name, or pattern text such as \w or [[:punct:]]."""
    places, edges = _load_sets()
    begin, end = places[key]
    return CharSet(tuple(edges[begin:end].tolist()))


@functools.cache
def case_folds() -> dict[str, str]:
    """Maps each character that has another case to its fold: "S" to "s", and "ß" to "ss"."""
    with np.load(DATA) as data:
        return {line[0]: line[1:] for line in data["folds"].tobytes().decode().split("\n")}


@functools.cache
def _load_sets() -> tuple[dict[str, list[int]], Int32s]:
    with np.load(DATA) as data:
        keys = data["keys"].tobytes().decode().split("\n")
        return dict(zip(keys, data["places"].tolist(), strict=True)), data["edges"]
