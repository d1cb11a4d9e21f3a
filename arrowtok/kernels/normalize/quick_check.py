"""The quick check: finds the few characters that a normalizer has to look at."""

from typing import NamedTuple

import numpy as np

from arrowtok.kernels.arrays import Bitmap, Bytes, Int64s
from arrowtok.kernels.bitmaps import fill_bits, new_bitmap, set_bit
from arrowtok.kernels.encode.stages import Window, rewrite
from arrowtok.kernels.memory import (
    BLOCK,
    any_bits,
    between,
    block_at,
    clear_lowest_bit,
    load,
    lowest_bit,
    shift_right,
    store,
)
from arrowtok.kernels.runtime.decorators import inline
from arrowtok.kernels.runtime.scratch import Scratch, empty
from arrowtok.kernels.runtime.steps import implements, interface
from arrowtok.kernels.split.sets import SCRATCH_BYTES, tag_characters
from arrowtok.kernels.utf8 import character_start, read_character

FLAGGED = 0x80


class QuickCheck(NamedTuple):
    # For each code point: FLAGGED, or a rank. A rank above 0 is a hit after a higher one.
    properties: Bytes
    leads: Bytes  # (low, high) pairs that cover the first byte of each character with properties


@inline
def match_leads(text: Bytes, start: int, end: int, leads: Bytes) -> int:
    """Returns a mask of the block's characters, before `end`, whose first byte is in `leads`."""
    block, found = block_at(text, start), 0
    for index in range(0, len(leads), 2):
        found |= between(block, load(leads, index), load(leads, index + 1))
    return found & ~between(block, 0x80, 0xBF) & shift_right(-1, max(start + BLOCK - end, 0))


@inline
def _is_hit(properties: Bytes, text: Bytes, position: int) -> int:
    value = load(properties, read_character(text, position)[0])
    if not 0 < value < FLAGGED or not position:
        return int(value >= FLAGGED)
    return int(
        value < load(properties, read_character(text, character_start(text, position - 1))[0])
    )


@interface
def rewrite_hits(step: int, scratch: Scratch, window: Window, hits: Bitmap) -> Window:
    """Interface: normalizes the text around the hits of a quick check.

    `hits` has a bit at each hit outside added tokens, and one at the end of the text.
    """
    raise NotImplementedError


@implements(rewrite)
def run_quick_check(
    check: QuickCheck, then: int, otherwise: Int64s, scratch: Scratch, window: Window
) -> Window:
    """Runs the step `then` if the quick check has a hit, or else any step in `otherwise`."""
    (properties, leads), (text, bounds, tokens, _, _) = check, window
    hits, anywhere = new_bitmap(scratch, len(text)), 0
    tags = empty(scratch, SCRATCH_BYTES, np.uint8)
    for start in range(0, len(text), BLOCK):
        block, found = block_at(text, start), 0
        candidates = match_leads(text, start, len(text), leads)
        wide, doubtful = candidates & any_bits(block, 0x80), candidates & ~any_bits(block, 0x80)
        if wide:
            tagged = tag_characters(text, start, wide, properties, tags)
            found, marked = wide & any_bits(tagged, FLAGGED), any_bits(tagged, 0xFF)
            # Bytes of other characters have stale tags, which can only add to the doubtful.
            doubtful |= wide & marked & ~found & (marked << 1 | 1)
        while doubtful:
            bit, doubtful = lowest_bit(doubtful), clear_lowest_bit(doubtful)
            found |= _is_hit(properties, text, start + bit) << bit
        store(hits, start >> 6, found)
        anywhere |= found
    if not anywhere:
        return rewrite(load(otherwise, 0), scratch, window) if len(otherwise) else window
    for segment in range(len(tokens)):
        if load(tokens, segment) >= 0:
            fill_bits(hits, load(bounds, segment), load(bounds, segment + 1), 0)
    set_bit(hits, len(text))
    return rewrite_hits(then, scratch, window, hits)


@implements(rewrite_hits)
def rewrite_in_sequence(steps: Int64s, scratch: Scratch, window: Window, hits: Bitmap) -> Window:
    """Runs several `rewrite` steps on the whole window, wherever the hits are."""
    for index in range(len(steps)):
        window = rewrite(load(steps, index), scratch, window)
    return window
