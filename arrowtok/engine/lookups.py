"""Builds the look-up structures that kernels read: tries, pair tables and sets."""

from collections.abc import Iterable, Mapping

import numpy as np

from arrowtok.engine.strings import pack
from arrowtok.engine.unicode.sets import CODE_POINTS, CharSet
from arrowtok.kernels.arrays import Int32s, Int64s, frozen
from arrowtok.kernels.bpe import pair_table
from arrowtok.kernels.bpe.pair_table import PairTable
from arrowtok.kernels.models import trie
from arrowtok.kernels.split.sets import CharacterSet

_MAX_RANGES = 6  # each costs a vector comparison for every 64 bytes of text


def build_trie(values: Mapping[str, int]) -> Int32s:
    keys = sorted(values)  # code point order is UTF-8's byte order
    packed = pack([key.encode() for key in keys])
    offsets = np.append(packed.begins, np.int64(len(packed.text)))
    ordered = np.array([values[key] for key in keys], np.int64)
    labels, stack = np.empty(256, np.int64), np.empty(4 * len(keys) + 8, np.int64)
    room = len(packed.text) + 1024
    while True:
        nodes = np.full(room * trie.FIELDS, trie.ABSENT, np.int32)
        size = trie.build_trie(packed.text, offsets, ordered, nodes, labels, stack)
        if size != trie.OUT_OF_ROOM:
            return frozen(nodes[: size * trie.FIELDS].copy())
        room *= 2


def build_pair_table(lefts: Int64s, rights: Int64s, values: Int64s) -> PairTable:
    """Builds a perfect hash table from (left, right) to value. A repeated pair's last one wins."""
    keys, last = np.unique((lefts << pair_table.SIDE_BITS | rights)[::-1], return_index=True)
    values, buckets, size = values[::-1][last], np.empty_like(keys), len(keys) * 9 // 8 + 16
    while True:
        table = PairTable(np.zeros(size // 4, np.uint16), np.full(size, pair_table.EMPTY, np.int64))
        pair_table.find_buckets(table, keys, buckets)
        order = np.argsort(-np.bincount(buckets)[buckets] << 32 | buckets)
        if pair_table.fill_table(table, keys[order], values[order]):
            return PairTable(*map(frozen, table))
        size += size // 2


def byte_ranges(values: Iterable[int], max_ranges: int = 256) -> Int64s:
    """Returns ranges that cover the values: exactly, if `max_ranges` of them are enough."""
    ordered = np.array(sorted(set(values)), np.int64)
    if not len(ordered):
        return frozen(ordered)
    gaps = np.diff(ordered)
    widest = np.argsort(-gaps, kind="stable")[: max_ranges - 1]
    breaks = np.sort(widest[gaps[widest] > 1])
    lows, highs = ordered[np.append(0, breaks + 1)], ordered[np.append(breaks, -1)]
    return frozen(np.column_stack([lows, highs]).ravel())


def covering_ranges(values: Iterable[int]) -> Int64s:
    """Returns a few ranges that cover the values, and perhaps others, for a vector prefilter."""
    return byte_ranges(values, _MAX_RANGES)


def character_ranges(characters: CharSet) -> Int64s:
    return frozen(np.array(characters.ranges, np.int64).ravel())


def membership(characters: CharSet) -> Int64s:
    """Returns a boolean for each code point: whether it is in the set."""
    members = np.zeros(CODE_POINTS, bool)
    for low, high in characters.ranges:
        members[low : high + 1] = True
    return members


def build_character_set(characters: CharSet) -> CharacterSet:
    members = membership(characters)
    leads: list[int] = []
    for lead, bits, begin, end in ((0xC0, 6, 0x80, 0x800), (0xE0, 12, 0x800, 0x10000)):
        leads += np.unique(lead | (begin + np.flatnonzero(members[begin:end])) >> bits).tolist()
    leads += range(0xF0, 0xF5) if members[0x10000:].any() else []
    return CharacterSet(
        ascii=byte_ranges(np.flatnonzero(members[:0x80]).tolist()),
        leads=covering_ranges(leads),
        members=frozen(members.view(np.uint8)),
    )
