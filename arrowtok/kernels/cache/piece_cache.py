"""Finds the ids of pieces: in a worker's own table, then in the shared log, then from the model.

The table is small and dense, so that it stays near the core. A piece takes its slot there whenever
the log has had to answer for it.

Each loop does one thing for a group of pieces, without a branch, and prefetches what the next one
reads. A loop of prefetches alone would issue them faster than the processor can take them.
"""

import numpy as np

from arrowtok.kernels.arrays import Int32s, Int64s
from arrowtok.kernels.cache.entries import UNKNOWN, Lookup, look_up, miss_entry
from arrowtok.kernels.cache.piece_log import (
    ENTRY,
    Log,
    bytes_equal,
    find_bucket,
    hash_piece,
    insert,
    match_tags,
    record_at,
    record_matches,
    search,
)
from arrowtok.kernels.cache.short_keys import GROUP, LANES, READ, ROWS, make_keys, probe
from arrowtok.kernels.memory import BLOCK, choose, load, prefetch, shift_right, store
from arrowtok.kernels.models.pieces import Pieces, allocate_encoded, encode
from arrowtok.kernels.runtime.decorators import inline
from arrowtok.kernels.runtime.scratch import Scratch, empty
from arrowtok.kernels.runtime.steps import implements
from arrowtok.kernels.split.positions import append_set_bits

_MAX_SEEN = 1 << 20


@inline
def try_table(
    table: Int32s,
    pieces: Pieces,
    first: int,
    count: int,
    keys: Int32s,
    entries: Int32s,
    pending: Int32s,
) -> int:
    """Looks up `count` pieces from `first` on in the worker's table.

    Fills `pending` with the pieces that are not there, counted from `first`, and returns how many.
    """
    whole, unknown = count & -LANES, 0
    while whole and load(pieces.begins, first + whole - 1) + READ > len(pieces.text):
        whole -= LANES
    for at in range(0, whole, LANES):
        make_keys(pieces.text, pieces.begins, pieces.ends, first + at, table, keys, at)
        for lane in range(LANES):  # a little behind, so that it need not wait for the hash
            prefetch(table, load(keys, 3 * GROUP + max(at - 2 * LANES, 0) + lane))
    for at in range(0, whole, LANES):
        unknown = append_set_bits(pending, unknown, probe(table, keys, at, entries, first + at), at)
    for at in range(whole, count):
        store(keys, 3 * GROUP + at, 0)
        store(pending, unknown + at - whole, at)
    return unknown + count - whole


@inline
def fill_slot(table: Int32s, keys: Int32s, at: int, entry: int, is_wanted: bool) -> None:
    """Stores the entry of the piece at column `at` of `keys` in the table, if it is short."""
    slot = choose(is_wanted, load(keys, 3 * GROUP + at), 0)
    for row in range(3):
        store(table, slot + row, load(keys, row * GROUP + at))
    store(table, slot + 3, choose(slot, entry, UNKNOWN))


@inline
def _try_log(
    log: Log,
    table: Int32s,
    pieces: Pieces,
    first: int,
    keys: Int32s,
    entries: Int32s,
    pending: Int32s,
    count: int,
    hashes: Int64s,
    places: Int32s,
) -> int:
    """Tries the likeliest record of the shared log for each piece of pending[:count].

    Leaves in `pending` and `hashes` the pieces that did not match, and returns how many.
    """
    text, kept = pieces.text, 0
    for index in range(count):
        piece = first + load(pending, index)
        hashed = hash_piece(text, load(pieces.begins, piece), load(pieces.ends, piece))
        store(hashes, index, hashed)
        prefetch(log.slots, find_bucket(log, hashed))
    for index in range(count):
        bucket = find_bucket(log, load(hashes, index))
        candidates = match_tags(log, bucket, load(hashes, index))
        place = choose(candidates, record_at(log, bucket, candidates), 0)
        store(places, index, place)
        prefetch(log.records, place)
        prefetch(log.records, place + 9)
    for index in range(count):
        at, place = load(pending, index), load(places, index)
        piece = first + at
        begin = load(pieces.begins, piece)
        length = load(pieces.ends, piece) - begin
        is_hit = record_matches(log, place, text, begin, length)
        entry = load(log.records, place + ENTRY)
        store(entries, piece, entry)
        store(pending, kept, piece)
        store(hashes, kept, load(hashes, index))
        kept += not is_hit
        fill_slot(table, keys, at, entry, is_hit)
    return kept


@inline
def _add_miss(misses: Pieces, missed: int, seen: Int32s, at: int, begin: int, end: int) -> int:
    """Returns the index of an earlier miss with the same bytes, or else adds miss `missed`.

    `seen` is a hash table of earlier misses, and may start with any content.
    """
    earlier = load(seen, at)
    if 0 <= earlier < missed:
        start = load(misses.begins, earlier)
        if load(misses.ends, earlier) - start == end - begin and bytes_equal(
            misses.text, begin, end - begin, misses.text, start, 1
        ):
            return earlier
    store(seen, at, missed)
    store(misses.begins, missed, begin)
    store(misses.ends, missed, end)
    return missed


@implements(look_up)
def look_up_cached(
    table: Int32s, log: Log, model: int, inserter: int, scratch: Scratch, pieces: Pieces
) -> Lookup:
    """Looks pieces up in the table and the log, then encodes the misses and caches them."""
    count, text, missed = len(pieces.begins), pieces.text, 0
    entries = empty(scratch, count + BLOCK, np.int32)
    misses = Pieces(text, empty(scratch, count, np.int32), empty(scratch, count, np.int32))
    seen = empty(scratch, min(count, _MAX_SEEN), np.int32)
    pending, places = empty(scratch, GROUP + LANES, np.int32), empty(scratch, GROUP, np.int32)
    keys, hashes = empty(scratch, ROWS * GROUP, np.int32), empty(scratch, GROUP, np.int64)
    for first in range(0, count, GROUP):
        unknown = try_table(table, pieces, first, min(count - first, GROUP), keys, entries, pending)
        for index in range(
            _try_log(log, table, pieces, first, keys, entries, pending, unknown, hashes, places)
        ):
            piece, hashed = load(pending, index), load(hashes, index)
            begin, end = load(pieces.begins, piece), load(pieces.ends, piece)
            entry = search(log, hashed, text, begin, end - begin)
            if entry == UNKNOWN:
                at = shift_right(hashed, 32) * len(seen) >> 32
                number = _add_miss(misses, missed, seen, at, begin, end)
                entry, missed = miss_entry(number), max(missed, number + 1)
            store(entries, piece, entry)
    if not missed:
        return Lookup(entries, log.records, allocate_encoded(scratch, 0, 0, False))
    misses = Pieces(text, misses.begins[:missed], misses.ends[:missed])
    encoded = encode(model, scratch, misses, False)
    insert(inserter, scratch, misses, encoded)
    return Lookup(entries, log.records, encoded)
