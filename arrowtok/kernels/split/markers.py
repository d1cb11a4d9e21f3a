"""Rewrites pieces with a word marker: ByteLevel's leading space, or Metaspace's "▁"."""

from typing import NamedTuple

import numpy as np

from arrowtok.kernels.arrays import Bitmap, Bytes, Int32s, Int64s
from arrowtok.kernels.bitmaps import make_bitmap, new_bitmap, set_bit
from arrowtok.kernels.encode.stages import PreTokenized, Window, pre_tokenize, rewrite
from arrowtok.kernels.memory import (
    BLOCK,
    between,
    block_at,
    count_bits,
    load,
    lowest_bit,
    store,
    store_block,
    store_word,
    word_at,
)
from arrowtok.kernels.models.pieces import Layout, Pieces
from arrowtok.kernels.runtime.decorators import inline, routine
from arrowtok.kernels.runtime.scratch import (
    MAX_TEXT,
    Scratch,
    TooLongError,
    empty,
    read_only,
    throw,
)
from arrowtok.kernels.runtime.steps import implements
from arrowtok.kernels.split.positions import list_pieces, list_set_bits

NEVER, FIRST, ALWAYS = range(3)  # which pieces get a marker in front, unless they start with one
NO_BYTE = 0xFF  # never in UTF-8
OVERHANG = BLOCK


class Marker(NamedTuple):
    character: int  # its bytes, as a little-endian number
    length: int
    prepend: int
    replaces: int  # the byte that also becomes a marker: a space, or NO_BYTE


class Rewritten(NamedTuple):
    text: Bytes
    origins: Int32s
    starts: Bitmap
    bounds: Int64s


@inline
def _put_marker(marker: Marker, origins: Int32s, position: int, out: Rewritten, at: int) -> int:
    store_word(out.text, at, marker.character)
    if len(origins):
        for index in range(at, at + marker.length):
            out.origins[index] = origins[position]
    return at + marker.length


@inline
def _put_text(
    marker: Marker, text: Bytes, origins: Int32s, position: int, end: int, out: Rewritten, at: int
) -> int:
    while position < end:
        block = block_at(text, position)
        plain = min(lowest_bit(between(block, marker.replaces, marker.replaces)), end - position)
        store_block(out.text, at, block)
        if len(origins):
            for index in range(plain):
                out.origins[at + index] = origins[position + index]
        position, at = position + plain, at + plain
        if position < end and plain < BLOCK:
            at = _put_marker(marker, origins, position, out, at)
            position += 1
    return at


@routine
def _put_pieces(
    marker: Marker, pieces: Pieces, layout: Layout, bounds: Int64s, origins: Int32s, out: Rewritten
) -> int:
    """Copies the pieces, closing any gaps between them. Returns the new length of the text."""
    text, at = pieces.text, 0
    verbatim = Marker(0, 0, NEVER, NO_BYTE)
    for row in range(len(layout.rows) - 1):
        row_begin = bounds[layout.rows[row]]
        for segment in range(layout.rows[row], layout.rows[row + 1]):
            out.bounds[segment] = at
            set_bit(out.starts, at)
            if layout.tokens[segment] >= 0:
                at = _put_text(
                    verbatim, text, origins, bounds[segment], bounds[segment + 1], out, at
                )
                continue
            for piece in range(layout.firsts[segment], layout.firsts[segment + 1]):
                begin = load(pieces.begins, piece)
                set_bit(out.starts, at)
                head = word_at(text, begin) & (1 << 8 * marker.length) - 1
                marked = head == marker.character or head & 0xFF == marker.replaces
                first = -1 <= origins[begin] <= 0 if len(origins) else begin == row_begin
                if not marked and (marker.prepend == ALWAYS or (marker.prepend == FIRST and first)):
                    at = _put_marker(marker, origins, begin, out, at)
                at = _put_text(marker, text, origins, begin, load(pieces.ends, piece), out, at)
    out.bounds[-1] = at
    set_bit(out.starts, at)
    return at


@implements(pre_tokenize)
def write_word_markers(marker: Marker, scratch: Scratch, current: PreTokenized) -> PreTokenized:
    """Writes the marker for each space, and in front of the pieces that `marker.prepend` names."""
    text, bounds, tokens, rows, origins = current.window
    pieces, layout = list_pieces(scratch, current)
    markers = len(pieces.begins)
    for position in range(0, len(text), BLOCK):
        markers += count_bits(between(block_at(text, position), marker.replaces, marker.replaces))
    room = len(text) + markers * marker.length
    out = Rewritten(
        empty(scratch, room + OVERHANG, np.uint8),
        empty(scratch, room if len(origins) else 0, np.int32),
        new_bitmap(scratch, room),
        empty(scratch, len(bounds), np.int64),
    )
    size = _put_pieces(marker, pieces, layout, bounds, origins, out)
    if size > load(scratch, MAX_TEXT):
        throw(TooLongError)
    marked = Window(read_only(out.text[:size]), out.bounds, tokens, rows, out.origins[:size])
    return PreTokenized(marked, out.starts[: (size >> 6) + 2], out.starts[:0])


@implements(pre_tokenize)
def rewrite_pieces(normalizer: int, scratch: Scratch, current: PreTokenized) -> PreTokenized:
    """Runs a normalizer on each piece, by making each a segment for the moment.

    No piece may have been removed.
    """
    window = current.window
    edges, firsts = list_set_bits(scratch, current.starts, window.bounds)
    bounds, tokens = empty(scratch, len(edges), np.int64), empty(scratch, len(edges) - 1, np.int32)
    for piece in range(len(edges)):
        store(bounds, piece, load(edges, piece))
    for segment in range(len(window.tokens)):
        for piece in range(load(firsts, segment), load(firsts, segment + 1)):
            store(tokens, piece, load(window.tokens, segment))
    written = rewrite(
        normalizer, scratch, Window(window.text, bounds, tokens, window.rows, window.origins)
    )
    for segment in range(len(firsts)):
        store(firsts, segment, load(written.bounds, load(firsts, segment)))
    restored = Window(written.text, firsts, window.tokens, window.rows, written.origins)
    return PreTokenized(restored, make_bitmap(scratch, written.bounds), current.removed)
