"""A perfect hash table from a pair of 21-bit numbers to a 22-bit one: one probe, no branch.

A pair's hash picks a bucket. The bucket's seed, found when the table is built, sends each of its
pairs to a slot that no other pair has. A slot holds the pair and its value in one word.
"""

from typing import NamedTuple

from arrowtok.kernels.arrays import Bools, Int32s, Int64s, UInt16s
from arrowtok.kernels.memory import choose, copy, load, multiply, shift_right, store
from arrowtok.kernels.runtime.decorators import inline, kernel

SIDE_BITS, VALUE_BITS = 21, 22
NO_VALUE = (1 << VALUE_BITS) - 1
NO_SYMBOL = (1 << SIDE_BITS) - 1  # a side that is in no pair
EMPTY = -1  # the slot of (NO_SYMBOL, NO_SYMBOL), with NO_VALUE
_SEEDS = 1 << 16
_FACTOR, _SEED_FACTOR = 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D


class PairTable(NamedTuple):
    seeds: UInt16s  # one for each bucket
    slots: Int64s


@inline
def pair_key(left: int, right: int) -> int:
    return left << SIDE_BITS | right


@inline
def _scaled(hashed: int, size: int) -> int:
    return shift_right(hashed, 32) * size >> 32


@inline
def _bucket(table: PairTable, key: int) -> int:
    return _scaled(multiply(key, _FACTOR), len(table.seeds))


@inline
def _seeded_slot(table: PairTable, key: int, seed: int) -> int:
    return _scaled(multiply(multiply(key, _FACTOR) ^ seed, _SEED_FACTOR), len(table.slots))


@inline
def find_slot(table: PairTable, key: int) -> int:
    """Returns the index of the only slot that can hold the key."""
    return _seeded_slot(table, key, load(table.seeds, _bucket(table, key)))


@inline
def read_slot(table: PairTable, key: int, slot_index: int) -> int:
    """Returns the key's value if the slot holds that key, else NO_VALUE."""
    slot = load(table.slots, slot_index)
    return choose(shift_right(slot, VALUE_BITS) == key, slot & NO_VALUE, NO_VALUE)


@inline
def look_up_pair(table: PairTable, left: int, right: int) -> int:
    key = pair_key(left, right)
    return read_slot(table, key, find_slot(table, key))


@kernel
def find_buckets(table: PairTable, keys: Int64s, buckets: Int64s) -> None:
    for index in range(len(keys)):
        buckets[index] = _bucket(table, keys[index])


@kernel
def fill_table(table: PairTable, keys: Int64s, values: Int64s) -> bool:
    """Finds a seed for each bucket and stores the values. False if the table is too small.

    The keys must be distinct, and grouped by bucket with the fullest bucket first.
    """
    first = 0
    while first < len(keys):
        bucket, last = _bucket(table, keys[first]), first + 1
        while last < len(keys) and _bucket(table, keys[last]) == bucket:
            last += 1
        seed, index = 0, first
        while index < last:
            slot_index = _seeded_slot(table, keys[index], seed)
            if table.slots[slot_index] == EMPTY:
                table.slots[slot_index] = keys[index] << VALUE_BITS | values[index]
                index += 1
                continue
            for placed in range(first, index):
                table.slots[_seeded_slot(table, keys[placed], seed)] = EMPTY
            seed, index = seed + 1, first
            if seed == _SEEDS:
                return False
        table.seeds[bucket], first = seed, last
    return True


@kernel
def mark_used_merges(
    ranks: PairTable, merged_ids: Int32s, symbols: Int32s, offsets: Int64s, is_used: Bools
) -> None:
    """Merges each run of symbols with the naive algorithm, and flags the ranks that it uses."""
    for run in range(len(offsets) - 1):
        begin = load(offsets, run)
        for last in range(load(offsets, run + 1) - 1, begin, -1):
            best, at = NO_VALUE, 0
            for index in range(begin, last):
                rank = look_up_pair(ranks, load(symbols, index), load(symbols, index + 1))
                best, at = min(rank, best), choose(rank < best, index, at)
            if best == NO_VALUE:
                break
            store(is_used, best, 1)
            store(symbols, at, load(merged_ids, best))
            copy(symbols, at + 1, symbols, at + 2, last - at - 1)
