"""Turns the bytes that a pattern matches into the places where pieces start."""

from typing import NamedTuple

import numpy as np

from arrowtok.kernels.arrays import Bitmap, Bytes, Text
from arrowtok.kernels.bitmaps import copy_bitmap, get_bit, new_bitmap, set_bit, shift_in
from arrowtok.kernels.encode.stages import PreTokenized, pre_tokenize
from arrowtok.kernels.memory import (
    between,
    block_at,
    clear_lowest_bit,
    load,
    lowest_bit,
    shift_right,
    store,
)
from arrowtok.kernels.runtime.decorators import routine
from arrowtok.kernels.runtime.scratch import Scratch, empty, zeros
from arrowtok.kernels.runtime.steps import implements
from arrowtok.kernels.split.matches import mark_matches
from arrowtok.kernels.split.sets import SCRATCH_BYTES, CharacterSet, mark_members
from arrowtok.kernels.utf8 import character_length

UNLIMITED = 0
NEITHER, MATCHES, GAPS = range(3)


class Behavior(NamedTuple):
    """A Split's `behavior` and `invert`. Each field is NEITHER, MATCHES or GAPS."""

    removes: int  # which pieces are thrown away
    # An edge is erased if the pieces on its two sides are of these kinds.
    joins_left: int
    joins_right: int


@routine
def mark_runs(text: Bytes, inside: Bitmap, barriers: Bitmap, max_count: int, edges: Bitmap) -> None:
    """Marks both ends of each run of `inside`, and every `max_count` characters within it."""
    earlier = 0
    for index in range(len(inside)):
        members = inside[index]
        after_member = shift_in(members, earlier)
        earlier = members
        edges[index] |= members ^ after_member
        if max_count == 1:
            edges[index] |= members & ~between(block_at(text, index << 6), 0x80, 0xBF)
        elif max_count != UNLIMITED:
            # Only a run that reaches its byte number `max_count` needs counting.
            gaps_ahead = shift_right(~members, max_count) if max_count < 64 else 0
            long_runs = members & (~after_member | barriers[index]) & ~gaps_ahead
            while long_runs:
                position, count = (index << 6) + lowest_bit(long_runs), 0
                long_runs = clear_lowest_bit(long_runs)
                while get_bit(inside, position) and (count == 0 or not get_bit(barriers, position)):
                    if count % max_count == 0:
                        set_bit(edges, position)
                    position += character_length(text[position])
                    count += 1


@implements(mark_matches)
def mark_set(
    characters: CharacterSet,
    max_count: int,
    scratch: Scratch,
    text: Text,
    barriers: Bitmap,
    edges: Bitmap,
    inside: Bitmap,
) -> None:
    """Marks the matches of `[characters]{1,max_count}`."""
    members = inside if len(inside) else new_bitmap(scratch, len(text))
    mark_members(characters, text, empty(scratch, SCRATCH_BYTES, np.uint8), members)
    mark_runs(text, members, barriers, max_count, edges)


@implements(pre_tokenize)
def split(
    matcher: int, behavior: Behavior, scratch: Scratch, current: PreTokenized
) -> PreTokenized:
    """Splits pieces at a matcher's matches, then joins or removes pieces as `behavior` says."""
    window, barriers, removed = current
    starts, size = copy_bitmap(scratch, barriers), len(window.text)
    inside = zeros(scratch, len(barriers) * (behavior.removes + behavior.joins_left > 0), np.int64)
    mark_matches(matcher, scratch, window.text, barriers, starts, inside)
    if behavior.joins_left:
        earlier = 0
        for index in range(len(inside)):
            right = load(inside, index)
            left, earlier = shift_in(right, earlier), right
            joined = (left ^ -(behavior.joins_left == GAPS)) & (
                right ^ -(behavior.joins_right == GAPS)
            )
            store(starts, index, load(starts, index) & ~joined | load(barriers, index))
    if not behavior.removes:
        return PreTokenized(window, starts, removed)
    for index in range(len(inside)):
        dropped = load(inside, index) ^ -(behavior.removes == GAPS)
        store(inside, index, dropped | (load(removed, index) if len(removed) else 0))
    store(inside, size >> 6, load(inside, size >> 6) & ~(-1 << (size & 63)))
    return PreTokenized(window, starts, inside)
