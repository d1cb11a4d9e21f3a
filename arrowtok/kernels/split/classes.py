"""The first half of the vector splitter: one bitmap for each class of character.

ASCII is classed 64 bytes at a time by comparing with ranges. Other characters go through a table,
and every byte of a character gets its class, so "the character before" is always one bit back.

    text      Hi, wörld 42
    LETTER    11..111111...     (ö is two bytes)
    DIGIT     ...........11
    OTHER     ..1..........
"""

from typing import NamedTuple

from arrowtok.kernels.arrays import Bitmap, Bitmaps, Bytes, Int64s
from arrowtok.kernels.bitmaps import shift_in, spread
from arrowtok.kernels.memory import any_bits, between, block_at
from arrowtok.kernels.runtime.decorators import inline, routine
from arrowtok.kernels.split.sets import match_ranges, tag_characters

# The rows of `classes`. A character is in exactly one of the first four.
LETTER, DIGIT, BLANK, OTHER = 0, 1, 2, 3
UPPER, LOWER, MARK = 4, 5, 6  # among letters
SPACE, NEWLINE, APOSTROPHE, CONTINUATION = 7, 8, 9, 10
BARRIER = 11  # a piece starts here whatever this pattern says, and no match may cross
START, AMBIGUOUS, ANCHOR = 12, 13, 14  # filled by split_rules
ROWS = 15

# The bits of a non-ASCII character's entry in `class_bits`.
IS_LETTER, IS_DIGIT, IS_BLANK, IS_UPPER, IS_LOWER, IS_MARK, IS_AMBIGUOUS = (
    1 << n for n in range(7)
)


class ClassTable(NamedTuple):
    class_bits: Bytes  # by code point
    letter_leads: Int64s  # ranges of the first bytes whose characters are all just IS_LETTER


@routine
def classify(
    text: Bytes, barriers: Bitmap, table: ClassTable, scratch: Bytes, classes: Bitmaps
) -> None:
    """Fills the rows of `classes` with a bitmap for each class of character in the text."""
    plain = 0
    for index in range(classes.shape[1]):
        block = block_at(text, index << 6)
        upper, lower = between(block, 0x41, 0x5A), between(block, 0x61, 0x7A)
        space = between(block, 0x20, 0x20)
        letter, digit = upper | lower, between(block, 0x30, 0x39)
        blank = space | between(block, 0x09, 0x0D)
        wide, leads, mark, ambiguous = any_bits(block, 0x80), between(block, 0xC0, 0xFF), 0, 0
        if wide:
            plain = spread(match_ranges(block, table.letter_leads), wide & ~leads, plain)
            letter, rest = letter | plain, wide & ~plain
        else:
            plain = rest = 0
        if rest:
            found = tag_characters(text, index << 6, leads & rest, table.class_bits, scratch)
            letter |= rest & any_bits(found, IS_LETTER)
            digit |= rest & any_bits(found, IS_DIGIT)
            blank |= rest & any_bits(found, IS_BLANK)
            upper |= rest & any_bits(found, IS_UPPER)
            lower |= rest & any_bits(found, IS_LOWER)
            mark, ambiguous = rest & any_bits(found, IS_MARK), rest & any_bits(found, IS_AMBIGUOUS)
        classes[LETTER, index], classes[DIGIT, index], classes[BLANK, index] = letter, digit, blank
        classes[OTHER, index] = ~(letter | digit | blank)
        classes[UPPER, index], classes[LOWER, index], classes[MARK, index] = upper, lower, mark
        classes[SPACE, index] = space
        classes[NEWLINE, index] = between(block, 0x0A, 0x0A) | between(block, 0x0D, 0x0D)
        classes[APOSTROPHE, index] = between(block, 0x27, 0x27)
        classes[CONTINUATION, index] = wide & ~leads
        classes[BARRIER, index] = classes[START, index] = barriers[index]
        classes[AMBIGUOUS, index] = ambiguous


@inline
def following(classes: Bitmaps, index: int, word: int, earlier: int) -> int:
    """Returns the bytes that come right after those of `word`, with no barrier between."""
    return shift_in(word, earlier) & ~classes[BARRIER, index]


@inline
def after(classes: Bitmaps, index: int, row: int) -> int:
    """Returns the bytes that come right after a byte of a class. Position 0 is always a barrier."""
    return following(classes, index, classes[row, index], classes[row, index - 1])


@inline
def run_starts(classes: Bitmaps, index: int, row: int) -> int:
    return classes[row, index] & ~after(classes, index, row)
