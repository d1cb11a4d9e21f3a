"""The quick check: finds the few characters that a normalizer has to look at."""

from typing import NamedTuple

from arrowtok.kernels.arrays import Bitmap, Bytes, Int32s, Int64s
from arrowtok.kernels.bitmaps import fill_bits, set_bit
from arrowtok.kernels.jit import inline, kernel
from arrowtok.kernels.memory import (
    BLOCK,
    between,
    block_at,
    load,
    lowest_bit,
    shift_right,
    store,
    without_lowest_bit,
)
from arrowtok.kernels.utf8 import read_character

SUSPECT = 0x80


class QuickCheck(NamedTuple):
    # For each code point: SUSPECT, or a rank. Ranks above 0 are suspect after a higher one.
    grades: Bytes
    leads: Bytes  # (low, high) pairs that cover the first byte of each character graded above 0


@inline
def leads_at(text: Bytes, start: int, end: int, leads: Bytes) -> int:
    """A mask of the characters in the block, before `end`, whose first byte is among `leads`."""
    block, found = block_at(text, start), 0
    for index in range(0, len(leads), 2):
        found |= between(block, load(leads, index), load(leads, index + 1))
    return found & ~between(block, 0x80, 0xBF) & shift_right(-1, max(start + BLOCK - end, 0))


@kernel
def mark_suspects(
    grades: Bytes, leads: Bytes, text: Bytes, bounds: Int64s, tokens: Int32s, suspects: Bitmap
) -> bool:
    """Sets a bit at each suspect outside tokens, and one at len(text). False if there is none."""
    anywhere = 0
    previous = 0  # it outlives skipped characters, which can only cause a false alarm
    for start in range(0, len(text), BLOCK):
        candidates, found = leads_at(text, start, len(text), leads), 0
        while candidates:
            bit = lowest_bit(candidates)
            candidates = without_lowest_bit(candidates)
            grade = load(grades, read_character(text, start + bit)[0])
            found |= ((grade >= SUSPECT) | (grade > 0) & (grade < previous)) << bit
            previous = grade
        store(suspects, start >> 6, found)
        anywhere |= found
    if not anywhere:
        return False
    for segment in range(len(tokens)):
        if load(tokens, segment) >= 0:
            fill_bits(suspects, load(bounds, segment), load(bounds, segment + 1), 0)
    set_bit(suspects, len(text))
    return True
