"""Best-fit-decreasing bin packing, in memory that does not depend on the bins' capacity.

Each segment goes to the bin with the least room that fits it, and among equal bins to the one that
reached that room first. Because segments only get shorter, no search is needed:

- Bins too full for the current segment wait in a heap, the roomiest on top.
- The others are on a stack, the tightest on top. A bin that leaves the heap is tighter than all of
  them, and so is the top bin after it takes a segment. The stack therefore stays sorted.

A bin is known by one key: its room, then the number of the last segment that it took.
"""

from arrowtok.kernels import memory
from arrowtok.kernels.arrays import Bytes, Int64s
from arrowtok.kernels.runtime.decorators import inline, kernel

SEGMENT_BITS = 32
MAX_SEGMENTS = 1 << SEGMENT_BITS


@inline
def _push(heap: Int64s, size: int, key: int) -> None:
    place = size
    while place > 0 and heap[(place - 1) // 2] < key:
        heap[place] = heap[(place - 1) // 2]
        place = (place - 1) // 2
    heap[place] = key


@inline
def _remove_top(heap: Int64s, size: int) -> None:
    last, place = size - 1, 0
    while 2 * place + 1 < last:
        child = 2 * place + 1
        child += heap[child + 1] > heap[child]
        if heap[child] <= heap[last]:
            break
        heap[place] = heap[child]
        place = child
    heap[place] = heap[last]


@kernel
def assign_bins(lengths: Int64s, capacity: int, bins: Int64s, heap: Int64s, stack: Int64s) -> None:
    """Stores each segment's bin in `bins`. Bins are numbered as they open.

    `lengths` descend, from `capacity` at most to 1. All four arrays have one size.
    """
    opened = waiting = fitting = 0
    for segment in range(len(lengths)):
        while waiting > 0 and heap[0] >> SEGMENT_BITS >= lengths[segment]:
            stack[fitting] = heap[0]
            fitting += 1
            _remove_top(heap, waiting)
            waiting -= 1
        if fitting > 0:
            fitting -= 1
            room = stack[fitting] >> SEGMENT_BITS
            bins[segment] = bins[stack[fitting] % MAX_SEGMENTS]
        else:
            room = capacity
            bins[segment] = opened
            opened += 1
        room -= lengths[segment]
        if room > 0:
            _push(heap, waiting, room << SEGMENT_BITS | segment)
            waiting += 1


@kernel
def copy_segments(
    source: Bytes, starts: Int64s, lengths: Int64s, target: Bytes, places: Int64s, width: int
) -> None:
    """Copies lengths[i] items of `width` bytes from starts[i] to places[i], for each i."""
    for segment in range(len(lengths)):
        start, place = starts[segment] * width, places[segment] * width
        size = min(lengths[segment] * width, len(source) - start, len(target) - place)
        if size > 0 and min(start, place) >= 0:
            memory.copy(target, place, source, start, size)
