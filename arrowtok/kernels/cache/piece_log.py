"""The cache that all workers share: a log of pieces with their ids, and an index of the log.

    record   entry, length, the piece's bytes, its ids unless the entry is the one id
    slot     a record's place, and in the low byte a tag from its hash; zero if free

Nothing takes a lock. A writer reserves room with one atomic addition, writes its records, and only
then stores their slots. A record never changes, and a hit compares the piece's own bytes, so a hit
is exact whatever the others do. Two writers may take the same free slot, which loses one record.
A taken slot is never chosen, so what was stored before the log was shared is always found.

A bucket is the 16 slots of a cache line. A search goes on to the next only if it is full.
"""

from typing import NamedTuple

import numpy as np

from arrowtok.kernels.arrays import Int64s, Table, Text, UInt32s
from arrowtok.kernels.bitmaps import low_bits
from arrowtok.kernels.cache.entries import MOST_IDS, UNKNOWN, for_id, for_stored
from arrowtok.kernels.memory import (
    CHUNK,
    between,
    block_in,
    choose,
    copy_chunk,
    differences,
    fetch_add,
    fold,
    inverted_words,
    load,
    load_acquire,
    lowest_bit,
    prefetch,
    shift_right,
    store,
    store_release,
    without_lowest_bit,
)
from arrowtok.kernels.models.pieces import OVERHANG, Encoded, Pieces, copy_ids
from arrowtok.kernels.runtime.jit import inline
from arrowtok.kernels.runtime.scratch import Scratch, empty
from arrowtok.kernels.runtime.steps import implements, interface

BUCKET = 16
ENTRY, LENGTH, KEY = range(3)  # the parts of a record
LEAST_RECORD = 6  # with a slot for every LOG_PER_SLOT int32s of log, a third of them stay free
LOG_PER_SLOT = 4
MARGIN = 32  # unused at both ends of the log. The record at 0 matches nothing.

_TAGS = 0x1111111111111111  # among the bytes of a bucket
# No inverted text is one of these, so no factor is zero.
_SALTS = 0x2545F4914F6CDD00, 0x5851F42D4C957F00, 0x1E3779B97F4A7C00, 0x3F58476D1CE4E500


class Log(NamedTuple):
    records: Table
    slots: UInt32s  # uint32
    room: Int64s  # [how much of `records` is left], negative once something has not fitted


@inline
def hash_of(text: Text, begin: int, end: int) -> int:
    hashed = 0
    while True:
        count = min(end - begin, CHUNK)
        first, second, third, fourth = inverted_words(text, begin, count)
        hashed = fold(first ^ _SALTS[0], second ^ _SALTS[1] ^ hashed)
        hashed ^= fold(third ^ _SALTS[2], fourth ^ _SALTS[3])
        begin += CHUNK
        if begin >= end:
            return hashed


@inline
def bucket_of(log: Log, hashed: int) -> int:
    return shift_right(hashed, 32) * len(log.slots) >> 32 & -BUCKET


@inline
def _tag(hashed: int) -> int:
    return max(hashed >> 24 & 0xFF, 1)


@inline
def tagged(log: Log, bucket: int, hashed: int) -> int:
    """A mask with bit 4 * i set if slot i of the bucket has this hash's tag."""
    return between(block_in(log.slots, bucket), _tag(hashed), _tag(hashed)) & _TAGS


@inline
def _free(log: Log, bucket: int) -> int:
    return between(block_in(log.slots, bucket), 0, 0) & _TAGS


@inline
def place_in(log: Log, bucket: int, mask: int) -> int:
    """The record of the mask's first slot; of the bucket's first if the mask is empty."""
    return load_acquire(log.slots, bucket + (lowest_bit(mask) >> 2 & BUCKET - 1)) >> 8


@inline
def are_same(text: Text, begin: int, length: int, other: Table, at: int, unit: int) -> bool:
    """Compares `length` bytes with other[at:], whose items are `unit` bytes."""
    while length > CHUNK and not differences(text, begin, other, at):
        begin, at, length = begin + CHUNK, at + CHUNK // unit, length - CHUNK
    return not differences(text, begin, other, at) & low_bits(length)


@inline
def holds(log: Log, place: int, text: Text, begin: int, length: int) -> bool:
    is_as_long = load(log.records, place + LENGTH) == length
    return is_as_long & are_same(
        text, begin, choose(is_as_long, length, 1), log.records, place + KEY, 4
    )


@inline
def _next_bucket(log: Log, bucket: int) -> int:
    return bucket + BUCKET if bucket + BUCKET < len(log.slots) else 0


@inline
def search(log: Log, hashed: int, text: Text, begin: int, length: int) -> int:
    """The piece's entry, or UNKNOWN."""
    bucket = bucket_of(log, hashed)
    while True:
        candidates = tagged(log, bucket, hashed)
        while candidates:
            place = place_in(log, bucket, candidates)
            if holds(log, place, text, begin, length):
                return load(log.records, place + ENTRY)
            candidates = without_lowest_bit(candidates)
        if _free(log, bucket):
            return UNKNOWN
        bucket = _next_bucket(log, bucket)


@interface
def remember(step: int, scratch: Scratch, pieces: Pieces, encoded: Encoded) -> None:
    raise NotImplementedError


@inline
def _record_size(longest: int, pieces: Pieces, encoded: Encoded, piece: int) -> int:
    """Zero for a piece that is not kept."""
    length = load(pieces.ends, piece) - load(pieces.begins, piece)
    count = load(encoded.offsets, piece + 1) - load(encoded.offsets, piece)
    size = max(KEY + (length + 3 >> 2) + count, LEAST_RECORD)
    return size * ((length <= longest) & (count <= MOST_IDS))


@implements(remember)
def append(log: Log, longest: int, scratch: Scratch, pieces: Pieces, encoded: Encoded) -> None:
    """Stores the pieces of up to `longest` bytes: all of them, or none if the log is full."""
    text, records, needed = pieces.text, log.records, OVERHANG
    for piece in range(len(pieces.begins)):
        needed += _record_size(longest, pieces, encoded, piece)
    notes = empty(scratch, 2 * len(pieces.begins), np.int64)
    room = fetch_add(log.room, 0, -needed)
    if room < needed:
        return
    place, noted = len(records) - MARGIN - room, 0
    for piece in range(len(pieces.begins)):
        size = _record_size(longest, pieces, encoded, piece)
        if not size:
            continue
        begin, end = load(pieces.begins, piece), load(pieces.ends, piece)
        hashed, at = hash_of(text, begin, end), place + KEY
        prefetch(log.slots, bucket_of(log, hashed))
        for position in range(begin, end, CHUNK):
            copy_chunk(records, at + (position - begin >> 2), text, position)
        first, at = load(encoded.offsets, piece), at + (end - begin + 3 >> 2)
        count, id = load(encoded.offsets, piece + 1) - first, load(encoded.ids, first)
        copy_ids(records, at, encoded.ids, first, count, 0)
        is_one_id = (count == 1) & (id >= 0)
        store(records, place + ENTRY, for_id(id) if is_one_id else for_stored(at, count))
        store(records, place + LENGTH, end - begin)
        store(notes, noted, hashed)
        store(notes, noted + 1, place)
        place, noted = place + size, noted + 2
    for note in range(0, noted, 2):
        hashed = load(notes, note)
        bucket = bucket_of(log, hashed)
        free = _free(log, bucket)
        while not free:
            bucket = _next_bucket(log, bucket)
            free = _free(log, bucket)
        slot = bucket + (lowest_bit(free) >> 2)
        store_release(log.slots, slot, load(notes, note + 1) << 8 | _tag(hashed))
