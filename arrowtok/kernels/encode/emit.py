"""Turns cache entries into rows of ids."""

from arrowtok.kernels.arrays import Int32s, Int64s
from arrowtok.kernels.bitmaps import low_bits
from arrowtok.kernels.cache.entries import Lookup, id_entry, locate_ids, look_up
from arrowtok.kernels.memory import BLOCK, below, clear_lowest_bit, copy, load, lowest_bit, store
from arrowtok.kernels.models.pieces import (
    OVERHANG,
    Encoded,
    Layout,
    Pieces,
    allocate_encoded,
    copy_ids,
    encode,
)
from arrowtok.kernels.runtime.decorators import inline, routine
from arrowtok.kernels.runtime.scratch import Scratch, read_only
from arrowtok.kernels.runtime.steps import implements

NO_ROOM = -1


@routine
def count_piece_ids(found: Lookup, first: int, last: int) -> int:
    count = last - first
    for block in range(first, last, BLOCK):
        others = below(found.entries, block, 0) & low_bits(last - block)
        while others:
            count += locate_ids(found, load(found.entries, block + lowest_bit(others)))[2] - 1
            others = clear_lowest_bit(others)
    return count


@inline
def write_pieces(found: Lookup, first: int, last: int, ids: Int32s, at: int) -> int:
    """Writes the ids of pieces first..last - 1 at ids[at:]. Returns the new `at`, or NO_ROOM.

    It visits only the entries that are not one id, and copies the runs between them whole.
    """
    done, spare = first, len(ids) - OVERHANG - at - (last - first)
    if spare < 0:
        return NO_ROOM
    for block in range(first, last, BLOCK):
        others = below(found.entries, block, 0) & low_bits(last - block)
        while others:
            piece = block + lowest_bit(others)
            source, place, count = locate_ids(found, load(found.entries, piece))
            spare -= count - 1
            if spare < 0:
                return NO_ROOM
            copy_ids(ids, at, found.entries, done, piece - done, -id_entry(0))
            at, done = at + piece - done, piece + 1
            copy_ids(ids, at, source, place, count, 0)
            at, others = at + count, clear_lowest_bit(others)
    copy_ids(ids, at, found.entries, done, last - done, -id_entry(0))
    return at + last - done


@routine
def count_ids(found: Lookup, layout: Layout, extra: int, counts: Int64s) -> int:
    """Stores the number of ids in each row, `extra` included. Returns their sum."""
    total = 0
    for row in range(len(counts)):
        count = extra
        for segment in range(load(layout.rows, row), load(layout.rows, row + 1)):
            first, last = load(layout.firsts, segment), load(layout.firsts, segment + 1)
            count += 1 if load(layout.tokens, segment) >= 0 else count_piece_ids(found, first, last)
        store(counts, row, count)
        total += count
    return total


@routine
def write_ids(
    found: Lookup, layout: Layout, before: Int32s, after: Int32s, ids: Int32s, counts: Int64s
) -> int:
    """Writes each row's ids between `before` and `after`. Returns how many, or NO_ROOM."""
    at = 0
    for row in range(len(counts)):
        start = at
        if at + len(before) > len(ids):
            return NO_ROOM
        copy(ids, at, before, 0, len(before))
        at += len(before)
        for segment in range(load(layout.rows, row), load(layout.rows, row + 1)):
            if load(layout.tokens, segment) >= 0 and at < len(ids):
                store(ids, at, load(layout.tokens, segment))
                at += 1
            else:
                first, last = load(layout.firsts, segment), load(layout.firsts, segment + 1)
                at = write_pieces(found, first, last, ids, at)
                if at == NO_ROOM:
                    return NO_ROOM
        if at + len(after) > len(ids):
            return NO_ROOM
        copy(ids, at, after, 0, len(after))
        at += len(after)
        store(counts, row, at - start)
    return at


@implements(encode)
def encode_from_cache(finder: int, scratch: Scratch, pieces: Pieces, with_offsets: bool) -> Encoded:
    """Encodes pieces through a cache lookup, so that a cache can stand in for a model.

    It gives no spans.
    """
    found, count = look_up(finder, scratch, pieces), len(pieces.begins)
    encoded = allocate_encoded(scratch, count, count_piece_ids(found, 0, count), False)
    at = 0
    for piece in range(count):
        entry = load(found.entries, piece)
        source, place, size = read_only(found.entries), piece, 1
        if entry < 0:
            source, place, size = locate_ids(found, entry)
        copy_ids(encoded.ids, at, source, place, size, -id_entry(0) * (entry > 0))
        at += size
        store(encoded.offsets, piece + 1, at)
    return encoded
