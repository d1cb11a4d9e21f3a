"""Hashes documents of ids, and finds equal ones.

A validation set follows from these hashes, so their function must never change.
"""

from arrowtok.kernels.arrays import Int64s, Integers
from arrowtok.kernels.memory import add, fold, load, multiply, shift_right, store
from arrowtok.kernels.runtime.decorators import kernel

# Those of SplitMix64, as signed numbers.
_A = 0x9E3779B97F4A7C15 - (1 << 64)
_B, _C = 0xBF58476D1CE4E5B9 - (1 << 64), 0x94D049BB133111EB - (1 << 64)


@kernel
def add_hashes(
    ids: Integers, starts: Int64s, lengths: Int64s, positions: Int64s, sums: Int64s
) -> None:
    """Adds to sums[i] a hash of each of lengths[i] ids from starts[i], and of its position.

    Positions count from positions[i]. A document's sum is thus the same however it is divided.
    """
    for run in range(len(sums)):
        start, total = starts[run], sums[run]
        place = multiply(positions[run] + 1, _B)
        for index in range(max(start, 0), min(start + lengths[run], len(ids))):
            word = add(multiply(load(ids, index), _A), place)
            total = add(total, fold(word, word ^ _C))
            place = add(place, _B)
        sums[run] = total


@kernel
def find_equal(keys: Int64s, slots: Int64s, wanted: Int64s, found: Int64s, adds: bool) -> None:
    """Sets found[i] to the index of the first of `keys` that equals wanted[i], or to -1.

    `slots` is a hash table, longer than `keys`, of those indexes plus one. If the call `adds`,
    `wanted` is `keys`, and the table is filled on the way.
    """
    for index in range(len(wanted)):
        key = load(wanted, index)
        slot = shift_right(multiply(key, _A), 1) % len(slots)
        while load(slots, slot) and load(keys, load(slots, slot) - 1) != key:
            slot = slot + 1 if slot + 1 < len(slots) else 0
        if adds and not load(slots, slot):
            store(slots, slot, index + 1)
        store(found, index, load(slots, slot) - 1)
