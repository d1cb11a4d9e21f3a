"""The quick check: finds the few characters that a normalizer has to look at."""

from typing import NamedTuple

from arrowtok.kernels.arrays import Bitmap, Bytes, Int64s
from arrowtok.kernels.bitmaps import (
    fill_bits,
    new_bitmap,
    set_bit,
)
from arrowtok.kernels.encode.window import Window, rewrite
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
from arrowtok.kernels.runtime.jit import inline
from arrowtok.kernels.runtime.scratch import Scratch
from arrowtok.kernels.runtime.steps import implements, interface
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


@interface
def rewrite_suspects(step: int, scratch: Scratch, window: Window, suspects: Bitmap) -> Window:
    """`suspects` has a bit at each suspect outside tokens, and one at the end of the text."""
    raise NotImplementedError


@implements(rewrite)
def if_suspect(
    check: QuickCheck, then: int, otherwise: Int64s, scratch: Scratch, window: Window
) -> Window:
    """`otherwise` is one step, or none."""
    (grades, leads), (text, bounds, tokens, _, _) = check, window
    suspects, anywhere = new_bitmap(scratch, len(text)), 0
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
        return rewrite(load(otherwise, 0), scratch, window) if len(otherwise) else window
    for segment in range(len(tokens)):
        if load(tokens, segment) >= 0:
            fill_bits(suspects, load(bounds, segment), load(bounds, segment + 1), 0)
    set_bit(suspects, len(text))
    return rewrite_suspects(then, scratch, window, suspects)


@implements(rewrite_suspects)
def in_turn(steps: Int64s, scratch: Scratch, window: Window, suspects: Bitmap) -> Window:
    for index in range(len(steps)):
        window = rewrite(load(steps, index), scratch, window)
    return window
