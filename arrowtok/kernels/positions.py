"""From a bitmap to the list of its set bits, eight at a time and with no branch on the data."""

import numpy as np

from arrowtok.kernels.arrays import Bitmap, Int32s, Int64s
from arrowtok.kernels.jit import kernel
from arrowtok.kernels.memory import copy_8, count_bits, load

OVERHANG = 8  # entries that list_bits may write past the last position

# For each byte, the indexes of its set bits, padded to eight.
_BITS_OF_BYTE = np.array(
    [sorted(range(8), key=lambda bit: not byte >> bit & 1) for byte in range(256)], np.int32
).ravel()


@kernel
def rank_bits(bitmap: Bitmap, places: Int64s, ranks: Int64s) -> None:
    """ranks[i] = how many bits are set before places[i]. The places rise."""
    index = total = 0
    for number in range(len(places)):
        place = places[number]
        while index < place >> 6:
            total += count_bits(load(bitmap, index))
            index += 1
        ranks[number] = total + count_bits(bitmap[index] & ~(-1 << (place & 63)))


@kernel
def list_bits(bitmap: Bitmap, positions: Int32s) -> None:
    count = 0
    for index in range(len(bitmap)):
        word = load(bitmap, index)
        for shift in range(0, 64, 8):
            byte = word >> shift & 0xFF
            copy_8(positions, count, _BITS_OF_BYTE, byte << 3, (index << 6) + shift)
            count += count_bits(byte)
