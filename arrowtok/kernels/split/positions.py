"""Lists the set bits of a bitmap, eight at a time and with no branch on the data."""

import numpy as np

from arrowtok.kernels.arrays import Bitmap, Int32s, Int64s
from arrowtok.kernels.bitmaps import shift_in
from arrowtok.kernels.encode.stages import PreTokenized
from arrowtok.kernels.memory import copy_8, count_bits, load, store
from arrowtok.kernels.models.pieces import Layout, Pieces
from arrowtok.kernels.runtime.decorators import inline, routine
from arrowtok.kernels.runtime.scratch import Scratch, empty

_OVERHANG = 8  # entries that may be written past the last position

# For each byte, the indexes of its set bits, padded to eight.
_BITS_OF_BYTE = np.array(
    [sorted(range(8), key=lambda bit: not byte >> bit & 1) for byte in range(256)], np.int32
).ravel()


@inline
def append_set_bits(positions: Int32s, count: int, byte: int, first: int) -> int:
    """Appends `first` plus each set bit's index to positions[:count]. Returns the new count."""
    copy_8(positions, count, _BITS_OF_BYTE, byte << 3, first)
    return count + count_bits(byte)


@routine
def list_set_bits(scratch: Scratch, bitmap: Bitmap, bounds: Int64s) -> tuple[Int32s, Int64s]:
    """Lists the set bits before the last bound, and one entry more.

    Also returns how many set bits come before each bound.
    """
    ranks = empty(scratch, len(bounds), np.int64)
    index = count = rank = 0
    for number in range(len(bounds)):
        bound = load(bounds, number)
        while index < bound >> 6:
            count += count_bits(load(bitmap, index))
            index += 1
        rank = count + count_bits(load(bitmap, index) & ~(-1 << (bound & 63)))
        store(ranks, number, rank)
    positions, count = empty(scratch, count + 64 + _OVERHANG, np.int32), 0
    for block in range(index + 1):
        word = load(bitmap, block)
        for shift in range(0, 64, 8):
            count = append_set_bits(positions, count, word >> shift & 0xFF, (block << 6) + shift)
    return positions[: rank + 1], ranks


@routine
def list_pieces(scratch: Scratch, current: PreTokenized) -> tuple[Pieces, Layout]:
    """Lists the pieces that were not removed, and how they make up segments and rows."""
    window, starts, removed = current
    opening = closing = starts
    if len(removed):
        opening = empty(scratch, len(starts), np.int64)
        closing, earlier = empty(scratch, len(starts), np.int64), 0
        for index in range(len(starts)):
            dropped = load(removed, index)
            store(opening, index, load(starts, index) & ~dropped)
            store(closing, index, load(starts, index) & ~shift_in(dropped, earlier))
            earlier = dropped
    begins, firsts = list_set_bits(scratch, opening, window.bounds)
    ends, _ = list_set_bits(scratch, closing, window.bounds) if len(removed) else (begins, firsts)
    pieces = Pieces(window.text, begins[:-1], ends[1 : len(begins)])
    return pieces, Layout(firsts, window.tokens, window.rows)
