"""An entry says in 32 bits what a piece's ids are.

positive   one id, plus 1. Most pieces are, and runs of them are copied out whole.
zero       not known
negative   inverted, either (place in the arena, count, 0) or (number of a miss, 1).
           A miss is a new piece of this batch, which the model is about to encode.
"""

from typing import TypeVar

from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.jit import inline

Number = TypeVar("Number", int, Int64s)  # Python calls two of these on whole arrays

UNKNOWN = 0
_COUNT_BITS = 7
MOST_IDS = (1 << _COUNT_BITS) - 1
LARGEST_ARENA = 1 << 30 - _COUNT_BITS


@inline
def for_id(id: int) -> int:
    return id + 1


@inline
def for_stored(place: int, count: int) -> int:
    return ~((place << _COUNT_BITS | count) << 1)


@inline
def for_miss(miss: Number) -> Number:
    return ~(miss << 1 | 1)


@inline
def is_miss(entry: int) -> bool:
    return (entry < 0) & (entry & 1 == 0)


@inline
def miss_of(entry: Number) -> Number:
    return ~entry >> 1


@inline
def stored_at(entry: int) -> tuple[int, int]:
    """(place, count)"""
    return ~entry >> _COUNT_BITS + 1, ~entry >> 1 & MOST_IDS
