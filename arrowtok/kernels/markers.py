"""Rewrites pieces with a word marker: ByteLevel's leading space, or Metaspace's "▁"."""

from typing import NamedTuple

from arrowtok.kernels.arrays import Bitmap, Bytes, Int32s, Int64s
from arrowtok.kernels.bitmaps import set_bit
from arrowtok.kernels.emit import Layout
from arrowtok.kernels.jit import inline, kernel
from arrowtok.kernels.memory import (
    BLOCK,
    between,
    block_at,
    load,
    lowest_bit,
    store_block,
    store_word,
    word_at,
)
from arrowtok.kernels.pieces import Pieces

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


@kernel
def mark_words(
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
