"""BPE's merge loop for short pieces: many at once, one merge each in turn.

A piece on its own is a chain of dependent cache misses and mispredicted branches. So pieces are
laid side by side in lanes, and each round runs three branch-free loops over the lanes: choose the
best pair, join it, rank the two new pairs. Each loop prefetches what the next one reads.

A lane is a linked list of symbols with NO_SYMBOL at both ends. keys[i] is the rank of the pair that
starts at i, then i's offset in the lane: the least key is the best merge, leftmost on a tie.

Merging is done in place: a symbol that its left neighbour absorbs becomes DELETED.
"""

from typing import NamedTuple

import numpy as np

from arrowtok.kernels.arrays import Int32s, Int64s
from arrowtok.kernels.bpe.pair_table import (
    NO_SYMBOL,
    NO_VALUE,
    PairTable,
    find_slot,
    pair_key,
    read_slot,
)
from arrowtok.kernels.memory import copy, copy_8, fill_32, load, min_of_32, prefetch, store
from arrowtok.kernels.models.pieces import OVERHANG, Encoded, Pieces, encode
from arrowtok.kernels.runtime.decorators import inline, routine
from arrowtok.kernels.runtime.scratch import Scratch, empty
from arrowtok.kernels.runtime.steps import implements, interface

DELETED = -1
OFFSET_BITS = 8
MAX_LANE_SYMBOLS = (1 << OFFSET_BITS) - 2  # symbols in a lane
LANES = 48
STEP = 32  # lanes are a multiple of this long
CELLS = (LANES + 1) * STEP + (1 << OFFSET_BITS)
_OFFSET_MASK = (1 << OFFSET_BITS) - 1
_COUNTING = np.arange(8, dtype=np.int32)
_NO_PAIR = NO_VALUE << OFFSET_BITS

# `cells` holds four arrays of CELLS int32s.
_KEY, _SYMBOL, _NEXT, _PREVIOUS = (CELLS * number for number in range(4))
# `lanes` holds these, LANES int64s each: where the lane's cells are, and each loop's results.
_BASE, _END, _BEST, _LEFT_KEY, _LEFT_SLOT, _RIGHT_KEY, _RIGHT_SLOT = (LANES * n for n in range(7))


class Merges(NamedTuple):
    ranks: PairTable
    merged_ids: Int32s  # by rank; empty if each rank is itself the merged id


@inline
def get_merged_id(merges: Merges, rank: int) -> int:
    return load(merges.merged_ids, rank) if len(merges.merged_ids) else rank


@inline
def _rank_neighbours(merges: Merges, symbols: Int32s, size: int, keys: Int32s) -> None:
    """Computes the key of each symbol with the next, as if all the pieces were one lane."""
    for index in range(size - 1):
        key = pair_key(load(symbols, index), load(symbols, index + 1))
        store(keys, index, find_slot(merges.ranks, key))
    for index in range(size - 1):
        key = pair_key(load(symbols, index), load(symbols, index + 1))
        store(keys, index, (read_slot(merges.ranks, key, load(keys, index)) << OFFSET_BITS) + index)


@inline
def _fill_lane(
    symbols: Int32s, keys: Int32s, begin: int, end: int, cells: Int32s, base: int
) -> int:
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
    store(cells, _SYMBOL + base, NO_SYMBOL)
    store(cells, _SYMBOL + base + size + 1, NO_SYMBOL)
    return base + (size + 1 + STEP & -STEP)


@inline
def _choose_pairs(merges: Merges, cells: Int32s, lanes: Int64s, count: int) -> int:
    """Records each lane's best pair, and drops the lanes with none. Returns how many remain."""
    kept = 0
    for lane in range(count):
        base, end = load(lanes, _BASE + lane), load(lanes, _END + lane)
        best, cell = min_of_32(cells, _KEY + base), base + STEP
        while cell < end:
            best, cell = min(best, min_of_32(cells, _KEY + cell)), cell + STEP
        if len(merges.merged_ids):
            prefetch(merges.merged_ids, best >> OFFSET_BITS)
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
        merged_id = get_merged_id(merges, best >> OFFSET_BITS)
        absorbed = load(cells, _NEXT + cell)
        left, right = load(cells, _PREVIOUS + cell), load(cells, _NEXT + absorbed)
        left_key = pair_key(load(cells, _SYMBOL + left), merged_id)
        right_key = pair_key(merged_id, load(cells, _SYMBOL + right))
        left_slot, right_slot = (
            find_slot(merges.ranks, left_key),
            find_slot(merges.ranks, right_key),
        )
        prefetch(merges.ranks.slots, left_slot)
        prefetch(merges.ranks.slots, right_slot)
        store(cells, _SYMBOL + cell, merged_id)
        store(cells, _SYMBOL + absorbed, DELETED)
        store(cells, _KEY + absorbed, _NO_PAIR)
        store(cells, _NEXT + cell, right)
        store(cells, _PREVIOUS + right, cell)
        store(lanes, _LEFT_KEY + lane, left_key)
        store(lanes, _LEFT_SLOT + lane, left_slot)
        store(lanes, _RIGHT_KEY + lane, right_key)
        store(lanes, _RIGHT_SLOT + lane, right_slot)


@inline
def _rank_pairs(merges: Merges, cells: Int32s, lanes: Int64s, count: int) -> None:
    for lane in range(count):
        base, offset = load(lanes, _BASE + lane), load(lanes, _BEST + lane) & _OFFSET_MASK
        left = load(cells, _PREVIOUS + base + offset)
        rank = read_slot(
            merges.ranks, load(lanes, _LEFT_KEY + lane), load(lanes, _LEFT_SLOT + lane)
        )
        store(cells, _KEY + left, rank << OFFSET_BITS | left - base)
        rank = read_slot(
            merges.ranks, load(lanes, _RIGHT_KEY + lane), load(lanes, _RIGHT_SLOT + lane)
        )
        store(cells, _KEY + base + offset, rank << OFFSET_BITS | offset)


@routine
def _merge_short(
    merges: Merges, initial: Encoded, keys: Int32s, cells: Int32s, lanes: Int64s
) -> int:
    """Merges each piece that fits in a lane. Returns the length of the longest piece."""
    symbols, offsets, _ = initial
    piece = longest = 0
    while piece < len(offsets) - 1:
        first, base, count = piece, 0, 0
        while piece < len(offsets) - 1 and base < LANES * STEP:
            begin, end = load(offsets, piece), load(offsets, piece + 1)
            piece, longest = piece + 1, max(longest, end - begin)
            if end - begin <= MAX_LANE_SYMBOLS:
                store(lanes, _BASE + count, base)
                base = _fill_lane(symbols, keys, begin, end, cells, base)
                store(lanes, _END + count, base)
                count += 1
        while count:
            count = _choose_pairs(merges, cells, lanes, count)
            _join_pairs(merges, cells, lanes, count)
            _rank_pairs(merges, cells, lanes, count)
        base = 0
        for done in range(first, piece):
            begin, size = load(offsets, done), load(offsets, done + 1) - load(offsets, done)
            if size <= MAX_LANE_SYMBOLS:
                copy(symbols, begin, cells, _SYMBOL + base + 1, size)
                base += size + 1 + STEP & -STEP
    return longest


@interface
def merge_one(step: int, scratch: Scratch, symbols: Int32s) -> None:
    """Interface: merges one piece's symbols in place, leaving DELETED where one was absorbed."""
    raise NotImplementedError


@implements(encode)
def encode_bpe(
    to_symbols: int,
    merges: Merges,
    long_merger: int,
    scratch: Scratch,
    pieces: Pieces,
    with_offsets: bool,
) -> Encoded:
    """Encodes pieces with BPE: gets their initial symbols from `to_symbols`, then merges them."""
    initial = encode(to_symbols, scratch, pieces, with_offsets)
    symbols, offsets, spans = initial
    cells, lanes = empty(scratch, 4 * CELLS, np.int32), empty(scratch, 7 * LANES, np.int64)
    size, kept = load(offsets, len(pieces.begins)), 0
    keys = empty(scratch, size + OVERHANG, np.int32)
    _rank_neighbours(merges, symbols, size, keys)
    if _merge_short(merges, initial, keys, cells, lanes) > MAX_LANE_SYMBOLS:
        for piece in range(len(pieces.begins)):
            begin, end = load(offsets, piece), load(offsets, piece + 1)
            if end - begin > MAX_LANE_SYMBOLS:
                merge_one(long_merger, scratch, symbols[begin:end])
    for index in range(size if with_offsets else 0):
        if load(symbols, index) != DELETED:
            store(spans, 2 * kept, load(spans, 2 * index))
            kept += 1
        store(spans, 2 * kept - 1, load(spans, 2 * index + 1))
    ranks, kept = keys, 0
    for index in range(size):
        symbol = load(symbols, index)
        store(ranks, index, kept)
        store(symbols, kept, symbol)
        kept += symbol != DELETED
    store(ranks, size, kept)
    for piece in range(len(offsets)):
        store(offsets, piece, load(ranks, load(offsets, piece)))
    return initial
