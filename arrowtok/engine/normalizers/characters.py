"""The normalizers that replace each character on its own, and tables indexed by code point."""

import functools

import numpy as np

from arrowtok.engine.interfaces import Boundary
from arrowtok.engine.lookups import covering_ranges
from arrowtok.engine.unicode.normalization import Mapping
from arrowtok.engine.unicode.sets import CODE_POINTS
from arrowtok.kernels.arrays import Bytes, Int64s, as_bytes, frozen
from arrowtok.kernels.normalize.quick_check import QuickCheck
from arrowtok.kernels.normalize.rewrite import WIDE_COPY, CharacterMap, replace_characters
from arrowtok.kernels.runtime.steps import Step
from arrowtok.loading import byte_alphabet

_LONGER_FROM = [0x80, 0x800, 0x10000]


class Rewrite:
    """A normalizer that replaces each character on its own, such as Lowercase."""

    path = "kernel"

    def __init__(self, name: str, table: CharacterMap, is_one_to_one: bool = False) -> None:
        self.name, self.is_one_to_one = name, is_one_to_one
        self._table = table

    def step(self) -> Step:
        return replace_characters(self._table)

    def map_boundary(self, boundary: Boundary) -> Boundary | None:
        left, right = map(self._map_character, boundary)
        return Boundary(left[-1], right[0]) if left and right else None

    def _map_character(self, character: str) -> str:
        _, starts, strings = self._table
        code = ord(character)
        if code + 1 >= len(starts):
            return character
        return strings[starts[code] : starts[code + 1]].tobytes().decode()


def build_quick_check(properties: Bytes) -> QuickCheck:
    return QuickCheck(frozen(properties), _lead_ranges(np.flatnonzero(properties)))


def build_character_map(mapping: Mapping) -> CharacterMap:
    changed = np.fromiter(mapping, np.int64, len(mapping))
    size = _end_of_lead(max(mapping, default=0))
    lengths = _utf8_lengths(np.arange(size))
    lengths[changed] = [len(string.encode()) for string in mapping.values()]
    strings = characters_below(size).translate(mapping).encode(errors="surrogatepass")
    return _pack_map(changed, lengths, strings)


@functools.cache
def build_byte_level_map() -> CharacterMap:
    """Maps each character to its ByteLevel characters. Too many change for a Mapping."""
    data = characters_below(CODE_POINTS).encode(errors="surrogatepass")
    lengths = 2 * _utf8_lengths(np.arange(CODE_POINTS))
    kept = [byte for byte in range(0x80) if byte_alphabet.ALPHABET[byte] == chr(byte)]
    lengths[kept] = 1
    return _pack_map(
        np.flatnonzero(lengths > 1), lengths, byte_alphabet.bytes_to_token(data).encode()
    )


def compose_mappings(*mappings: Mapping) -> Mapping:
    """Returns one mapping that has the effect of applying the mappings in order."""
    result: Mapping = {}
    for mapping in reversed(mappings):
        result |= {code: string.translate(result) for code, string in mapping.items()}
    return result


def characters_below(size: int) -> str:
    """Returns a string of all the code points below `size`."""
    return np.arange(size, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


def _pack_map(changed: Int64s, lengths: Int64s, strings: bytes) -> CharacterMap:
    starts = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    return CharacterMap(_lead_ranges(changed), frozen(starts), as_bytes(strings + bytes(WIDE_COPY)))


def _utf8_lengths(codes: Int64s) -> Int64s:
    return 1 + np.searchsorted(_LONGER_FROM, codes, "right")


def _end_of_lead(code: int) -> int:
    """Returns the first code point after `code` that has another first byte."""
    free_bits = 6 * sum(code >= start for start in _LONGER_FROM)
    return min((code >> free_bits) + 1 << free_bits, CODE_POINTS)


def _lead_ranges(codes: Int64s) -> Bytes:
    """Returns (low, high) pairs that cover the first bytes of the characters, and few others."""
    lengths = _utf8_lengths(codes)
    leads = np.unique(np.array([0, 0, 0xC0, 0xE0, 0xF0])[lengths] | codes >> 6 * (lengths - 1))
    return frozen(covering_ranges(leads.tolist()).astype(np.uint8))
