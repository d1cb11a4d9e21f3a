"""An entry says in 32 bits what a piece's ids are.

positive   one id, plus 1. Most pieces are, and runs of them are copied out whole.
zero       not known
negative   inverted, either (0, place in the cache's log, count) or (1, number of a miss).
           A miss is a new piece of this window, which the model encodes.
"""

from typing import NamedTuple

from arrowtok.kernels.arrays import Int32s, Table
from arrowtok.kernels.memory import load
from arrowtok.kernels.models.pieces import Encoded, Pieces
from arrowtok.kernels.runtime.jit import inline
from arrowtok.kernels.runtime.scratch import Scratch, read_only
from arrowtok.kernels.runtime.steps import interface

UNKNOWN = 0
_COUNT_BITS, _MISS = 6, 1 << 30
MOST_IDS = (1 << _COUNT_BITS) - 1
LONGEST_LOG = _MISS >> _COUNT_BITS


class Found(NamedTuple):
    """An entry for each piece, and the ids that the entries point to."""

    entries: Int32s  # with a BLOCK to spare
    log: Table
    fresh: Encoded


@interface
def find(step: int, scratch: Scratch, pieces: Pieces) -> Found:
    """The pieces must be in the order of the text."""
    raise NotImplementedError


@inline
def for_id(id: int) -> int:
    return id + 1


@inline
def for_stored(place: int, count: int) -> int:
    return ~(place << _COUNT_BITS | count)


@inline
def for_miss(miss: int) -> int:
    return ~(_MISS | miss)


@inline
def ids_at(found: Found, entry: int) -> tuple[Table, int, int]:
    """(array, place, count), for a negative entry."""
    if ~entry < _MISS:
        return found.log, ~entry >> _COUNT_BITS, ~entry & MOST_IDS
    place = load(found.fresh.offsets, ~entry - _MISS)
    return read_only(found.fresh.ids), place, load(found.fresh.offsets, ~entry - _MISS + 1) - place
