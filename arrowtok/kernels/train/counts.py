"""Counts distinct pieces in a hash table with linear probing.

record   a count, a length, and the piece's bytes padded to whole words
slot     the high bits of a piece's hash, and the place of its record; zero if free
"""

from typing import NamedTuple

import numpy as np

from arrowtok.kernels.arrays import Int64s, Text
from arrowtok.kernels.cache.piece_log import bytes_equal, hash_piece
from arrowtok.kernels.encode.rows import Output, process_window
from arrowtok.kernels.encode.stages import prepare
from arrowtok.kernels.memory import CHUNK, copy, copy_chunk, load, prefetch, store
from arrowtok.kernels.runtime.decorators import inline, kernel, routine
from arrowtok.kernels.runtime.scratch import Scratch, empty
from arrowtok.kernels.runtime.steps import implements
from arrowtok.kernels.split.positions import list_pieces

COUNT, LENGTH, KEY = range(3)  # the words of a record
USED, DISTINCT, DONE = range(3)  # the words of `state`; DONE pieces of this input are counted
FIRST_RECORD = 1  # so that no slot is zero
MARGIN = CHUNK // 8  # words; keys are copied and compared a chunk at a time
GROUP = 256
_PLACE = (1 << 40) - 1


class CountTable(NamedTuple):
    slots: Int64s  # a power of two of them, at most half of which are taken
    records: Int64s
    state: Int64s


@inline
def record_size(length: int) -> int:
    return KEY + (length + 7 >> 3)


@routine
def _add(
    table: CountTable, text: Text, begins: Int64s, ends: Int64s, counts: Int64s, hashes: Int64s
) -> int:
    """Adds pieces until the table is full, and returns how many. Empty `counts` mean 1 each."""
    slots, records, mask = table.slots, table.records, len(table.slots) - 1
    for first in range(0, len(begins), GROUP):
        size = min(GROUP, len(begins) - first)
        for index in range(size):
            hashed = hash_piece(text, load(begins, first + index), load(ends, first + index))
            store(hashes, index, hashed)
            prefetch(slots, hashed & mask)
        for index in range(size):
            prefetch(records, load(slots, load(hashes, index) & mask) & _PLACE)
        for piece in range(first, first + size):
            hashed, begin = load(hashes, piece - first), load(begins, piece)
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
                place, distinct = load(table.state, USED), load(table.state, DISTINCT)
                if 2 * distinct > mask or place + record_size(length) + MARGIN > len(records):
                    return piece
                store(slots, at, hashed & ~_PLACE | place)
                store(records, place + COUNT, 0)
                store(records, place + LENGTH, length)
                for copied in range(0, length, CHUNK):
                    copy_chunk(records, place + KEY + (copied >> 3), text, begin + copied)
                store(table.state, USED, place + record_size(length))
                store(table.state, DISTINCT, distinct + 1)
            count = load(counts, piece) if len(counts) else 1
            store(records, place + COUNT, load(records, place + COUNT) + count)
    return len(begins)


@kernel
def add_pieces(
    table: CountTable, text: Text, begins: Int64s, ends: Int64s, counts: Int64s, hashes: Int64s
) -> int:
    """Adds each text[begin:end] with its count, until the table is full. Returns how many."""
    return _add(table, text, begins, ends, counts, hashes)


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
    preprocessor: int, table: CountTable, scratch: Scratch, text: Text, bounds: Int64s, out: Output
) -> int:
    """Counts a window's pieces, but not its added tokens. After a full table, it resumes."""
    pieces, layout = list_pieces(scratch, prepare(preprocessor, scratch, text, bounds))
    hashes = empty(scratch, GROUP, np.int64)
    begins, kept = empty(scratch, len(pieces.begins), np.int32), 0
    ends = empty(scratch, len(pieces.begins), np.int32)
    for segment in range(len(layout.tokens)):
        first = load(layout.firsts, segment)
        size = load(layout.firsts, segment + 1) - first if load(layout.tokens, segment) < 0 else 0
        copy(begins, kept, pieces.begins, first, size)
        copy(ends, kept, pieces.ends, first, size)
        kept += size
    done = load(table.state, DONE)
    done += _add(table, pieces.text, begins[done:kept], ends[done:kept], hashes[:0], hashes)
    store(table.state, DONE, done if done < kept else 0)
    return -1 if done < kept else 0
