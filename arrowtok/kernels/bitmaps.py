"""Bitmaps over text: bit i of word i // 64 says something about byte i."""

import numpy as np

from arrowtok.kernels.arrays import Bitmap, Int64s
from arrowtok.kernels.memory import add, copy, highest_bit, load, lowest_bit, shift_right, store
from arrowtok.kernels.runtime.decorators import inline, macro
from arrowtok.kernels.runtime.scratch import Scratch, empty, zeros


@macro
def new_bitmap(scratch: Scratch, size: int) -> Bitmap:
    """Allocates zeros for positions 0..size, and a spare word for looking one word ahead."""
    return zeros(scratch, (size >> 6) + 2, np.int64)


@inline
def set_bit(bitmap: Bitmap, position: int) -> None:
    store(bitmap, position >> 6, load(bitmap, position >> 6) | 1 << (position & 63))


@inline
def get_bit(bitmap: Bitmap, position: int) -> int:
    return load(bitmap, position >> 6) >> (position & 63) & 1


@inline
def fill_bits(bitmap: Bitmap, begin: int, end: int, value: int) -> None:
    """Sets bits begin..end - 1 to `value`, which is 0 or 1."""
    while begin < end:
        count = min(end - begin, 64 - (begin & 63))
        mask = shift_right(-1, 64 - count) << (begin & 63)
        store(bitmap, begin >> 6, load(bitmap, begin >> 6) & ~mask | mask & -value)
        begin += count


@inline
def next_bit(bitmap: Bitmap, position: int) -> int:
    """Returns the first set bit at or after `position`. There has to be one."""
    index = position >> 6
    word = load(bitmap, index) & -1 << (position & 63)
    while not word:
        index += 1
        word = load(bitmap, index)
    return (index << 6) + lowest_bit(word)


@inline
def previous_bit(bitmap: Bitmap, position: int) -> int:
    """Returns the last set bit at or before `position`. There has to be one."""
    index = position >> 6
    word = load(bitmap, index) & shift_right(-1, 63 - (position & 63))
    while not word:
        index -= 1
        word = load(bitmap, index)
    return (index << 6) + highest_bit(word)


@macro
def make_bitmap(scratch: Scratch, bounds: Int64s) -> Bitmap:
    """Allocates a bitmap with a bit set at each of the ascending positions in `bounds`."""
    bitmap = new_bitmap(scratch, load(bounds, len(bounds) - 1))
    for index in range(len(bounds)):
        set_bit(bitmap, load(bounds, index))
    return bitmap


@macro
def copy_bitmap(scratch: Scratch, bitmap: Bitmap) -> Bitmap:
    copied = empty(scratch, len(bitmap), np.int64)
    copy(copied, 0, bitmap, 0, len(bitmap))
    return copied


@inline
def shift_in(word: int, earlier: int) -> int:
    """Moves each bit of `word` one position on, carrying in the top bit of the `earlier` word."""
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
    """Returns a word with its first `count` bits set, or all 64. The count is at least 1."""
    return shift_right(-1, max(64 - count, 0))
