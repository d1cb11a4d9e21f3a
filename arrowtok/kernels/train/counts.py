"""Counts distinct pieces in a hash table with linear probing.

record   a count, a length, and the piece's bytes padded to whole words
slot     the high bits of a piece's hash, and the place of its record; zero if free
"""

from typing import NamedTuple

import numpy as np

from arrowtok.kernels.arrays import Int32s, Int64s, Text
from arrowtok.kernels.cache.piece_cache import fill_slot, try_table
from arrowtok.kernels.cache.piece_log import bytes_equal, hash_piece
from arrowtok.kernels.cache.short_keys import GROUP, LANES, ROWS
from arrowtok.kernels.encode.rows import Output, process_window
from arrowtok.kernels.encode.stages import prepare
from arrowtok.kernels.memory import CHUNK, copy, copy_chunk, load, prefetch, store
from arrowtok.kernels.models.pieces import Pieces
from arrowtok.kernels.runtime.decorators import inline, kernel, routine
from arrowtok.kernels.runtime.scratch import Scratch, empty
from arrowtok.kernels.runtime.steps import implements
from arrowtok.kernels.split.positions import list_pieces

COUNT, LENGTH, KEY = range(3)  # the words of a record
USED, DISTINCT, DONE = range(3)  # the words of `state`; DONE pieces of this input are counted
FIRST_RECORD = 1  # so that no slot is zero
MARGIN = CHUNK // 8  # words; keys are copied and compared a chunk at a time
MAX_WORDS = 1 << 31  # of records, so that a place fits in an int32
_PLACE, _AHEAD = MAX_WORDS - 1, 16


class CountTable(NamedTuple):
    slots: Int64s  # a power of two of them, at most half of which are taken
    records: Int64s
    state: Int64s


@inline
def record_size(length: int) -> int:
    return KEY + (length + 7 >> 3)


@inline
def _has_room(table: CountTable, pieces: int, size: int) -> bool:
    """Whether that many new pieces, of `size` bytes in all, would fit."""
    words = load(table.state, USED) + (KEY + 1) * pieces + (size >> 3) + MARGIN
    slots = 2 * (load(table.state, DISTINCT) + pieces)
    return words <= len(table.records) and slots <= len(table.slots)


@routine
def _find_records(
    table: CountTable, text: Text, begins: Int64s, ends: Int64s, places: Int64s
) -> None:
    """Finds the record of each piece, and makes those that are missing. They must fit."""
    slots, records, mask = table.slots, table.records, len(table.slots) - 1
    for piece in range(len(begins)):
        store(places, piece, hash_piece(text, load(begins, piece), load(ends, piece)))
        prefetch(slots, load(places, piece) & mask)
    for piece in range(len(begins)):
        ahead = load(places, min(piece + _AHEAD, len(begins) - 1))
        prefetch(records, load(slots, ahead & mask) & _PLACE)
        hashed, begin = load(places, piece), load(begins, piece)
        at, length = hashed & mask, load(ends, piece) - begin
        slot = load(slots, at)
        while slot and not (
            (slot ^ hashed) & ~_PLACE == 0
            and load(records, (slot & _PLACE) + LENGTH) == length
            and bytes_equal(text, begin, length, records, (slot & _PLACE) + KEY, 8)
        ):
            at = at + 1 & mask
            slot = load(slots, at)
        place = slot & _PLACE
        if not slot:
            place = load(table.state, USED)
            store(slots, at, hashed & ~_PLACE | place)
            store(records, place + COUNT, 0)
            store(records, place + LENGTH, length)
            for copied in range(0, length, CHUNK):
                copy_chunk(records, place + KEY + (copied >> 3), text, begin + copied)
            store(table.state, USED, place + record_size(length))
            store(table.state, DISTINCT, load(table.state, DISTINCT) + 1)
        store(places, piece, place)


@kernel
def add_pieces(
    table: CountTable, text: Text, begins: Int64s, ends: Int64s, counts: Int64s, places: Int64s
) -> int:
    """Adds each text[begin:end] with its count, until the table is full. Returns how many."""
    for first in range(0, len(begins), GROUP):
        last = min(first + GROUP, len(begins))
        if not _has_room(table, last - first, load(ends, last - 1) - load(begins, first)):
            return first
        _find_records(table, text, begins[first:last], ends[first:last], places)
        for piece in range(first, last):
            count = load(places, piece - first) + COUNT
            store(table.records, count, load(table.records, count) + load(counts, piece))
    return len(begins)


@kernel
def list_records(records: Int64s, begins: Int64s, ends: Int64s, counts: Int64s) -> None:
    """Finds each piece within the bytes of `records`, and its count."""
    place = FIRST_RECORD
    for piece in range(len(counts)):
        length = load(records, place + LENGTH)
        store(begins, piece, 8 * (place + KEY))
        store(ends, piece, 8 * (place + KEY) + length)
        store(counts, piece, load(records, place + COUNT))
        place += record_size(length)


@implements(process_window)
def count_window(
    preprocessor: int,
    table: CountTable,
    short_table: Int32s,
    scratch: Scratch,
    text: Text,
    bounds: Int64s,
    out: Output,
) -> int:
    """Counts a window's pieces, but not its added tokens. After a full table, it resumes.

    `short_table` is as in cache/short_keys.py, with the places of records for its entries.
    """
    pieces = _text_pieces(scratch, preprocessor, text, bounds)
    entries = empty(scratch, len(pieces.begins) + LANES, np.int32)
    keys, pending = empty(scratch, ROWS * GROUP, np.int32), empty(scratch, GROUP + LANES, np.int32)
    begins, ends = empty(scratch, GROUP, np.int64), empty(scratch, GROUP, np.int64)
    places = empty(scratch, GROUP, np.int64)
    for first in range(load(table.state, DONE), len(pieces.begins), GROUP):
        last = min(first + GROUP, len(pieces.begins))
        unknown = try_table(short_table, pieces, first, last - first, keys, entries, pending)
        if not _has_room(table, unknown, load(pieces.ends, last - 1) - load(pieces.begins, first)):
            store(table.state, DONE, first)
            return -1
        for index in range(unknown):
            store(begins, index, load(pieces.begins, first + load(pending, index)))
            store(ends, index, load(pieces.ends, first + load(pending, index)))
        _find_records(table, pieces.text, begins[:unknown], ends[:unknown], places)
        for index in range(unknown):
            store(entries, first + load(pending, index), load(places, index))
            fill_slot(short_table, keys, load(pending, index), load(places, index), True)
        for piece in range(first, last):
            count = load(entries, piece) + COUNT
            store(table.records, count, load(table.records, count) + 1)
    store(table.state, DONE, 0)
    return 0


@routine
def _text_pieces(scratch: Scratch, preprocessor: int, text: Text, bounds: Int64s) -> Pieces:
    """Splits a window into pieces, and leaves out those inside added tokens."""
    pieces, layout = list_pieces(scratch, prepare(preprocessor, scratch, text, bounds))
    begins, kept = empty(scratch, len(pieces.begins), np.int32), 0
    ends = empty(scratch, len(pieces.begins), np.int32)
    for segment in range(len(layout.tokens)):
        first = load(layout.firsts, segment)
        size = load(layout.firsts, segment + 1) - first if load(layout.tokens, segment) < 0 else 0
        copy(begins, kept, pieces.begins, first, size)
        copy(ends, kept, pieces.ends, first, size)
        kept += size
    return Pieces(pieces.text, begins[:kept], ends[:kept])
