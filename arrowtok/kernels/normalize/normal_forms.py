"""NFC, NFD, NFKC and NFKD, applied only to the short range around each quick-check hit.

A range runs from one character that nothing before it can affect to the next. It is decomposed
into items, put in order, composed, and written back if it has changed.
"""

from typing import NamedTuple

import numpy as np

from arrowtok.kernels.arrays import Bitmap, Bytes, Int32s, Int64s
from arrowtok.kernels.bitmaps import next_bit
from arrowtok.kernels.encode.stages import Window
from arrowtok.kernels.memory import copy, load, store
from arrowtok.kernels.normalize.alignment import new_counting_output, realign
from arrowtok.kernels.normalize.output import NO_ROOM, copy_rest
from arrowtok.kernels.normalize.quick_check import rewrite_hits
from arrowtok.kernels.runtime.decorators import inline, routine
from arrowtok.kernels.runtime.scratch import Scratch, empty
from arrowtok.kernels.runtime.steps import implements
from arrowtok.kernels.utf8 import character_start, read_character, write_character

# An item is a code point, how many old characters it stands in for, and its combining rank.
COUNT_SHIFT, RANK_SHIFT = 21, 24
CODE = (1 << COUNT_SHIFT) - 1
COUNT = (1 << RANK_SHIFT) - 1 - CODE
RANKS = 64
# In a character's properties, these bits are clear if it starts a range.
DEPENDENT = RANKS - 1


class NormalFormTables(NamedTuple):
    """The decompositions and compositions of one normal form.

    Code points past the end of `part_starts` do not decompose, and those past the end of
    `pair_starts` do not compose.
    """

    properties: Bytes
    part_starts: Int32s  # code point c decomposes to parts[part_starts[c] : part_starts[c + 1]]
    parts: Int32s  # items
    pair_starts: Int32s  # indexes the `seconds` that c composes with, and their `composites`
    seconds: Int32s
    composites: Int32s


@routine
def _decompose(
    form: NormalFormTables, text: Bytes, begin: int, last: int, items: Int32s
) -> tuple[int, int]:
    """Decomposes the range at `begin`. Returns (the count of items or NO_ROOM, the range's end).

    It leaves room in `items` to sort them.
    """
    count, end = 0, begin
    while end < last:
        code, length = read_character(text, end)
        if end > begin and not load(form.properties, code) & DEPENDENT:
            break
        if 2 * (count + RANKS) > len(items):  # no decomposition is near RANKS / 2 long
            return NO_ROOM, end
        end += length
        if code + 1 < len(form.part_starts):
            for part in range(load(form.part_starts, code), load(form.part_starts, code + 1)):
                store(items, count, load(form.parts, part))
                count += 1
        else:
            store(items, count, code | 1 << COUNT_SHIFT)
            count += 1
    return count, end


@routine
def _sort(items: Int32s, begin: int, end: int, spare: int) -> None:
    """Sorts items by rank with a stable, linear counting sort that works in items[spare:]."""
    for rank in range(RANKS):
        store(items, spare + rank, 0)
    for index in range(begin, end):
        slot = spare + (load(items, index) >> RANK_SHIFT)
        store(items, slot, load(items, slot) + 1)
    place = 0
    for slot in range(spare, spare + RANKS):
        count = load(items, slot)
        store(items, slot, place)
        place += count
    for index in range(begin, end):
        slot = spare + (load(items, index) >> RANK_SHIFT)
        store(items, spare + RANKS + load(items, slot), load(items, index))
        store(items, slot, load(items, slot) + 1)
    copy(items, begin, items, spare + RANKS, end - begin)


@routine
def _reorder(items: Int32s, count: int) -> None:
    """Puts each run of combining marks in canonical order."""
    begin, in_order = 0, True
    for index in range(1, count + 1):
        rank = load(items, index) >> RANK_SHIFT if index < count else 0
        if rank:
            in_order &= rank >= load(items, index - 1) >> RANK_SHIFT
        else:
            if not in_order:
                _sort(items, begin, index, count)
            begin, in_order = index, True


@inline
def _find_composite(form: NormalFormTables, first: int, second: int) -> int:
    """Returns the character that two characters compose to, or 0."""
    if first + 1 < len(form.pair_starts):
        for pair in range(load(form.pair_starts, first), load(form.pair_starts, first + 1)):
            if load(form.seconds, pair) == second:
                return load(form.composites, pair)
    return 0


@routine
def _compose(form: NormalFormTables, items: Int32s, count: int) -> int:
    """Composes the items in place, and returns how many are left."""
    kept, starter = 0, -1
    for index in range(count):
        item = load(items, index)
        rank = item >> RANK_SHIFT
        if starter >= 0 and (starter == kept - 1 or load(items, kept - 1) >> RANK_SHIFT < rank):
            base = load(items, starter)
            composite = _find_composite(form, base & CODE, item & CODE)
            if composite:
                store(items, starter, composite + (base & COUNT) + (item & COUNT))
                continue
        if not rank:
            starter = kept
        store(items, kept, item)
        kept += 1
    return kept


@routine
def _write(items: Int32s, count: int, out: Bytes, position: int, counts: Int32s) -> int:
    for index in range(count):
        if len(counts):
            store(counts, position, (load(items, index) & COUNT) >> COUNT_SHIFT)
        position = write_character(out, position, load(items, index) & CODE)
    return position


@inline
def _same_bytes(out: Bytes, at: int, text: Bytes, begin: int, end: int) -> bool:
    while begin < end and load(out, at) == load(text, begin):
        at, begin = at + 1, begin + 1
    return begin == end


@routine
def _normalize(
    text: Bytes,
    bounds: Int64s,
    out: Bytes,
    new_bounds: Int64s,
    counts: Int32s,
    form: NormalFormTables,
    hits: Bitmap,
    items: Int32s,
) -> int:
    copied, shift, hit = 0, 0, next_bit(hits, 0)
    for segment in range(len(bounds) - 1):
        first, last = load(bounds, segment), load(bounds, segment + 1)
        while hit < last:
            begin = hit
            while (
                begin > first and load(form.properties, read_character(text, begin)[0]) & DEPENDENT
            ):
                begin = character_start(text, begin - 1)
            count, end = _decompose(form, text, begin, last, items)
            at = begin + shift
            if count == NO_ROOM or at + 4 * count > len(out):
                return NO_ROOM
            _reorder(items, count)
            growth = _write(items, _compose(form, items, count), out, at, counts) - end - shift
            if growth or not _same_bytes(out, at, text, begin, end):
                copy(out, copied + shift, text, copied, begin - copied)
                copied, shift = end, shift + growth
            hit = next_bit(hits, end)
        store(new_bounds, segment + 1, last + shift)
    return copy_rest(text, copied, out, shift)


@implements(rewrite_hits)
def normalize(form: NormalFormTables, scratch: Scratch, window: Window, hits: Bitmap) -> Window:
    """Converts the text around each hit to a normal form."""
    out, bounds, counts = new_counting_output(scratch, window)
    items = empty(scratch, len(out), np.int32)
    size = _normalize(window.text, window.bounds, out, bounds, counts, form, hits, items)
    return realign(scratch, window, size, out, bounds, counts)
