"""From cache entries to rows of ids."""

from typing import NamedTuple

from arrowtok.kernels.arrays import Int32s, Int64s
from arrowtok.kernels.bitmaps import low_bits
from arrowtok.kernels.entries import for_id, is_miss, miss_of, stored_at
from arrowtok.kernels.jit import inline, kernel
from arrowtok.kernels.memory import BLOCK, below, copy, load, lowest_bit, without_lowest_bit
from arrowtok.kernels.pieces import Encoded, copy_ids


class Found(NamedTuple):
    """A cache entry for each piece, and the ids that the entries point to."""

    entries: Int32s  # with a BLOCK to spare
    arena: Int32s
    fresh: Encoded


class Layout(NamedTuple):
    """How pieces make up rows."""

    firsts: Int64s  # segment i has pieces firsts[i] .. firsts[i + 1] - 1
    tokens: Int32s  # where not negative, the segment is this id and its pieces do not count
    rows: Int64s  # row r has segments rows[r] .. rows[r + 1] - 1


@inline
def _missed_at(found: Found, entry: int) -> tuple[int, int]:
    place = load(found.fresh.offsets, miss_of(entry))
    return place, load(found.fresh.offsets, miss_of(entry) + 1) - place


@inline
def _count_pieces(found: Found, first: int, last: int) -> int:
    count = last - first
    for block in range(first, last, BLOCK):
        others = below(found.entries, block, 0) & low_bits(last - block)
        while others:
            entry = load(found.entries, block + lowest_bit(others))
            count += (_missed_at(found, entry) if is_miss(entry) else stored_at(entry))[1] - 1
            others = without_lowest_bit(others)
    return count


@inline
def _write_pieces(found: Found, first: int, last: int, ids: Int32s, at: int) -> int:
    """Visits only the entries that are not one id, and copies the runs between them whole."""
    done = first
    for block in range(first, last, BLOCK):
        others = below(found.entries, block, 0) & low_bits(last - block)
        while others:
            piece = block + lowest_bit(others)
            copy_ids(ids, at, found.entries, done, piece - done, -for_id(0))
            at, done, entry = at + piece - done, piece + 1, load(found.entries, piece)
            if is_miss(entry):
                place, count = _missed_at(found, entry)
                copy_ids(ids, at, found.fresh.ids, place, count, 0)
            else:
                place, count = stored_at(entry)
                copy_ids(ids, at, found.arena, place, count, 0)
            at, others = at + count, without_lowest_bit(others)
    copy_ids(ids, at, found.entries, done, last - done, -for_id(0))
    return at + last - done


@kernel
def count_ids(found: Found, layout: Layout, extra: int, counts: Int64s) -> int:
    """The ids in each row, `extra` included. Returns their sum."""
    total = 0
    for row in range(len(counts)):
        count = extra
        for segment in range(layout.rows[row], layout.rows[row + 1]):
            if layout.tokens[segment] >= 0:
                count += 1
            else:
                count += _count_pieces(found, layout.firsts[segment], layout.firsts[segment + 1])
        counts[row] = count
        total += count
    return total


@kernel
def write_ids(found: Found, layout: Layout, before: Int32s, after: Int32s, ids: Int32s) -> None:
    at = 0
    for row in range(len(layout.rows) - 1):
        copy(ids, at, before, 0, len(before))
        at += len(before)
        for segment in range(layout.rows[row], layout.rows[row + 1]):
            if layout.tokens[segment] >= 0:
                ids[at] = layout.tokens[segment]
                at += 1
            else:
                first, last = layout.firsts[segment], layout.firsts[segment + 1]
                at = _write_pieces(found, first, last, ids, at)
        copy(ids, at, after, 0, len(after))
        at += len(after)
