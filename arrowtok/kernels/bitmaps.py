"""Bitmaps over text: bit i of word i // 64 says something about byte i."""

import numpy as np

from arrowtok.kernels.arrays import Bitmap, Int64s
from arrowtok.kernels.memory import add, copy, highest_bit, load, lowest_bit, shift_right, store
from arrowtok.kernels.runtime.jit import inline, macro
from arrowtok.kernels.runtime.scratch import Scratch, empty, zeros


@macro
def new_bitmap(scratch: Scratch, size: int) -> Bitmap:
    """Zeros for positions 0..size, and a spare word so that a kernel may look one word ahead."""
    return zeros(scratch, (size >> 6) + 2, np.int64)


@inline
def set_bit(bitmap: Bitmap, position: int) -> None:
    store(bitmap, position >> 6, load(bitmap, position >> 6) | 1 << (position & 63))


@inline
def get_bit(bitmap: Bitmap, position: int) -> int:
    return load(bitmap, position >> 6) >> (position & 63) & 1


@inline
def fill_bits(bitmap: Bitmap, begin: int, end: int, value: int) -> None:
    """Makes bits begin..end - 1 all 0 or all 1."""
    while begin < end:
        count = min(end - begin, 64 - (begin & 63))
        mask = shift_right(-1, 64 - count) << (begin & 63)
        store(bitmap, begin >> 6, load(bitmap, begin >> 6) & ~mask | mask & -value)
        begin += count


@inline
def next_bit(bitmap: Bitmap, position: int) -> int:
    """The first set bit at or after `position`. There has to be one."""
    index = position >> 6
    word = load(bitmap, index) & -1 << (position & 63)
    while not word:
        index += 1
        word = load(bitmap, index)
    return (index << 6) + lowest_bit(word)


@inline
def previous_bit(bitmap: Bitmap, position: int) -> int:
    """The last set bit at or before `position`. There has to be one."""
    index = position >> 6
    word = load(bitmap, index) & shift_right(-1, 63 - (position & 63))
    while not word:
        index -= 1
        word = load(bitmap, index)
    return (index << 6) + highest_bit(word)


@macro
def bitmap_of(scratch: Scratch, bounds: Int64s) -> Bitmap:
    bitmap = new_bitmap(scratch, load(bounds, len(bounds) - 1))
    for index in range(len(bounds)):
        set_bit(bitmap, load(bounds, index))
    return bitmap


@macro
def copy_of(scratch: Scratch, bitmap: Bitmap) -> Bitmap:
    copied = empty(scratch, len(bitmap), np.int64)
    copy(copied, 0, bitmap, 0, len(bitmap))
    return copied


@inline
def shifted_in(word: int, earlier: int) -> int:
    """The bits that come right after those of `word`, given the word before it."""
    return word << 1 | shift_right(earlier, 63)


@inline
def spread(seeds: int, through: int, earlier: int) -> int:
    """Extends each seed forward over the run of `through` bits that follows it.

    Adding a seed to its run carries to the run's end and flips every bit on the way.
    `earlier` is the result for the word before.
    """
    seeds |= through & shift_right(earlier, 63)
    run = seeds | through
    return (add(run, seeds) ^ run) & run | seeds


@inline
def low_bits(count: int) -> int:
    """A word with its first `count` bits set, or all of them. The count is at least 1."""
    return shift_right(-1, max(64 - count, 0))
