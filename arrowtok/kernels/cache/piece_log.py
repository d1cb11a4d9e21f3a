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
from arrowtok.kernels.cache.entries import MAX_IDS, UNKNOWN, id_entry, stored_entry
from arrowtok.kernels.memory import (
    CHUNK,
    between,
    block_in,
    choose,
    clear_lowest_bit,
    copy_chunk,
    differences,
    fetch_add,
    fold,
    load,
    load_acquire,
    load_inverted,
    lowest_bit,
    prefetch,
    shift_right,
    store,
    store_release,
)
from arrowtok.kernels.models.pieces import OVERHANG, Encoded, Pieces, copy_ids
from arrowtok.kernels.runtime.decorators import inline
from arrowtok.kernels.runtime.scratch import Scratch, empty
from arrowtok.kernels.runtime.steps import implements, interface

BUCKET = 16
ENTRY, LENGTH, KEY = range(3)  # the parts of a record
MIN_RECORD_SIZE = 6  # with a slot for every LOG_PER_SLOT int32s of log, a third of them stay free
LOG_PER_SLOT = 4
MARGIN = 32  # unused at both ends of the log. The record at 0 matches nothing.

_TAGS = 0x1111111111111111  # among the bytes of a bucket
# No inverted text is one of these, so no factor is zero.
_SALTS = 0x2545F4914F6CDD00, 0x5851F42D4C957F00, 0x1E3779B97F4A7C00, 0x3F58476D1CE4E500


class Log(NamedTuple):
    records: Table
    slots: UInt32s
    room: Int64s  # [how much of `records` is left], negative once something has not fitted


@inline
def hash_piece(text: Text, begin: int, end: int) -> int:
    hashed = 0
    while True:
        count = min(end - begin, CHUNK)
        first, second, third, fourth = load_inverted(text, begin, count)
        hashed = fold(first ^ _SALTS[0], second ^ _SALTS[1] ^ hashed)
        hashed ^= fold(third ^ _SALTS[2], fourth ^ _SALTS[3])
        begin += CHUNK
        if begin >= end:
            return hashed


@inline
def find_bucket(log: Log, hashed: int) -> int:
    return shift_right(hashed, 32) * len(log.slots) >> 32 & -BUCKET


@inline
def _tag(hashed: int) -> int:
    return max(hashed >> 24 & 0xFF, 1)


@inline
def match_tags(log: Log, bucket: int, hashed: int) -> int:
    """Returns a mask with bit 4 * i set if slot i of the bucket has this hash's tag."""
    return between(block_in(log.slots, bucket), _tag(hashed), _tag(hashed)) & _TAGS


@inline
def _free_slots(log: Log, bucket: int) -> int:
    return between(block_in(log.slots, bucket), 0, 0) & _TAGS


@inline
def record_at(log: Log, bucket: int, mask: int) -> int:
    """Returns the record of the mask's first slot, or of the bucket's first if the mask is 0."""
    return load_acquire(log.slots, bucket + (lowest_bit(mask) >> 2 & BUCKET - 1)) >> 8


@inline
def bytes_equal(text: Text, begin: int, length: int, other: Table, at: int, unit: int) -> bool:
    """Compares `length` bytes of text with other[at:], whose items are `unit` bytes wide."""
    while length > CHUNK and not differences(text, begin, other, at):
        begin, at, length = begin + CHUNK, at + CHUNK // unit, length - CHUNK
    return not differences(text, begin, other, at) & low_bits(length)


@inline
def record_matches(log: Log, place: int, text: Text, begin: int, length: int) -> bool:
    is_as_long = load(log.records, place + LENGTH) == length
    return is_as_long & bytes_equal(
        text, begin, choose(is_as_long, length, 1), log.records, place + KEY, 4
    )


@inline
def _next_bucket(log: Log, bucket: int) -> int:
    return bucket + BUCKET if bucket + BUCKET < len(log.slots) else 0


@inline
def search(log: Log, hashed: int, text: Text, begin: int, length: int) -> int:
    """Returns the piece's entry in the log, or UNKNOWN."""
    bucket = find_bucket(log, hashed)
    while True:
        candidates = match_tags(log, bucket, hashed)
        while candidates:
            place = record_at(log, bucket, candidates)
            if record_matches(log, place, text, begin, length):
                return load(log.records, place + ENTRY)
            candidates = clear_lowest_bit(candidates)
        if _free_slots(log, bucket):
            return UNKNOWN
        bucket = _next_bucket(log, bucket)


@interface
def insert(step: int, scratch: Scratch, pieces: Pieces, encoded: Encoded) -> None:
    """Interface: adds pieces and their ids to the cache."""
    raise NotImplementedError


@inline
def _record_size(max_bytes: int, pieces: Pieces, encoded: Encoded, piece: int) -> int:
    """Returns the int32s that a piece's record takes, or 0 if the piece is too long to cache."""
    length = load(pieces.ends, piece) - load(pieces.begins, piece)
    count = load(encoded.offsets, piece + 1) - load(encoded.offsets, piece)
    size = max(KEY + (length + 3 >> 2) + count, MIN_RECORD_SIZE)
    return size * ((length <= max_bytes) & (count <= MAX_IDS))


@implements(insert)
def append(log: Log, max_bytes: int, scratch: Scratch, pieces: Pieces, encoded: Encoded) -> None:
    """Stores the pieces of up to `max_bytes` bytes: all of them, or none if the log is full."""
    text, records, needed = pieces.text, log.records, OVERHANG
    for piece in range(len(pieces.begins)):
        needed += _record_size(max_bytes, pieces, encoded, piece)
    pending = empty(scratch, 2 * len(pieces.begins), np.int64)
    room = fetch_add(log.room, 0, -needed)
    if room < needed:
        return
    place, pending_size = len(records) - MARGIN - room, 0
    for piece in range(len(pieces.begins)):
        size = _record_size(max_bytes, pieces, encoded, piece)
        if not size:
            continue
        begin, end = load(pieces.begins, piece), load(pieces.ends, piece)
        hashed, at = hash_piece(text, begin, end), place + KEY
        prefetch(log.slots, find_bucket(log, hashed))
        for position in range(begin, end, CHUNK):
            copy_chunk(records, at + (position - begin >> 2), text, position)
        first, at = load(encoded.offsets, piece), at + (end - begin + 3 >> 2)
        count, id = load(encoded.offsets, piece + 1) - first, load(encoded.ids, first)
        copy_ids(records, at, encoded.ids, first, count, 0)
        is_one_id = (count == 1) & (id >= 0)
        store(records, place + ENTRY, id_entry(id) if is_one_id else stored_entry(at, count))
        store(records, place + LENGTH, end - begin)
        store(pending, pending_size, hashed)
        store(pending, pending_size + 1, place)
        place, pending_size = place + size, pending_size + 2
    for item in range(0, pending_size, 2):
        hashed = load(pending, item)
        bucket = find_bucket(log, hashed)
        free = _free_slots(log, bucket)
        while not free:
            bucket = _next_bucket(log, bucket)
            free = _free_slots(log, bucket)
        slot = bucket + (lowest_bit(free) >> 2)
        store_release(log.slots, slot, load(pending, item + 1) << 8 | _tag(hashed))
