"""Finds added tokens, leftmost and longest, and divides segments around them.

Three filters, each costlier than the last: a vector test of first bytes, a table over the first few
bytes, and the trie. Ordinary text rarely gets past the first.
"""

from typing import NamedTuple

import numpy as np

from arrowtok.kernels.arrays import Bytes, Int32s, Int64s
from arrowtok.kernels.encode.stages import Window, rewrite
from arrowtok.kernels.memory import (
    BLOCK,
    block_at,
    clear_lowest_bit,
    load,
    lowest_bit,
    store,
    word_at,
)
from arrowtok.kernels.models.trie import ABSENT, OUT_OF_ROOM, ROOT, longest_key
from arrowtok.kernels.runtime.decorators import inline, routine
from arrowtok.kernels.runtime.scratch import Scratch, empty
from arrowtok.kernels.runtime.steps import implements
from arrowtok.kernels.split.sets import contains, match_ranges
from arrowtok.kernels.utf8 import character_start, read_character

# A trie value is an id, shifted, and these flags.
SINGLE_WORD, LSTRIP, RSTRIP, SPECIAL = 1, 2, 4, 8
FLAG_BITS = 4

_BYTES_PER_TOKEN_GUESS = 64

# Bits of AddedTokenTable.prefilter.
SHORT, LONG = 1, 2  # indexed by a short token's first two bytes; by a hash of a long one's four


class AddedTokenTable(NamedTuple):
    first_bytes: Int64s  # ranges
    prefilter: Bytes  # 65,536 entries
    trie: Int32s
    word_characters: Int64s  # ranges, for single_word
    whitespace: Int64s  # ranges, for lstrip and rstrip


@inline
def prefilter_index(head: int) -> int:
    return (head & 0x7FFFFFFF) * 0x9E3779B1 >> 24 & 0xFFFF


@inline
def _next_candidate(table: AddedTokenTable, text: Bytes, position: int, end: int) -> int:
    """Returns the first position that passes both prefilters, or at least `end` if none does."""
    while position < end:
        candidates = match_ranges(block_at(text, position), table.first_bytes)
        while candidates:
            candidate = position + lowest_bit(candidates)
            head = word_at(text, candidate)
            short = load(table.prefilter, head & 0xFFFF)
            long = load(table.prefilter, prefilter_index(head))
            if short & SHORT | long & LONG:
                return candidate
            candidates = clear_lowest_bit(candidates)
        position += BLOCK
    return end


@routine
def _is_at(characters: Int64s, text: Bytes, position: int, begin: int, end: int) -> bool:
    """Whether byte `position` is within begin..end and belongs to one of `characters`."""
    if not begin <= position < end:
        return False
    return contains(characters, read_character(text, character_start(text, position))[0])


@routine
def _split(
    table: AddedTokenTable,
    ignored: int,
    text: Bytes,
    bounds: Int64s,
    tokens: Int32s,
    new_bounds: Int64s,
    new_tokens: Int32s,
    moved: Int64s,
) -> int:
    """Splits segments around added tokens. Returns the number of new segments, or OUT_OF_ROOM.

    Old segment i begins at new segment moved[i].

    Tokens with a flag in `ignored` stay text, but still hide whatever they overlap.
    """
    count = 0
    for segment in range(len(tokens)):
        begin, end = bounds[segment], bounds[segment + 1]
        moved[segment] = count
        position = begin if tokens[segment] < 0 else end
        taken = begin
        while count + 3 < len(new_tokens):
            start = _next_candidate(table, text, position, end)
            if start >= end:
                break
            value, stop = longest_key(table.trie, ROOT, text, start, end)
            position = max(stop, start + 1)
            if value == ABSENT or value & ignored:
                continue
            if value & SINGLE_WORD and (
                _is_at(table.word_characters, text, start - 1, begin, end)
                or _is_at(table.word_characters, text, stop, begin, end)
            ):
                continue
            if value & LSTRIP:
                start = max(start, taken)
                while _is_at(table.whitespace, text, start - 1, taken, end):
                    start -= 1
            if value & RSTRIP:
                stop = max(stop, taken)  # whatever was taken past this token is whitespace
                while _is_at(table.whitespace, text, stop, begin, end):
                    stop += 1
            if start >= stop:  # the token is whitespace that the one before has swallowed
                continue
            if taken < start:
                new_bounds[count], new_tokens[count] = taken, tokens[segment]
                count += 1
            new_bounds[count], new_tokens[count] = start, value >> FLAG_BITS
            count += 1
            taken = stop
        if count + 3 >= len(new_tokens):
            return OUT_OF_ROOM
        if taken < end or begin == end:
            new_bounds[count], new_tokens[count] = taken, tokens[segment]
            count += 1
    moved[len(tokens)], new_bounds[count] = count, len(text)
    return count


@implements(rewrite)
def split_if_candidates(
    table: AddedTokenTable, splitter: int, scratch: Scratch, window: Window
) -> Window:
    """Runs `splitter` only if some position in the window passes the prefilters."""
    if _next_candidate(table, window.text, 0, len(window.text)) >= len(window.text):
        return window
    return rewrite(splitter, scratch, window)


@implements(rewrite)
def split_at_tokens(
    table: AddedTokenTable, ignored: int, scratch: Scratch, window: Window
) -> Window:
    """Makes each added token in the window a segment of its own."""
    text, bounds, tokens, rows, origins = window
    moved = empty(scratch, len(bounds), np.int64)
    room = len(bounds) + len(text) // _BYTES_PER_TOKEN_GUESS + 16
    while True:
        new_bounds, new_tokens = empty(scratch, room, np.int64), empty(scratch, room, np.int32)
        count = _split(table, ignored, text, bounds, tokens, new_bounds, new_tokens, moved)
        if count != OUT_OF_ROOM:
            new_rows = empty(scratch, len(rows), np.int64)
            for row in range(len(rows)):
                store(new_rows, row, load(moved, load(rows, row)))
            return Window(text, new_bounds[: count + 1], new_tokens[:count], new_rows, origins)
        room *= 8
