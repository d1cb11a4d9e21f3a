"""Cuts text in scripts that have no spaces, where whole pieces seldom come twice.

This is the test of cuts.py for the one case that decides those scripts' speed: a gap between two
characters of three bytes each. One word of text then holds both, and two small tables answer.

    left left left | right right right
    '------- a word of `pairs` -'  its bit      a token that has all of the left character
              its bit '- a word of `tails`      a token that starts inside it
"""

from typing import NamedTuple

from arrowtok.kernels.arrays import Bitmap, Bytes
from arrowtok.kernels.bitmaps import copy_bitmap
from arrowtok.kernels.encode.stages import PreTokenized, pre_tokenize
from arrowtok.kernels.memory import (
    between,
    block_at,
    clear_lowest_bit,
    load,
    lowest_bit,
    multiply,
    shift_right,
    word_at,
)
from arrowtok.kernels.runtime.decorators import inline
from arrowtok.kernels.runtime.scratch import Scratch
from arrowtok.kernels.runtime.steps import implements

FACTOR = 0x2545F4914F6CDD1D
PAIR_BITS = 14  # `pairs` has this power of two in words
FIVE_BYTES = (1 << 40) - 1
HEAD_BITS = 0x3F0F  # what varies in a character's first two bytes
PIN_BITS = 0x3F3F  # and in its last two
PINNED_BEFORE, PINNED_AFTER = 1, 2


class GapFilter(NamedTuple):
    """Filters of the gaps between three-byte characters. A set bit forbids a cut."""

    pairs: Bitmap
    tails: Bitmap
    pins: Bytes  # sides of a character that are never cut; empty if there are none


@inline
def _unspaced_leads(text: Bytes, position: int) -> int:
    first, second = block_at(text, position), block_at(text, position + 1)
    han_or_kana = between(first, 0xE3, 0xE9)
    thai_to_tibetan = between(first, 0xE0, 0xE0) & between(second, 0xB8, 0xBE)
    myanmar_or_khmer = between(second, 0x80, 0x82) | between(second, 0x9E, 0x9F)
    return han_or_kana | thai_to_tibetan | between(first, 0xE1, 0xE1) & myanmar_or_khmer


@inline
def _is_joined(gaps: GapFilter, both: int) -> int:
    pairs = load(gaps.pairs, shift_right(multiply(both & FIVE_BYTES, FACTOR), 64 - PAIR_BITS))
    tails = load(gaps.tails, both >> 24 & HEAD_BITS)
    joined = pairs >> (both >> 40 & 63) | tails >> (both >> 16 & 63)
    if len(gaps.pins):
        joined |= load(gaps.pins, both >> 8 & PIN_BITS) // PINNED_AFTER
        joined |= load(gaps.pins, both >> 32 & PIN_BITS) & PINNED_BEFORE
    return joined & 1


@implements(pre_tokenize)
def cut_unspaced(gaps: GapFilter, scratch: Scratch, current: PreTokenized) -> PreTokenized:
    """Starts a new piece between characters of unspaced scripts wherever no token joins them."""
    text, starts, threes = current.window.text, copy_bitmap(scratch, current.starts), 0
    for index in range((len(text) + 63) >> 6):
        earlier, threes = threes, between(block_at(text, index << 6), 0xE0, 0xEF)
        cuts = threes & (threes << 3 | shift_right(earlier, 61))
        if not cuts:
            continue
        untried = cuts = cuts & _unspaced_leads(text, index << 6)
        while untried:
            offset, untried = lowest_bit(untried), clear_lowest_bit(untried)
            cuts ^= _is_joined(gaps, word_at(text, (index << 6) + offset - 3)) << offset
        starts[index] |= cuts
    return PreTokenized(current.window, starts, current.removed)
