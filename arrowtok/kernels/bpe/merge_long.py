"""BPE's merge loop for long pieces, in linear time and fixed memory.

A heap merges one block of the piece at a time. The next block starts at a token in the last
quarter of this one. If it begins with that same token, the two results join up: a sequence of
tokens is the true encoding exactly when each pair of neighbours encodes as itself, and each pair
was neighbours in one block or the other. If not, it starts again with a wider block.
"""

import numpy as np

from arrowtok.kernels.arrays import Int32s, Int64s
from arrowtok.kernels.bpe.merge import DELETED, Merges, get_merged_id, merge_one
from arrowtok.kernels.bpe.pair_table import NO_VALUE, look_up_pair
from arrowtok.kernels.memory import choose, copy, load, store
from arrowtok.kernels.runtime.decorators import inline, routine
from arrowtok.kernels.runtime.scratch import TOP, Scratch, empty
from arrowtok.kernels.runtime.steps import implements

_FIRST_WIDTH = 4096  # symbols; the heap stays in the nearest caches
_HEAP_PER_SYMBOL = 2  # a merge takes one entry out and puts at most two in


@inline
def _push_pair(
    merges: Merges, symbols: Int32s, left: int, right: int, heap: Int64s, size: int
) -> int:
    """Adds a pair to the heap, as its rank and then its place, if it can merge."""
    rank = look_up_pair(merges.ranks, load(symbols, left), load(symbols, right))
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
    """Removes and returns the smallest entry, which leaves `size` entries in the heap."""
    smallest, hole = load(heap, 0), 0
    while 2 * hole + 1 < size:
        first = 2 * hole + 1
        lesser = choose(load(heap, first + 1) < load(heap, first), first + 1, first)
        store(heap, hole, load(heap, lesser))
        hole = lesser
    _sift_up(heap, hole, load(heap, size))
    return smallest


@routine
def _merge_block(merges: Merges, symbols: Int32s, links: Int32s, heap: Int64s) -> None:
    """Merges one block in place, using a heap of pairs and a linked list of symbols.

    links[2 * i] is the symbol before i, and links[2 * i + 1] the one after.
    """
    end, size = len(symbols), 0
    for index in range(end):
        links[2 * index], links[2 * index + 1] = index - 1, index + 1
        if index:
            size = _push_pair(merges, symbols, index - 1, index, heap, size)
    while size:
        size -= 1
        entry = _pop(heap, size)
        rank, index = entry >> 32, entry & 0xFFFFFFFF
        absorbed = load(links, 2 * index + 1)
        if load(symbols, index) == DELETED or absorbed == end:
            continue
        if look_up_pair(merges.ranks, load(symbols, index), load(symbols, absorbed)) != rank:
            continue
        left, right = load(links, 2 * index), load(links, 2 * absorbed + 1)
        symbols[index], symbols[absorbed], links[2 * index + 1] = (
            get_merged_id(merges, rank),
            DELETED,
            right,
        )
        if left >= 0:
            size = _push_pair(merges, symbols, left, index, heap, size)
        if right < end:
            links[2 * right] = index
            size = _push_pair(merges, symbols, index, right, heap, size)


@routine
def _merge_in_blocks(
    merges: Merges, symbols: Int32s, merged: Int32s, width: int, links: Int32s, heap: Int64s
) -> bool:
    """Writes `symbols`, merged, to `merged`. False if blocks of this width do not join up."""
    begin = token_end = 0
    while True:
        end = min(begin + width, len(symbols))
        block = merged[begin:end]
        copy(block, 0, symbols, begin, end - begin)
        _merge_block(merges, block, links, heap)
        if begin and begin + links[1] != token_end:
            return False
        if end == len(symbols):
            return True
        restart = width - width // 4
        while block[restart] == DELETED:
            restart -= 1
        if restart < width // 2:
            return False
        begin, token_end = begin + restart, begin + links[2 * restart + 1]


@implements(merge_one)
def merge_long(merges: Merges, scratch: Scratch, symbols: Int32s) -> None:
    """Merges one long piece in place, widening the blocks until their results join up."""
    top, width = load(scratch, TOP), min(_FIRST_WIDTH, len(symbols))
    while True:
        merged, links = empty(scratch, len(symbols), np.int32), empty(scratch, 2 * width, np.int32)
        heap = empty(scratch, _HEAP_PER_SYMBOL * width, np.int64)
        store(scratch, TOP, top)  # nothing else is taken while these are in use
        if _merge_in_blocks(merges, symbols, merged, width, links, heap):
            copy(symbols, 0, merged, 0, len(symbols))
            return
        width = min(4 * width, len(symbols))
