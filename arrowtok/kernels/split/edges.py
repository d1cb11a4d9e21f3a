"""From the bytes that a pattern matches to the places where pieces start."""

from typing import NamedTuple

import numpy as np

from arrowtok.kernels.arrays import Bitmap, Bytes, Text
from arrowtok.kernels.bitmaps import (
    copy_of,
    get_bit,
    new_bitmap,
    set_bit,
    shifted_in,
)
from arrowtok.kernels.encode.window import Divided, divide
from arrowtok.kernels.memory import (
    between,
    block_at,
    load,
    lowest_bit,
    shift_right,
    store,
    without_lowest_bit,
)
from arrowtok.kernels.runtime.jit import routine
from arrowtok.kernels.runtime.scratch import Scratch, empty, zeros
from arrowtok.kernels.runtime.steps import implements
from arrowtok.kernels.split.matches import mark
from arrowtok.kernels.split.sets import SCRATCH_BYTES, CharacterSet, mark_members
from arrowtok.kernels.utf8 import character_length

UNLIMITED = 0
NEITHER, MATCHES, GAPS = range(3)


class Behavior(NamedTuple):
    removes: int  # which pieces are thrown away
    # An edge is erased if the pieces on its two sides are of these kinds.
    joins_left: int
    joins_right: int


@routine
def mark_runs(text: Bytes, inside: Bitmap, walls: Bitmap, most: int, edges: Bitmap) -> None:
    """`[set]{1,most}`: marks both ends of each run of `inside`, and every `most` characters."""
    earlier = 0
    for index in range(len(inside)):
        members = inside[index]
        after_member = shifted_in(members, earlier)
        earlier = members
        edges[index] |= members ^ after_member
        if most == 1:
            edges[index] |= members & ~between(block_at(text, index << 6), 0x80, 0xBF)
        elif most != UNLIMITED:
            # Only a run that reaches its byte number `most` needs counting.
            gaps_ahead = shift_right(~members, most) if most < 64 else 0
            long_runs = members & (~after_member | walls[index]) & ~gaps_ahead
            while long_runs:
                position, count = (index << 6) + lowest_bit(long_runs), 0
                long_runs = without_lowest_bit(long_runs)
                while get_bit(inside, position) and (count == 0 or not get_bit(walls, position)):
                    if count % most == 0:
                        set_bit(edges, position)
                    position += character_length(text[position])
                    count += 1


@implements(mark)
def mark_set(
    characters: CharacterSet,
    most: int,
    scratch: Scratch,
    text: Text,
    walls: Bitmap,
    edges: Bitmap,
    inside: Bitmap,
) -> None:
    members = inside if len(inside) else new_bitmap(scratch, len(text))
    mark_members(characters, text, empty(scratch, SCRATCH_BYTES, np.uint8), members)
    mark_runs(text, members, walls, most, edges)


@implements(divide)
def split(matcher: int, behavior: Behavior, scratch: Scratch, divided: Divided) -> Divided:
    window, walls, removed = divided
    starts, size = copy_of(scratch, walls), len(window.text)
    inside = zeros(scratch, len(walls) * (behavior.removes + behavior.joins_left > 0), np.int64)
    mark(matcher, scratch, window.text, walls, starts, inside)
    if behavior.joins_left:
        earlier = 0
        for index in range(len(inside)):
            right = load(inside, index)
            left, earlier = shifted_in(right, earlier), right
            joined = (left ^ -(behavior.joins_left == GAPS)) & (
                right ^ -(behavior.joins_right == GAPS)
            )
            store(starts, index, load(starts, index) & ~joined | load(walls, index))
    if not behavior.removes:
        return Divided(window, starts, removed)
    for index in range(len(inside)):
        gone = load(inside, index) ^ -(behavior.removes == GAPS)
        store(inside, index, gone | (load(removed, index) if len(removed) else 0))
    store(inside, size >> 6, load(inside, size >> 6) & ~(-1 << (size & 63)))
    return Divided(window, starts, inside)
