"""BPE's merge loop for short pieces: many at once, one merge each in turn.

A piece on its own is a chain of dependent cache misses and mispredicted branches. So pieces are
laid side by side in lanes, and each round runs three branch-free loops over the lanes: choose the
best pair, join it, rank the two new pairs. Each loop prefetches what the next one reads.

A lane is a linked list of symbols with NOTHING at both ends. keys[i] is the rank of the pair that
starts at i, then i's offset in the lane: the least key is the best merge, leftmost on a tie.

Merging is done in place: a symbol that its left neighbour absorbs becomes GONE.
"""

from typing import NamedTuple

import numpy as np

from arrowtok.kernels.arrays import Int32s, Int64s
from arrowtok.kernels.bpe.pair_table import (
    NO_VALUE,
    NOTHING,
    PairTable,
    pair_key,
    place_of,
    value_at,
)
from arrowtok.kernels.memory import (
    copy,
    copy_8,
    fill_32,
    least_of_32,
    load,
    prefetch,
    store,
)
from arrowtok.kernels.models.pieces import OVERHANG, Encoded, Pieces, encode
from arrowtok.kernels.runtime.jit import inline, routine
from arrowtok.kernels.runtime.scratch import Scratch, empty
from arrowtok.kernels.runtime.steps import implements, interface

GONE = -1
OFFSET_BITS = 8
LONGEST = (1 << OFFSET_BITS) - 2  # symbols in a lane
LANES = 48
STEP = 32  # lanes are a multiple of this long
CELLS = (LANES + 1) * STEP + (1 << OFFSET_BITS)
_OFFSET_MASK = (1 << OFFSET_BITS) - 1
_COUNTING = np.arange(8, dtype=np.int32)
_NO_PAIR = NO_VALUE << OFFSET_BITS

# `cells` holds four arrays of CELLS int32s.
_KEY, _SYMBOL, _NEXT, _PREVIOUS = (CELLS * number for number in range(4))
# `lanes` holds these, LANES int64s each: where the lane's cells are, and notes between the loops.
_BASE, _END, _BEST, _LEFT_KEY, _LEFT_PLACE, _RIGHT_KEY, _RIGHT_PLACE = (LANES * n for n in range(7))


class Merges(NamedTuple):
    ranks: PairTable
    products: Int32s  # by rank; empty if each rank is its product


@inline
def product_of(merges: Merges, rank: int) -> int:
    return load(merges.products, rank) if len(merges.products) else rank


@inline
def _rank_neighbours(merges: Merges, symbols: Int32s, size: int, keys: Int32s) -> None:
    """The key of each symbol with the next, as if all the pieces were one lane."""
    for index in range(size - 1):
        key = pair_key(load(symbols, index), load(symbols, index + 1))
        store(keys, index, place_of(merges.ranks, key))
    for index in range(size - 1):
        key = pair_key(load(symbols, index), load(symbols, index + 1))
        store(keys, index, (value_at(merges.ranks, key, load(keys, index)) << OFFSET_BITS) + index)


@inline
def _lay_out(symbols: Int32s, keys: Int32s, begin: int, end: int, cells: Int32s, base: int) -> int:
    """Puts symbols[begin:end] in the lane at `base`. Returns the base of the next lane."""
    size = end - begin
    for done in range(0, size, 8):
        cell = base + 1 + done
        copy_8(cells, _KEY + cell, keys, begin + done, 1 - begin)
        copy_8(cells, _SYMBOL + cell, symbols, begin + done, 0)
        copy_8(cells, _NEXT + cell, _COUNTING, 0, cell + 1)
        copy_8(cells, _PREVIOUS + cell, _COUNTING, 0, cell - 1)
    store(cells, _KEY + base, _NO_PAIR)
    fill_32(cells, _KEY + base + size, _NO_PAIR)
    store(cells, _KEY + base + size + STEP, _NO_PAIR)
    store(cells, _SYMBOL + base, NOTHING)
    store(cells, _SYMBOL + base + size + 1, NOTHING)
    return base + (size + 1 + STEP & -STEP)


@inline
def _choose_pairs(merges: Merges, cells: Int32s, lanes: Int64s, count: int) -> int:
    """Notes each lane's best pair, and drops the lanes that have none. Returns how many remain."""
    kept = 0
    for lane in range(count):
        base, end = load(lanes, _BASE + lane), load(lanes, _END + lane)
        best, cell = least_of_32(cells, _KEY + base), base + STEP
        while cell < end:
            best, cell = min(best, least_of_32(cells, _KEY + cell)), cell + STEP
        if len(merges.products):
            prefetch(merges.products, best >> OFFSET_BITS)
        store(lanes, _BASE + kept, base)
        store(lanes, _END + kept, end)
        store(lanes, _BEST + kept, best)
        kept += best < _NO_PAIR
    return kept


@inline
def _join_pairs(merges: Merges, cells: Int32s, lanes: Int64s, count: int) -> None:
    for lane in range(count):
        best = load(lanes, _BEST + lane)
        cell = load(lanes, _BASE + lane) + (best & _OFFSET_MASK)
        product = product_of(merges, best >> OFFSET_BITS)
        absorbed = load(cells, _NEXT + cell)
        left, right = load(cells, _PREVIOUS + cell), load(cells, _NEXT + absorbed)
        left_key = pair_key(load(cells, _SYMBOL + left), product)
        right_key = pair_key(product, load(cells, _SYMBOL + right))
        left_place, right_place = (
            place_of(merges.ranks, left_key),
            place_of(merges.ranks, right_key),
        )
        prefetch(merges.ranks.slots, left_place)
        prefetch(merges.ranks.slots, right_place)
        store(cells, _SYMBOL + cell, product)
        store(cells, _SYMBOL + absorbed, GONE)
        store(cells, _KEY + absorbed, _NO_PAIR)
        store(cells, _NEXT + cell, right)
        store(cells, _PREVIOUS + right, cell)
        store(lanes, _LEFT_KEY + lane, left_key)
        store(lanes, _LEFT_PLACE + lane, left_place)
        store(lanes, _RIGHT_KEY + lane, right_key)
        store(lanes, _RIGHT_PLACE + lane, right_place)


@inline
def _rank_pairs(merges: Merges, cells: Int32s, lanes: Int64s, count: int) -> None:
    for lane in range(count):
        base, offset = load(lanes, _BASE + lane), load(lanes, _BEST + lane) & _OFFSET_MASK
        left = load(cells, _PREVIOUS + base + offset)
        rank = value_at(
            merges.ranks, load(lanes, _LEFT_KEY + lane), load(lanes, _LEFT_PLACE + lane)
        )
        store(cells, _KEY + left, rank << OFFSET_BITS | left - base)
        rank = value_at(
            merges.ranks, load(lanes, _RIGHT_KEY + lane), load(lanes, _RIGHT_PLACE + lane)
        )
        store(cells, _KEY + base + offset, rank << OFFSET_BITS | offset)


@routine
def _merge_short(
    merges: Merges, spelled: Encoded, keys: Int32s, cells: Int32s, lanes: Int64s
) -> int:
    """Merges each piece of at most LONGEST symbols. Returns the length of the longest piece."""
    symbols, offsets, _ = spelled
    piece = longest = 0
    while piece < len(offsets) - 1:
        first, base, count = piece, 0, 0
        while piece < len(offsets) - 1 and base < LANES * STEP:
            begin, end = load(offsets, piece), load(offsets, piece + 1)
            piece, longest = piece + 1, max(longest, end - begin)
            if end - begin <= LONGEST:
                store(lanes, _BASE + count, base)
                base = _lay_out(symbols, keys, begin, end, cells, base)
                store(lanes, _END + count, base)
                count += 1
        while count:
            count = _choose_pairs(merges, cells, lanes, count)
            _join_pairs(merges, cells, lanes, count)
            _rank_pairs(merges, cells, lanes, count)
        base = 0
        for done in range(first, piece):
            begin, size = load(offsets, done), load(offsets, done + 1) - load(offsets, done)
            if size <= LONGEST:
                copy(symbols, begin, cells, _SYMBOL + base + 1, size)
                base += size + 1 + STEP & -STEP
    return longest


@interface
def merge_one(step: int, scratch: Scratch, symbols: Int32s) -> None:
    raise NotImplementedError


@implements(encode)
def merged(
    speller: int, merges: Merges, long_merger: int, scratch: Scratch, pieces: Pieces, traced: bool
) -> Encoded:
    spelled = encode(speller, scratch, pieces, traced)
    symbols, offsets, spans = spelled
    cells, lanes = empty(scratch, 4 * CELLS, np.int32), empty(scratch, 7 * LANES, np.int64)
    size, kept = load(offsets, len(pieces.begins)), 0
    keys = empty(scratch, size + OVERHANG, np.int32)
    _rank_neighbours(merges, symbols, size, keys)
    if _merge_short(merges, spelled, keys, cells, lanes) > LONGEST:
        for piece in range(len(pieces.begins)):
            begin, end = load(offsets, piece), load(offsets, piece + 1)
            if end - begin > LONGEST:
                merge_one(long_merger, scratch, symbols[begin:end])
    for index in range(size if traced else 0):
        if load(symbols, index) != GONE:
            store(spans, 2 * kept, load(spans, 2 * index))
            kept += 1
        store(spans, 2 * kept - 1, load(spans, 2 * index + 1))
    ranks, kept = keys, 0
    for index in range(size):
        symbol = load(symbols, index)
        store(ranks, index, kept)
        store(symbols, kept, symbol)
        kept += symbol != GONE
    store(ranks, size, kept)
    for piece in range(len(offsets)):
        store(offsets, piece, load(ranks, load(offsets, piece)))
    return spelled
