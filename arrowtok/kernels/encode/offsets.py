"""Where each token came from: its characters in the row, and the number of its word.

The cache holds only ids. But if the least widths of a piece's tokens add up to the piece's length,
then those are their widths. The model is asked for the spans of the other pieces.
"""

from typing import NamedTuple

import numpy as np

from arrowtok.kernels.arrays import Bitmap, Int32s, Int64s, Text
from arrowtok.kernels.bitmaps import get_bit
from arrowtok.kernels.cache.entries import Found, find, for_id, ids_at
from arrowtok.kernels.encode.emit import count_ids, write_ids
from arrowtok.kernels.encode.rows import Output, finish
from arrowtok.kernels.encode.window import Window, divided_by, prepare, rewrite
from arrowtok.kernels.memory import BLOCK, block_at, choose, copy, copy_8, having, load, store
from arrowtok.kernels.models.pieces import OVERHANG, Layout, Pieces, encode, set_span
from arrowtok.kernels.runtime.jit import inline, kernel, routine
from arrowtok.kernels.runtime.scratch import Scratch, empty
from arrowtok.kernels.runtime.steps import implements
from arrowtok.kernels.split.positions import pieces_of
from arrowtok.kernels.split.sets import contains
from arrowtok.kernels.utf8 import is_continuation, read_character

_COUNTING = np.arange(8, dtype=np.int32)


class Tokens(NamedTuple):
    widths: Int32s  # by id: the fewest bytes of text that the token can stand for
    loses_text: bool  # then even a lone token need not span its piece
    blank: Int64s  # ranges of the characters that `trim_offsets` trims
    blanks: Int32s  # by id: how many of them the token starts with, and ends with
    unspelled: int  # the id whose token is the text that it stands for, if any


@implements(rewrite)
def number_characters(scratch: Scratch, window: Window) -> Window:
    """Gives each byte the index of its character in its row. It has to come first."""
    text, bounds = window.text, window.bounds
    origins = empty(scratch, len(text) + BLOCK, np.int32)
    for row in range(len(bounds) - 1):
        character, end = -1, load(bounds, row + 1)
        for start in range(load(bounds, row), end, BLOCK):
            if having(block_at(text, start), 0x80):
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
    for at in range(len(pieces.begins)):
        _count_blanks(blank, pieces.text, pieces.begins[at], pieces.ends[at], counts, at)


@inline
def _fits(tokens: Tokens, begin: int, end: int, at: int, count: int, out: Output) -> bool:
    """Gives the piece's tokens their least widths, and says whether they fill it."""
    for token in range(at, at + count):
        id = load(out.ids, token)
        width = load(tokens.widths, id) if id >= 0 else 0
        set_span(out.spans, token, begin, begin + width)
        begin += width
    return begin == end


@inline
def _place_tokens(
    tokens: Tokens,
    found: Found,
    pieces: Pieces,
    layout: Layout,
    bounds: Int64s,
    word_starts: Bitmap,
    out: Output,
    doubted: Pieces,
    places: Int32s,
) -> int:
    """Fills in words, and spans as bytes. Returns how many pieces it has put in `doubted`."""
    at = doubts = 0
    for row in range(len(out.counts)):
        word = -1
        for segment in range(load(layout.rows, row), load(layout.rows, row + 1)):
            if load(layout.tokens, segment) >= 0:
                begin, end = load(bounds, segment), load(bounds, segment + 1)
                set_span(out.spans, at, begin, end)
                store(out.words, at, word + 1)
                if len(out.blanks):  # its text includes the whitespace that it swallowed
                    _count_blanks(tokens.blank, pieces.text, begin, end, out.blanks, at)
                at, word = at + 1, word + 1
                continue
            first = at
            for piece in range(load(layout.firsts, segment), load(layout.firsts, segment + 1)):
                begin, end = load(pieces.begins, piece), load(pieces.ends, piece)
                entry, word = load(found.entries, piece), word + get_bit(word_starts, begin)
                if entry >= for_id(0) and not tokens.loses_text:
                    set_span(out.spans, at, begin, end)
                    store(out.words, at, word)
                    at += 1
                    continue
                count = 1 if entry >= for_id(0) else ids_at(found, entry)[2]
                if not _fits(tokens, begin, end, at, count, out) and count:
                    set_span(out.spans, at, begin, end)
                    store(doubted.begins, doubts, begin)
                    store(doubted.ends, doubts, end)
                    set_span(places, doubts, at, count)
                    doubts += 1
                for token in range(at, at + count):
                    store(out.words, token, word)
                at += count
            for token in range(first, at if len(out.blanks) else first):
                id = max(load(out.ids, token), 0)
                copy(out.blanks, 2 * token, tokens.blanks, 2 * id, 2)
    return doubts


@implements(finish)
def trace_window(
    preparer: int,
    cutters: Int64s,
    finder: int,
    model: int,
    tokens: Tokens,
    scratch: Scratch,
    text: Text,
    bounds: Int64s,
    out: Output,
) -> int:
    words = prepare(preparer, scratch, text, bounds)
    pieces, layout = pieces_of(scratch, divided_by(cutters, scratch, words))
    found, window, count = find(finder, scratch, pieces), words.window, len(pieces.begins)
    total = write_ids(found, layout, out.ids[:0], out.ids[:0], out.ids, out.counts)
    if total < 0:
        return ~(count_ids(found, layout, 0, out.counts) + count + OVERHANG)

    begins, ends = empty(scratch, count, np.int32), empty(scratch, count, np.int32)
    doubted, places = Pieces(pieces.text, begins, ends), empty(scratch, 2 * count, np.int32)
    count = _place_tokens(
        tokens, found, pieces, layout, window.bounds, words.starts, out, doubted, places
    )
    if count:
        traced = encode(model, scratch, Pieces(pieces.text, begins[:count], ends[:count]), True)
        for piece in range(count):
            first, size = load(traced.offsets, piece), load(places, 2 * piece + 1)
            # The sizes differ only where the whole piece is a token that no merge makes.
            if load(traced.offsets, piece + 1) - first == size:
                copy(out.spans, 2 * load(places, 2 * piece), traced.spans, 2 * first, 2 * size)

    last = len(window.origins) - 1
    for token in range(total if len(out.blanks) else 0):
        if load(out.ids, token) == tokens.unspelled:
            begin, end = load(out.spans, 2 * token), load(out.spans, 2 * token + 1)
            _count_blanks(tokens.blank, pieces.text, begin, end, out.blanks, token)
    for token in range(total):
        begin = load(window.origins, min(load(out.spans, 2 * token), last))
        end = load(window.origins, min(load(out.spans, 2 * token + 1) - 1, last))
        set_span(out.spans, token, begin ^ begin >> 63, choose(end < 0, ~end, end + 1))
    return total
