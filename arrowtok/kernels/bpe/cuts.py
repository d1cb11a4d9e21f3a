"""Cuts pieces between characters where no token of the vocabulary could span the gap.

BPE gives the same ids for these subpieces as for the whole, and they are short and repeat, so they
hit the cache. A bit filter records each pair of characters that some token joins. A false
"joined" costs only speed.

Byte-level tokens may hold just part of a character on either side, so a gap is recorded in the
first of these forms that the token can fill, and all three are looked up:

    whole left, whole right  |  whole left, two bytes of right  |  last byte of left, two of right
"""

from typing import NamedTuple

import numpy as np

from arrowtok.kernels.arrays import Bitmap, Bytes, Int64s
from arrowtok.kernels.bitmaps import get_bit, set_bit
from arrowtok.kernels.memory import load, multiply, shift_right, store, word_at
from arrowtok.kernels.models.pieces import Encoded, Pieces, encode, total_bytes
from arrowtok.kernels.runtime.decorators import inline, kernel, routine
from arrowtok.kernels.runtime.scratch import Scratch, empty
from arrowtok.kernels.runtime.steps import implements
from arrowtok.kernels.utf8 import character_length, character_start, is_continuation

_FACTOR = 0x2545F4914F6CDD1D
_SAMPLE_STEP, _MIN_SUBPIECES_PER_PIECE = 16, 2


class JoinFilter(NamedTuple):
    """A Bloom-style filter of the character pairs that some token joins."""

    filter: Bitmap
    shift: int  # hash >> shift is a bit of the filter
    # By first byte: 1 if the vocabulary may lack the character. Unknown characters vanish or fuse,
    # which changes who is next to whom, so no cut is made beside one.
    maybe_unknown: Bytes


@inline
def _read_bytes(text: Bytes, position: int) -> tuple[int, int]:
    """Returns a character's bytes as a little-endian number, and their count."""
    word = word_at(text, position)
    length = character_length(word & 0xFF)
    return word & (1 << 8 * length) - 1, length


@inline
def _filter_bit(joins: JoinFilter, left: int, right: int) -> int:
    return shift_right(multiply(left << 32 | right, _FACTOR), joins.shift)


@inline
def _can_cut(joins: JoinFilter, left: int, last_byte: int, right: int) -> int:
    joined = get_bit(joins.filter, _filter_bit(joins, left, right))
    joined |= get_bit(joins.filter, _filter_bit(joins, left, right & 0xFFFF))
    joined |= get_bit(joins.filter, _filter_bit(joins, last_byte, right & 0xFFFF))
    return 1 ^ (
        joined | load(joins.maybe_unknown, left & 0xFF) | load(joins.maybe_unknown, right & 0xFF)
    )


@kernel
def record_joins(joins: JoinFilter, tokens: Pieces) -> None:
    """Adds every pair of adjacent characters inside the tokens to the filter."""
    text = tokens.text
    for token in range(len(tokens.begins)):
        begin, end = tokens.begins[token], tokens.ends[token]
        lead = -1 if is_continuation(text[begin]) else begin
        for gap in range(begin + 1, end):
            if is_continuation(text[gap]):
                continue
            right, right_length = _read_bytes(text, gap)
            left, left_length = _read_bytes(text, max(lead, 0))
            if lead < 0 or lead + left_length != gap:
                left, right = load(text, gap - 1), right & 0xFFFF
            if gap + right_length <= end:
                set_bit(joins.filter, _filter_bit(joins, left, right))
            elif gap + 2 <= end:
                set_bit(joins.filter, _filter_bit(joins, left, right & 0xFFFF))
            else:
                for second in range(0x80, 0xC0):
                    set_bit(joins.filter, _filter_bit(joins, left, right & 0xFF | second << 8))
            lead = gap


@routine
def _cut_pieces(
    joins: JoinFilter, scratch: Scratch, pieces: Pieces, step: int
) -> tuple[Pieces, Int64s]:
    """Makes every safe cut in every step-th piece.

    Returns the subpieces, and for each piece the index after its last subpiece.
    """
    text, room, count = pieces.text, total_bytes(pieces) + 1, 0
    begins, ends = empty(scratch, room, np.int32), empty(scratch, room, np.int32)
    piece_ends = empty(scratch, len(pieces.begins), np.int64)
    for piece in range(0, len(pieces.begins), step):
        position, end = load(pieces.begins, piece), load(pieces.ends, piece)
        store(begins, count, position)
        left, length = _read_bytes(text, position)
        position += length
        while position < end:
            right, length = _read_bytes(text, position)
            store(ends, count, position)
            store(begins, count + 1, position)
            count += _can_cut(joins, left, load(text, position - 1), right)
            left, position = right, position + length
        store(ends, count, end)
        count += 1
        store(piece_ends, piece, count)
    return Pieces(text, begins[:count], ends[:count]), piece_ends


@implements(encode)
def encode_subpieces(
    joins: JoinFilter,
    unreachable: Bitmap,
    cached: int,
    model: int,
    scratch: Scratch,
    pieces: Pieces,
    with_offsets: bool,
) -> Encoded:
    """Encodes pieces by cutting them into subpieces and looking those up in the cache.

    It cuts only if a sample shows that it pays, as for scripts that the vocabulary barely knows.

    Under `ignore_merges` the cache holds tokens that no merge makes, and no subpiece may be one.
    """
    count = len(pieces.begins)
    sample, _ = _cut_pieces(joins, scratch, pieces, _SAMPLE_STEP)
    if len(sample.begins) < _MIN_SUBPIECES_PER_PIECE * (count // _SAMPLE_STEP + 1):
        return encode(model, scratch, pieces, False)
    subpieces, piece_ends = _cut_pieces(joins, scratch, pieces, 1)
    ids, offsets, spans = encode(cached, scratch, subpieces, False)
    for index in range(load(offsets, len(subpieces.begins)) if len(unreachable) else 0):
        if get_bit(unreachable, max(load(ids, index), 0)):
            return encode(model, scratch, pieces, False)
    for piece in range(count):
        store(offsets, piece + 1, load(offsets, load(piece_ends, piece)))
    return Encoded(ids, offsets[: count + 1], spans)


@kernel
def can_cut_at(joins: JoinFilter, text: Bytes, position: int) -> int:
    """Returns 1 if no token can span the character boundary at `position`, else 0."""
    left, _ = _read_bytes(text, character_start(text, position - 1))
    return _can_cut(joins, left, load(text, position - 1), _read_bytes(text, position)[0])
