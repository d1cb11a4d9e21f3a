"""The interface of a model: pieces in, ids out."""

from typing import NamedTuple

import numpy as np

from arrowtok.kernels.arrays import Int32s, Int64s, Text
from arrowtok.kernels.memory import copy_8, load, store
from arrowtok.kernels.runtime.decorators import inline, routine
from arrowtok.kernels.runtime.scratch import Scratch, empty
from arrowtok.kernels.runtime.steps import interface

OVERHANG = 16  # ids are copied this many at a time, so their arrays have as many to spare
UNENCODABLE = -2  # stands in for the unknown token of a model that lacks one


class Pieces(NamedTuple):
    """Piece i is text[begins[i] : ends[i]]: whole characters, and never empty."""

    text: Text
    begins: Int32s
    ends: Int32s


class Layout(NamedTuple):
    """How pieces make up segments, and segments make up rows."""

    firsts: Int64s  # segment i has pieces firsts[i] .. firsts[i + 1] - 1
    tokens: Int32s  # where not negative, the segment is this id and its pieces do not count
    rows: Int64s  # row r has segments rows[r] .. rows[r + 1] - 1


class Encoded(NamedTuple):
    """Piece i is ids[offsets[i] : offsets[i + 1]]. There are OVERHANG ids to spare."""

    ids: Int32s
    offsets: Int64s
    spans: Int32s  # if offsets are wanted, token j is text[spans[2 * j] : spans[2 * j + 1]]


@interface
def encode(step: int, scratch: Scratch, pieces: Pieces, with_offsets: bool) -> Encoded:
    """Interface: encodes each piece on its own."""
    raise NotImplementedError


@routine
def total_bytes(pieces: Pieces) -> int:
    total = 0
    for piece in range(len(pieces.begins)):
        total += load(pieces.ends, piece) - load(pieces.begins, piece)
    return total


@routine
def allocate_encoded(scratch: Scratch, pieces: int, ids: int, with_offsets: bool) -> Encoded:
    offsets = empty(scratch, pieces + 1, np.int64)
    store(offsets, 0, 0)
    spans = empty(scratch, 2 * ids * with_offsets, np.int32)
    return Encoded(empty(scratch, ids + OVERHANG, np.int32), offsets, spans)


@inline
def set_span(spans: Int32s, token: int, begin: int, end: int) -> None:
    store(spans, 2 * token, begin)
    store(spans, 2 * token + 1, end)


@inline
def copy_ids(target: Int32s, to: int, source: Int32s, at: int, count: int, plus: int) -> None:
    """Copies `count` ids and adds `plus` to each. It may write up to OVERHANG ids too many."""
    done = 0
    while True:
        copy_8(target, to + done, source, at + done, plus)
        copy_8(target, to + done + 8, source, at + done + 8, plus)
        done += OVERHANG
        if done >= count:
            return
