"""Chooses BPE merges, visiting only the places where the best pair occurs.

`cells` holds the distinct pieces, one cell for each initial symbol, with a separator after each
piece. A token writes its id at both ends of its span, so either neighbour is one read away.

All occurrences of a pair arise in one merge, and its count never rises afterwards. So its positions
are listed once, in order, and a pair that starts below the `floor` need not be tracked at all.
"""

from typing import NamedTuple

from arrowtok.kernels.arrays import Int32s, Int64s, UInt16s, UInt32s
from arrowtok.kernels.memory import choose, load, prefetch, store
from arrowtok.kernels.runtime.decorators import inline, kernel, routine
from arrowtok.kernels.train.pairs import (
    COUNT,
    END,
    FIRST,
    KEY,
    LISTED,
    PAIRS,
    SLOT,
    Pairs,
    best_slot,
    find_slot,
    has_room,
    home_slot,
    key_of,
    push,
    sides_of,
)

Cells = UInt16s | Int32s
BLOCK_BITS = 7  # pieces are sorted by count, and all those in a block of cells have the same
NEXT_ID, MERGES, SAVED = range(3)  # the words of `Tokens.state`
FINISHED, BELOW_FLOOR, TABLE_FULL = range(3)  # why `merge_pairs` returned
_AHEAD = 24


class Tokens(NamedTuple):
    spans: Int64s  # by id, in cells
    lengths: Int64s  # by id, in bytes
    longest: int  # no merge makes a longer token
    separator: int  # the finished vocabulary's size, as an id too long to be in a tracked pair
    # The first pieces have a count of 0, and spell the tokens that exist but that no merge makes.
    # Where one starts, this holds its id, or -1 if that merge is forbidden.
    existing: Int32s
    merges: Int32s  # (left, right, product) for each
    state: Int64s


class Neighbors(NamedTuple):
    """The tokens beside one merge: group 2 * id is on its left, and 2 * id + 1 on its right."""

    totals: Int64s  # (count, occurrences) for each group; all zero between merges
    groups: Int32s  # those that this merge has met
    found: UInt32s  # (position, left group, right group) for each occurrence


@kernel
def append_pieces(
    cells: Cells,
    weights: Int64s,
    at: int,
    separator: int,
    ids: Int32s,
    offsets: Int64s,
    counts: Int64s,
) -> int:
    """Lays encoded pieces out from cells[at] on, and returns where they end."""
    for piece in range(len(counts)):
        begin, end, count = load(offsets, piece), load(offsets, piece + 1), load(counts, piece)
        if end - begin < 2:
            continue
        while at & (1 << BLOCK_BITS) - 1 and load(weights, at >> BLOCK_BITS) != count:
            store(cells, at, separator)
            at += 1
        for index in range(end - begin):
            store(cells, at + index, load(ids, begin + index))
        for block in range(at >> BLOCK_BITS, (at + end - begin + 1 >> BLOCK_BITS) + 1):
            store(weights, block, count)
        store(cells, at + end - begin, separator)
        at += end - begin + 1
    return at


@inline
def _is_tracked(tokens: Tokens, left: int, right: int, count: int, floor: int) -> bool:
    length = load(tokens.lengths, left) + load(tokens.lengths, right)
    return count >= floor and length <= tokens.longest


@kernel
def index_pairs(cells: Cells, weights: Int64s, tokens: Tokens, pairs: Pairs, floor: int) -> bool:
    """Counts all pairs into an empty table, and lists those that are tracked. False if it fills."""
    slots, has_merges = pairs.slots, load(tokens.state, MERGES) > 0
    unlisted = len(pairs.positions) - 1  # takes the positions of untracked pairs, to save a branch
    for is_listing in range(2):
        position, left = 0, tokens.separator
        while position < len(cells) - 1:
            following = position + (load(tokens.spans, left) if has_merges else 1)
            right = load(cells, following)
            slot = find_slot(pairs, key_of(left, right))
            end = load(slots, slot + END)
            if is_listing:
                store(pairs.positions, choose(end < 0, unlisted, end), position)
                store(slots, slot + END, end + (end >= 0))
            else:
                if not end:
                    if not has_room(pairs, 1):
                        return False
                    store(slots, slot + KEY, key_of(left, right))
                    store(pairs.state, PAIRS, load(pairs.state, PAIRS) + 1)
                weight = load(weights, position >> BLOCK_BITS)
                store(slots, slot + COUNT, load(slots, slot + COUNT) + weight)
                store(slots, slot + END, end + 1)
            position, left = following, right
        for slot in range(0, 0 if is_listing else len(slots), SLOT):
            key, count = load(slots, slot + KEY), load(slots, slot + COUNT)
            first, size = -1, load(slots, slot + END)
            if key and _is_tracked(tokens, sides_of(key)[0], sides_of(key)[1], count, floor):
                first = load(pairs.state, LISTED)
                store(pairs.state, LISTED, first + size)
                push(pairs, count, key)
            store(slots, slot + FIRST, first)
            store(slots, slot + END, first)
    return True


@inline
def _product(cells: Cells, tokens: Tokens, pairs: Pairs, slot: int) -> int:
    """The id that a pair merges into: a new one, unless the token exists."""
    left, right = sides_of(load(pairs.slots, slot + KEY))
    span, index = load(tokens.spans, left), load(pairs.slots, slot + FIRST)
    while load(pairs.positions, index) < len(tokens.existing):  # a tracked pair also occurs later
        position = load(pairs.positions, index)
        if (
            load(cells, position - 1) == tokens.separator
            and load(cells, position) == left
            and load(cells, position + span) == right
            and load(cells, position + span + load(tokens.spans, right)) == tokens.separator
        ):
            return load(tokens.existing, position)
        index += 1
    return load(tokens.state, NEXT_ID)


@inline
def _meet(near: Neighbors, group: int, weight: int, met: int) -> int:
    """Counts one neighbour, and returns how many groups have been met."""
    occurrences = load(near.totals, 2 * group + 1)
    store(near.totals, 2 * group, load(near.totals, 2 * group) + weight)
    store(near.totals, 2 * group + 1, occurrences + 1)
    store(near.groups, met, group)
    return met + (occurrences == 0)


@routine
def _replace(
    cells: Cells,
    weights: Int64s,
    tokens: Tokens,
    pairs: Pairs,
    near: Neighbors,
    slot: int,
    product: int,
) -> tuple[int, int]:
    """Merges every occurrence of a pair. Returns how many there were, and the groups met."""
    left, right = sides_of(load(pairs.slots, slot + KEY))
    span, whole = load(tokens.spans, left), load(tokens.spans, product)
    end, found, met, saved = load(pairs.slots, slot + END), 0, 0, 0
    for index in range(load(pairs.slots, slot + FIRST), end):
        ahead = load(pairs.positions, min(index + _AHEAD, end - 1))
        prefetch(cells, ahead)
        prefetch(weights, ahead >> BLOCK_BITS)
        position = load(pairs.positions, index)
        if load(cells, position) != left or load(cells, position + span) != right:
            continue
        before, after = load(cells, position - 1), load(cells, position + whole)
        if after == left and load(cells, position + whole + span) == right:
            after = tokens.separator  # the next occurrence sees to the pair between the two
        store(cells, position, product)
        store(cells, position + span, product)
        store(cells, position + whole - 1, product)
        weight = load(weights, position >> BLOCK_BITS)
        met = _meet(near, 2 * after + 1, weight, _meet(near, 2 * before, weight, met))
        store(near.found, 3 * found, position)
        store(near.found, 3 * found + 1, 2 * before)
        store(near.found, 3 * found + 2, 2 * after + 1)
        found, saved = found + 1, saved + weight
    store(tokens.state, SAVED, load(tokens.state, SAVED) + saved)
    return found, met


@inline
def _old_pair(group: int, left: int, right: int, product: int) -> int:
    neighbor = group >> 1
    if group & 1:
        return key_of(right, neighbor)
    return key_of(right if neighbor == product else neighbor, left)


@routine
def _update_pairs(
    tokens: Tokens,
    pairs: Pairs,
    near: Neighbors,
    slot: int,
    product: int,
    found: int,
    met: int,
    floor: int,
) -> None:
    """Moves the neighbours' counts from their old pairs to their new ones, and lists those."""
    slots, totals = pairs.slots, near.totals
    left, right = sides_of(load(slots, slot + KEY))
    reused = load(slots, slot + FIRST)  # the pairs on the left fit in the merged pair's list
    for index in range(met):
        ahead = load(near.groups, min(index + _AHEAD, met - 1))
        prefetch(slots, home_slot(pairs, _old_pair(ahead, left, right, product)))
        group = load(near.groups, index)
        count, size = load(totals, 2 * group), load(totals, 2 * group + 1)
        store(totals, 2 * group + 1, -1)  # from here on, where the group's next position goes
        old = find_slot(pairs, _old_pair(group, left, right, product))
        if load(slots, old + KEY):
            store(slots, old + COUNT, load(slots, old + COUNT) - count)
        if _is_tracked(tokens, product, group >> 1, count, floor):
            key, first = key_of(group >> 1, product), reused
            if group & 1:
                key, first = key_of(product, group >> 1), load(pairs.state, LISTED)
                store(pairs.state, LISTED, first + size)
            else:
                reused += size
            new = find_slot(pairs, key)
            store(slots, new + KEY, key)
            store(slots, new + COUNT, count)
            store(slots, new + FIRST, first)
            store(slots, new + END, first + size)
            store(pairs.state, PAIRS, load(pairs.state, PAIRS) + 1)
            store(totals, 2 * group + 1, first)
            push(pairs, count, key)
    for index in range(found):
        position = load(near.found, 3 * index)
        for side in range(2):
            group = load(near.found, 3 * index + 1 + side)
            place = load(totals, 2 * group + 1)
            if place >= 0:
                start = position if side else position - load(tokens.spans, group >> 1)
                store(pairs.positions, place, start)
                store(totals, 2 * group + 1, place + 1)
    for index in range(met):
        store(totals, 2 * load(near.groups, index), 0)
        store(totals, 2 * load(near.groups, index) + 1, 0)


@kernel
def merge_pairs(
    cells: Cells,
    weights: Int64s,
    tokens: Tokens,
    pairs: Pairs,
    near: Neighbors,
    floor: int,
    until: int,
) -> int:
    """Merges the best pair, again and again, until the next id would be `until`."""
    while load(tokens.state, NEXT_ID) < until:
        slot = best_slot(pairs, floor)
        if slot < 0:
            return BELOW_FLOOR
        size = load(pairs.slots, slot + END) - load(pairs.slots, slot + FIRST)
        if not has_room(pairs, 2 * min(size, load(tokens.state, NEXT_ID) + 1)):
            return TABLE_FULL
        product = _product(cells, tokens, pairs, slot)
        if product >= 0:
            left, right = sides_of(load(pairs.slots, slot + KEY))
            merge, next_id = load(tokens.state, MERGES), load(tokens.state, NEXT_ID)
            store(tokens.merges, 3 * merge, left)
            store(tokens.merges, 3 * merge + 1, right)
            store(tokens.merges, 3 * merge + 2, product)
            store(tokens.state, MERGES, merge + 1)
            store(tokens.state, NEXT_ID, next_id + (product == next_id))
            store(tokens.spans, product, load(tokens.spans, left) + load(tokens.spans, right))
            store(tokens.lengths, product, load(tokens.lengths, left) + load(tokens.lengths, right))
            found, met = _replace(cells, weights, tokens, pairs, near, slot, product)
            _update_pairs(tokens, pairs, near, slot, product, found, met, floor)
        store(pairs.slots, slot + COUNT, 0)
    return FINISHED
