"""Computes offsets: each token's characters in its row, and the number of its word.

The cache holds only ids. But if the minimum widths of a piece's tokens add up to the piece's
length, then those are their widths. The model is asked for the spans of the other pieces.
"""

from typing import NamedTuple

import numpy as np

from arrowtok.kernels.arrays import Bitmap, Int32s, Int64s, Text
from arrowtok.kernels.bitmaps import get_bit
from arrowtok.kernels.cache.entries import Lookup, id_entry, locate_ids, look_up
from arrowtok.kernels.encode.emit import count_ids, write_ids
from arrowtok.kernels.encode.rows import Output, process_window
from arrowtok.kernels.encode.stages import Window, prepare, rewrite, run_pre_tokenizers
from arrowtok.kernels.memory import BLOCK, any_bits, block_at, choose, copy, copy_8, load, store
from arrowtok.kernels.models.pieces import OVERHANG, Layout, Pieces, encode, set_span
from arrowtok.kernels.runtime.decorators import inline, kernel, routine
from arrowtok.kernels.runtime.scratch import Scratch, empty
from arrowtok.kernels.runtime.steps import implements
from arrowtok.kernels.split.positions import list_pieces
from arrowtok.kernels.split.sets import contains
from arrowtok.kernels.utf8 import is_continuation, read_character

_COUNTING = np.arange(8, dtype=np.int32)


class OffsetTables(NamedTuple):
    """What the offsets kernel needs to know about each id."""

    widths: Int32s  # by id: the fewest bytes of text that the token can stand for
    drops_unknown: bool  # then even a lone token need not span its piece
    blank: Int64s  # ranges of the characters that `trim_offsets` trims
    blanks: Int32s  # by id: how many of them the token starts with, and ends with
    verbatim_id: int  # the id whose token is the text that it stands for, if any


@implements(rewrite)
def init_origins(scratch: Scratch, window: Window) -> Window:
    """Gives each byte the index of its character in its row. It must be the first stage."""
    text, bounds = window.text, window.bounds
    origins = empty(scratch, len(text) + BLOCK, np.int32)
    for row in range(len(bounds) - 1):
        character, end = -1, load(bounds, row + 1)
        for start in range(load(bounds, row), end, BLOCK):
            if any_bits(block_at(text, start), 0x80):
                for position in range(start, min(start + BLOCK, end)):
                    character += not is_continuation(load(text, position))
                    store(origins, position, character)
            else:
                for offset in range(0, BLOCK, 8):
                    copy_8(origins, start + offset, _COUNTING, 0, character + 1 + offset)
                character += BLOCK
    return Window(text, bounds, window.tokens, window.rows, origins[: len(text)])


@routine
def _count_blanks(blank: Int64s, text: Text, begin: int, end: int, counts: Int32s, at: int) -> None:
    characters = leading = trailing = 0
    while begin < end:
        code, length = read_character(text, begin)
        trailing = trailing + 1 if contains(blank, code) else 0
        begin, characters = begin + length, characters + 1
        leading += trailing == characters
    set_span(counts, at, leading, trailing)


@kernel
def count_blanks(blank: Int64s, pieces: Pieces, counts: Int32s) -> None:
    """Counts the leading and trailing characters of each piece that `trim_offsets` would trim."""
    for at in range(len(pieces.begins)):
        _count_blanks(blank, pieces.text, pieces.begins[at], pieces.ends[at], counts, at)


@inline
def _try_min_widths(
    tables: OffsetTables, begin: int, end: int, at: int, count: int, out: Output
) -> bool:
    """Gives a piece's tokens their minimum widths, and returns whether they fill the piece."""
    for token in range(at, at + count):
        id = load(out.ids, token)
        width = load(tables.widths, id) if id >= 0 else 0
        set_span(out.spans, token, begin, begin + width)
        begin += width
    return begin == end


@inline
def _place_tokens(
    tables: OffsetTables,
    found: Lookup,
    pieces: Pieces,
    layout: Layout,
    bounds: Int64s,
    word_starts: Bitmap,
    out: Output,
    unresolved: Pieces,
    places: Int32s,
) -> int:
    """Fills in word numbers, and spans as byte positions.

    Lists the pieces whose spans the model must give in `unresolved`, and returns how many.
    """
    at = unresolved_count = 0
    for row in range(len(out.counts)):
        word = -1
        for segment in range(load(layout.rows, row), load(layout.rows, row + 1)):
            if load(layout.tokens, segment) >= 0:
                begin, end = load(bounds, segment), load(bounds, segment + 1)
                set_span(out.spans, at, begin, end)
                store(out.words, at, word + 1)
                if len(out.blanks):  # its text includes the whitespace that it swallowed
                    _count_blanks(tables.blank, pieces.text, begin, end, out.blanks, at)
                at, word = at + 1, word + 1
                continue
            first = at
            for piece in range(load(layout.firsts, segment), load(layout.firsts, segment + 1)):
                begin, end = load(pieces.begins, piece), load(pieces.ends, piece)
                entry, word = load(found.entries, piece), word + get_bit(word_starts, begin)
                if entry >= id_entry(0) and not tables.drops_unknown:
                    set_span(out.spans, at, begin, end)
                    store(out.words, at, word)
                    at += 1
                    continue
                count = 1 if entry >= id_entry(0) else locate_ids(found, entry)[2]
                if not _try_min_widths(tables, begin, end, at, count, out) and count:
                    set_span(out.spans, at, begin, end)
                    store(unresolved.begins, unresolved_count, begin)
                    store(unresolved.ends, unresolved_count, end)
                    set_span(places, unresolved_count, at, count)
                    unresolved_count += 1
                for token in range(at, at + count):
                    store(out.words, token, word)
                at += count
            for token in range(first, at if len(out.blanks) else first):
                id = max(load(out.ids, token), 0)
                copy(out.blanks, 2 * token, tables.blanks, 2 * id, 2)
    return unresolved_count


@implements(process_window)
def encode_window_with_offsets(
    preparer: int,
    cutters: Int64s,
    finder: int,
    model: int,
    tables: OffsetTables,
    scratch: Scratch,
    text: Text,
    bounds: Int64s,
    out: Output,
) -> int:
    """Encodes one window, and writes each token's span, word number and blanks beside its id."""
    words = prepare(preparer, scratch, text, bounds)
    pieces, layout = list_pieces(scratch, run_pre_tokenizers(cutters, scratch, words))
    found, window, count = look_up(finder, scratch, pieces), words.window, len(pieces.begins)
    total = write_ids(found, layout, out.ids[:0], out.ids[:0], out.ids, out.counts)
    if total < 0:
        return ~(count_ids(found, layout, 0, out.counts) + count + OVERHANG)

    begins, ends = empty(scratch, count, np.int32), empty(scratch, count, np.int32)
    unresolved, places = Pieces(pieces.text, begins, ends), empty(scratch, 2 * count, np.int32)
    count = _place_tokens(
        tables, found, pieces, layout, window.bounds, words.starts, out, unresolved, places
    )
    if count:
        exact = encode(model, scratch, Pieces(pieces.text, begins[:count], ends[:count]), True)
        for piece in range(count):
            first, size = load(exact.offsets, piece), load(places, 2 * piece + 1)
            # The sizes differ only where the whole piece is a token that no merge makes.
            if load(exact.offsets, piece + 1) - first == size:
                copy(out.spans, 2 * load(places, 2 * piece), exact.spans, 2 * first, 2 * size)

    last = len(window.origins) - 1
    for token in range(total if len(out.blanks) else 0):
        if load(out.ids, token) == tables.verbatim_id:
            begin, end = load(out.spans, 2 * token), load(out.spans, 2 * token + 1)
            _count_blanks(tables.blank, pieces.text, begin, end, out.blanks, token)
    for token in range(total):
        begin = load(window.origins, min(load(out.spans, 2 * token), last))
        end = load(window.origins, min(load(out.spans, 2 * token + 1) - 1, last))
        set_span(out.spans, token, begin ^ begin >> 63, choose(end < 0, ~end, end + 1))
    return total
