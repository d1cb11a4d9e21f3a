"""Cache entries: 32 bits that say what a piece's ids are.

positive   one id, plus 1. Most pieces are, and runs of them are copied out whole.
zero       not known
negative   inverted, either (0, place in the cache's log, count) or (1, number of a miss).
           A miss is a new piece of this window, which the model encodes.
"""

from typing import NamedTuple

from arrowtok.kernels.arrays import Int32s, Table
from arrowtok.kernels.memory import load
from arrowtok.kernels.models.pieces import Encoded, Pieces
from arrowtok.kernels.runtime.decorators import inline
from arrowtok.kernels.runtime.scratch import Scratch, read_only
from arrowtok.kernels.runtime.steps import interface

UNKNOWN = 0
_COUNT_BITS, _MISS = 6, 1 << 30
MAX_IDS = (1 << _COUNT_BITS) - 1
MAX_LOG_SIZE = _MISS >> _COUNT_BITS


class Lookup(NamedTuple):
    """The result of a cache lookup: an entry for each piece, and the ids that they point to."""

    entries: Int32s  # with a BLOCK to spare
    log: Table
    new: Encoded  # the ids of the misses


@interface
def look_up(step: int, scratch: Scratch, pieces: Pieces) -> Lookup:
    """Interface: finds the ids of pieces, which must be in the order of the text."""
    raise NotImplementedError


@inline
def id_entry(id: int) -> int:
    return id + 1


@inline
def stored_entry(place: int, count: int) -> int:
    return ~(place << _COUNT_BITS | count)


@inline
def miss_entry(miss: int) -> int:
    return ~(_MISS | miss)


@inline
def locate_ids(found: Lookup, entry: int) -> tuple[Table, int, int]:
    """Returns (array, start, count) of the ids that a negative entry points to."""
    if ~entry < _MISS:
        return found.log, ~entry >> _COUNT_BITS, ~entry & MAX_IDS
    place = load(found.new.offsets, ~entry - _MISS)
    return read_only(found.new.ids), place, load(found.new.offsets, ~entry - _MISS + 1) - place
