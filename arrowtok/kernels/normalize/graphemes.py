"""Finds the boundaries of extended grapheme clusters (UAX #29) from nearby characters.

Flags are left out: a pair of regional indicators is eight bytes, and only graphemes under six
bytes matter to Precompiled.
"""

from arrowtok.kernels.arrays import Bytes, UInt16s
from arrowtok.kernels.memory import load
from arrowtok.kernels.runtime.decorators import routine
from arrowtok.kernels.utf8 import character_start, read_character

ATTACHES = 1 << 0  # to the character before it: Extend, SpacingMark and ZWJ
PREPENDS = 1 << 1
CONTROL = 1 << 2
PICTOGRAPH = 1 << 3
EXTENDS_PICTOGRAPH = 1 << 4
CONSONANT = 1 << 5
LINKER = 1 << 6
EXTENDS_CONSONANT = 1 << 7  # linkers do too
# Hangul: what a character is, and, TAKES bits higher, what may follow it.
SYLLABLE = 1 << 8  # or the leading consonant of one
VOWEL = 1 << 9
TRAIL = 1 << 10
TAKES = 3
HANGUL = SYLLABLE | VOWEL | TRAIL

_CR, _LF, _ZWJ = 0x0D, 0x0A, 0x200D


@routine
def _look_back(
    classes: UInt16s, text: Bytes, first: int, position: int, over: int
) -> tuple[int, int]:
    """Skips backwards over the characters whose class is in `over`.

    Returns the class of the character at which it stopped, and the skipped classes ORed together.
    """
    passed = 0
    while position > first:
        position = character_start(text, position - 1)
        char_class = load(classes, read_character(text, position)[0])
        if not char_class & over:
            return char_class, passed
        passed |= char_class
    return 0, passed


@routine
def is_joined(classes: UInt16s, text: Bytes, first: int, position: int) -> bool:
    """Whether the character at `position` continues a grapheme. The text starts at `first`."""
    previous = character_start(text, position - 1)
    left_code, right_code = read_character(text, previous)[0], read_character(text, position)[0]
    left, right = load(classes, left_code), load(classes, right_code)
    if (left | right) & CONTROL:
        return left_code == _CR and right_code == _LF
    if right & ATTACHES | left & PREPENDS | left >> TAKES & right & HANGUL:
        return True
    if right & CONSONANT:
        base, passed = _look_back(classes, text, first, position, EXTENDS_CONSONANT)
        return base & CONSONANT != 0 and passed & LINKER != 0
    if right & PICTOGRAPH and left_code == _ZWJ:
        return _look_back(classes, text, first, previous, EXTENDS_PICTOGRAPH)[0] & PICTOGRAPH != 0
    return False
