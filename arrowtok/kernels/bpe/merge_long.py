"""BPE's merge loop for long pieces, in linear time and fixed memory.

A heap merges one window of the piece at a time. The next window starts at a token in the last
quarter of this one. If it begins with that same token, the two results join up: a sequence of
tokens is the true encoding exactly when each pair of neighbours encodes as itself, and each pair
was neighbours in one window or the other. If not, it starts again with a wider window.
"""

import numpy as np

from arrowtok.kernels.arrays import Int32s, Int64s
from arrowtok.kernels.bpe.merge import GONE, Merges, merge_one, product_of
from arrowtok.kernels.bpe.pair_table import NO_VALUE, value_of_pair
from arrowtok.kernels.memory import choose, copy, load, store
from arrowtok.kernels.runtime.jit import inline, routine
from arrowtok.kernels.runtime.scratch import TOP, Scratch, empty
from arrowtok.kernels.runtime.steps import implements

_FIRST_WINDOW = 4096  # symbols; the heap stays in the nearest caches
_HEAP_PER_SYMBOL = 2  # a merge takes one entry out and puts at most two in


@inline
def _offer(merges: Merges, symbols: Int32s, left: int, right: int, heap: Int64s, size: int) -> int:
    """Adds a pair to the heap, as its rank and then its place, if it can merge."""
    rank = value_of_pair(merges.ranks, load(symbols, left), load(symbols, right))
    if rank == NO_VALUE:
        return size
    _sift_up(heap, size, rank << 32 | left)
    return size + 1


@inline
def _sift_up(heap: Int64s, hole: int, entry: int) -> None:
    while hole and load(heap, (hole - 1) >> 1) > entry:
        store(heap, hole, load(heap, (hole - 1) >> 1))
        hole = (hole - 1) >> 1
    store(heap, hole, entry)


@inline
def _pop(heap: Int64s, size: int) -> int:
    """Takes the least entry, which leaves `size` of them."""
    least, hole = load(heap, 0), 0
    while 2 * hole + 1 < size:
        first = 2 * hole + 1
        lesser = choose(load(heap, first + 1) < load(heap, first), first + 1, first)
        store(heap, hole, load(heap, lesser))
        hole = lesser
    _sift_up(heap, hole, load(heap, size))
    return least


@routine
def _merge_window(merges: Merges, symbols: Int32s, links: Int32s, heap: Int64s) -> None:
    """links[2 * i] is the symbol before i, and links[2 * i + 1] the one after."""
    end, size = len(symbols), 0
    for index in range(end):
        links[2 * index], links[2 * index + 1] = index - 1, index + 1
        if index:
            size = _offer(merges, symbols, index - 1, index, heap, size)
    while size:
        size -= 1
        entry = _pop(heap, size)
        rank, index = entry >> 32, entry & 0xFFFFFFFF
        absorbed = load(links, 2 * index + 1)
        if load(symbols, index) == GONE or absorbed == end:
            continue
        if value_of_pair(merges.ranks, load(symbols, index), load(symbols, absorbed)) != rank:
            continue
        left, right = load(links, 2 * index), load(links, 2 * absorbed + 1)
        symbols[index], symbols[absorbed], links[2 * index + 1] = (
            product_of(merges, rank),
            GONE,
            right,
        )
        if left >= 0:
            size = _offer(merges, symbols, left, index, heap, size)
        if right < end:
            links[2 * right] = index
            size = _offer(merges, symbols, index, right, heap, size)


@routine
def _merge_in_windows(
    merges: Merges, symbols: Int32s, merged: Int32s, width: int, links: Int32s, heap: Int64s
) -> bool:
    """Writes `symbols`, merged, to `merged`. False if windows of this width do not join up."""
    begin = token_end = 0
    while True:
        end = min(begin + width, len(symbols))
        window = merged[begin:end]
        copy(window, 0, symbols, begin, end - begin)
        _merge_window(merges, window, links, heap)
        if begin and begin + links[1] != token_end:
            return False
        if end == len(symbols):
            return True
        restart = width - width // 4
        while window[restart] == GONE:
            restart -= 1
        if restart < width // 2:
            return False
        begin, token_end = begin + restart, begin + links[2 * restart + 1]


@implements(merge_one)
def merge_long(merges: Merges, scratch: Scratch, symbols: Int32s) -> None:
    top, width = load(scratch, TOP), min(_FIRST_WINDOW, len(symbols))
    while True:
        merged, links = empty(scratch, len(symbols), np.int32), empty(scratch, 2 * width, np.int32)
        heap = empty(scratch, _HEAP_PER_SYMBOL * width, np.int64)
        store(scratch, TOP, top)  # nothing else is taken while these are in use
        if _merge_in_windows(merges, symbols, merged, width, links, heap):
            copy(symbols, 0, merged, 0, len(symbols))
            return
        width = min(4 * width, len(symbols))
