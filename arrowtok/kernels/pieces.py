"""What every model takes and gives."""

from typing import NamedTuple

from arrowtok.kernels.arrays import Bytes, Int32s, Int64s
from arrowtok.kernels.jit import inline
from arrowtok.kernels.memory import copy_8

OVERHANG = 16  # ids are copied this many at a time, so their arrays have as many to spare
UNENCODABLE = -2  # stands in for the unknown token of a model that lacks one


class Pieces(NamedTuple):
    """Piece i is text[begins[i] : ends[i]]: whole characters, and never empty."""

    text: Bytes
    begins: Int32s
    ends: Int32s


class Encoded(NamedTuple):
    """Piece i is ids[offsets[i] : offsets[i + 1]]. There are OVERHANG ids to spare."""

    ids: Int32s
    offsets: Int64s


@inline
def copy_ids(target: Int32s, to: int, source: Int32s, at: int, count: int, plus: int) -> None:
    done = 0
    while True:
        copy_8(target, to + done, source, at + done, plus)
        copy_8(target, to + done + 8, source, at + done + 8, plus)
        done += OVERHANG
        if done >= count:
            return
