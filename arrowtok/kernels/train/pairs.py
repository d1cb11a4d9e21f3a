"""The pairs that may yet be merged: a hash table of their counts and positions, and a heap."""

from typing import NamedTuple

from arrowtok.kernels.arrays import Int64s, UInt32s
from arrowtok.kernels.memory import load, multiply, shift_right, store
from arrowtok.kernels.runtime.decorators import inline, routine

KEY, COUNT, FIRST, END = range(4)  # the words of a slot. A free slot's key is zero.
SLOT = 4
PAIRS, QUEUED, LISTED = range(3)  # the words of `state`: how much of each array is used
_ID_BITS, _TAKEN = 21, 1 << 42
_FACTOR = 0x2545F4914F6CDD1D


class Pairs(NamedTuple):
    slots: Int64s
    heap: Int64s  # (count, key) entries. Counts only fall, so an entry is corrected at the top.
    positions: UInt32s  # a pair's left token starts at each of positions[FIRST:END], or once did
    state: Int64s


@inline
def key_of(left: int, right: int) -> int:
    """Keys are in the order of (left, right), which breaks ties."""
    return _TAKEN | left << _ID_BITS | right


@inline
def sides_of(key: int) -> tuple[int, int]:
    return (key ^ _TAKEN) >> _ID_BITS, key & (1 << _ID_BITS) - 1


@inline
def home_slot(pairs: Pairs, key: int) -> int:
    return shift_right(multiply(key, _FACTOR), 32) * len(pairs.slots) >> 32 & -SLOT


@inline
def find_slot(pairs: Pairs, key: int) -> int:
    """The slot of the pair, or the free one that it would take."""
    slot = home_slot(pairs, key)
    while load(pairs.slots, slot + KEY) != key and load(pairs.slots, slot + KEY):
        slot = slot + SLOT if slot + SLOT < len(pairs.slots) else 0
    return slot


@inline
def has_room(pairs: Pairs, more: int) -> bool:
    """Whether that many further pairs leave half of the slots free."""
    return 2 * SLOT * (load(pairs.state, PAIRS) + more) <= len(pairs.slots)


@inline
def _is_better(count: int, key: int, heap: Int64s, entry: int) -> bool:
    other = load(heap, 2 * entry)
    return (count > other) | (count == other) & (key < load(heap, 2 * entry + 1))


@inline
def _put(heap: Int64s, entry: int, count: int, key: int) -> None:
    store(heap, 2 * entry, count)
    store(heap, 2 * entry + 1, key)


@routine
def push(pairs: Pairs, count: int, key: int) -> None:
    heap, entry = pairs.heap, load(pairs.state, QUEUED)
    store(pairs.state, QUEUED, entry + 1)
    while entry and _is_better(count, key, heap, entry - 1 >> 1):
        parent = entry - 1 >> 1
        _put(heap, entry, load(heap, 2 * parent), load(heap, 2 * parent + 1))
        entry = parent
    _put(heap, entry, count, key)


@routine
def _replace_top(pairs: Pairs, count: int, key: int) -> None:
    heap, size, entry = pairs.heap, load(pairs.state, QUEUED), 0
    while 2 * entry + 1 < size:
        child = 2 * entry + 1
        if child + 1 < size:
            child += _is_better(load(heap, 2 * child + 2), load(heap, 2 * child + 3), heap, child)
        if _is_better(count, key, heap, child):
            break
        _put(heap, entry, load(heap, 2 * child), load(heap, 2 * child + 1))
        entry = child
    _put(heap, entry, count, key)


@routine
def best_slot(pairs: Pairs, floor: int) -> int:
    """The slot of the most frequent pair, or -1 if none has a count of `floor` or more."""
    heap = pairs.heap
    while load(pairs.state, QUEUED):
        slot = find_slot(pairs, load(heap, 1))
        count = load(pairs.slots, slot + COUNT)
        if count == load(heap, 0):
            return slot
        if count >= floor:
            _replace_top(pairs, count, load(heap, 1))
        else:
            last = load(pairs.state, QUEUED) - 1
            store(pairs.state, QUEUED, last)
            _replace_top(pairs, load(heap, 2 * last), load(heap, 2 * last + 1))
    return -1
