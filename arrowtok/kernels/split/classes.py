"""The first half of the vector splitter: one bitmap for each class of character.

ASCII is classed 64 bytes at a time by comparing with ranges. Other characters go through a table,
and every byte of a character gets its class, so "the character before" is always one bit back.

    text      Hi, wörld 42
    LETTER    11..111111...     (ö is two bytes)
    DIGIT     ...........11
    OTHER     ..1..........
"""

from arrowtok.kernels.arrays import Bitmap, Bitmaps, Bytes
from arrowtok.kernels.bitmaps import shifted_in
from arrowtok.kernels.memory import (
    between,
    block_at,
    having,
)
from arrowtok.kernels.runtime.jit import inline, routine
from arrowtok.kernels.split.sets import tag_characters

# The rows of `classes`. A character is in exactly one of the first four.
LETTER, DIGIT, BLANK, OTHER = 0, 1, 2, 3
UPPER, LOWER, MARK = 4, 5, 6  # among letters
SPACE, NEWLINE, APOSTROPHE, CONTINUATION = 7, 8, 9, 10
WALL = 11  # a piece starts here whatever this pattern says, and no match may cross
START, DOUBT, ANCHOR = 12, 13, 14  # filled by split_rules
ROWS = 15

# The bits of a non-ASCII character's entry in `kinds`.
IS_LETTER, IS_DIGIT, IS_BLANK, IS_UPPER, IS_LOWER, IS_MARK, IS_DOUBTFUL = (1 << n for n in range(7))


@routine
def classify(text: Bytes, walls: Bitmap, kinds: Bytes, scratch: Bytes, classes: Bitmaps) -> None:
    for index in range(classes.shape[1]):
        block = block_at(text, index << 6)
        upper, lower = between(block, 0x41, 0x5A), between(block, 0x61, 0x7A)
        space = between(block, 0x20, 0x20)
        letter, digit = upper | lower, between(block, 0x30, 0x39)
        blank = space | between(block, 0x09, 0x0D)
        wide, leads, mark, doubt = having(block, 0x80), between(block, 0xC0, 0xFF), 0, 0
        if wide:
            found = tag_characters(text, index << 6, leads, kinds, scratch)
            letter |= wide & having(found, IS_LETTER)
            digit |= wide & having(found, IS_DIGIT)
            blank |= wide & having(found, IS_BLANK)
            upper |= wide & having(found, IS_UPPER)
            lower |= wide & having(found, IS_LOWER)
            mark, doubt = wide & having(found, IS_MARK), wide & having(found, IS_DOUBTFUL)
        classes[LETTER, index], classes[DIGIT, index], classes[BLANK, index] = letter, digit, blank
        classes[OTHER, index] = ~(letter | digit | blank)
        classes[UPPER, index], classes[LOWER, index], classes[MARK, index] = upper, lower, mark
        classes[SPACE, index] = space
        classes[NEWLINE, index] = between(block, 0x0A, 0x0A) | between(block, 0x0D, 0x0D)
        classes[APOSTROPHE, index] = between(block, 0x27, 0x27)
        classes[CONTINUATION, index] = wide & ~leads
        classes[WALL, index] = classes[START, index] = walls[index]
        classes[DOUBT, index] = doubt


@inline
def following(classes: Bitmaps, index: int, word: int, earlier: int) -> int:
    """The bytes that come right after those of `word`, with no wall between."""
    return shifted_in(word, earlier) & ~classes[WALL, index]


@inline
def after(classes: Bitmaps, index: int, row: int) -> int:
    """The bytes that come right after a byte of this class. Position 0 is always a wall."""
    return following(classes, index, classes[row, index], classes[row, index - 1])


@inline
def run_starts(classes: Bitmaps, index: int, row: int) -> int:
    return classes[row, index] & ~after(classes, index, row)
