"""Tables indexed by code point, and the ranges of first bytes that let a kernel skip the rest."""

import functools

import numpy as np

from arrowtok.engine.unicode.normalization import CODE_POINTS, Mapping
from arrowtok.kernels.arrays import Bytes, Int64s, as_bytes, frozen
from arrowtok.kernels.normalize.rewrite import WIDE_COPY, Rewrites
from arrowtok.kernels.normalize.suspects import QuickCheck
from arrowtok.loading import byte_alphabet

_MAX_RANGES = 6  # each costs a vector comparison for every block of text
_LONGER_FROM = [0x80, 0x800, 0x10000]


def quick_check(grades: Bytes) -> QuickCheck:
    return QuickCheck(frozen(grades), _lead_ranges(np.flatnonzero(grades)))


def rewrites(mapping: Mapping) -> Rewrites:
    changed = np.fromiter(mapping, np.int64, len(mapping))
    size = _end_of_lead(max(mapping, default=0))
    lengths = _utf8_lengths(np.arange(size))
    lengths[changed] = [len(string.encode()) for string in mapping.values()]
    strings = characters_below(size).translate(mapping).encode(errors="surrogatepass")
    return _rewrites(changed, lengths, strings)


@functools.cache
def byte_level_rewrites() -> Rewrites:
    """Spells each character's bytes. Nearly all characters change: too many for a Mapping."""
    data = characters_below(CODE_POINTS).encode(errors="surrogatepass")
    lengths = 2 * _utf8_lengths(np.arange(CODE_POINTS))
    kept = [byte for byte in range(0x80) if byte_alphabet.ALPHABET[byte] == chr(byte)]
    lengths[kept] = 1
    return _rewrites(np.flatnonzero(lengths > 1), lengths, byte_alphabet.spell(data).encode())


def chained(*mappings: Mapping) -> Mapping:
    """One mapping that does what these do in turn."""
    result: Mapping = {}
    for mapping in reversed(mappings):
        result |= {code: string.translate(result) for code, string in mapping.items()}
    return result


def characters_below(size: int) -> str:
    return np.arange(size, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


def _rewrites(changed: Int64s, lengths: Int64s, strings: bytes) -> Rewrites:
    starts = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    return Rewrites(_lead_ranges(changed), frozen(starts), as_bytes(strings + bytes(WIDE_COPY)))


def _utf8_lengths(codes: Int64s) -> Int64s:
    return 1 + np.searchsorted(_LONGER_FROM, codes, "right")


def _end_of_lead(code: int) -> int:
    """The first code point after `code` that has another first byte."""
    free_bits = 6 * sum(code >= start for start in _LONGER_FROM)
    return min((code >> free_bits) + 1 << free_bits, CODE_POINTS)


def _lead_ranges(codes: Int64s) -> Bytes:
    """(low, high) pairs that cover the first bytes of these characters, and few others."""
    lengths = _utf8_lengths(codes)
    leads = np.unique(np.array([0, 0, 0xC0, 0xE0, 0xF0])[lengths] | codes >> 6 * (lengths - 1))
    gaps = np.diff(leads)
    widest = np.argsort(-gaps, kind="stable")[: _MAX_RANGES - 1]
    runs = np.split(leads, np.sort(widest[gaps[widest] > 1]) + 1)
    return as_bytes(bytes(int(run[end]) for run in runs if len(run) for end in (0, -1)))
