"""Finds all matches of a pattern that cannot be empty, with no branch at a match's edge.

First every character gets a label from one table lookup (see engine/regex/walk.py). Then the labels
become bitmaps, 64 at a time.
"""

import numpy as np

from arrowtok.kernels.arrays import Bitmap, Bytes, Int32s, Int64s, Text
from arrowtok.kernels.bitmaps import make_bitmap, new_bitmap, next_bit, shift_in, spread
from arrowtok.kernels.memory import BLOCK, any_bits, between, block_at, load, lowest_bit, store
from arrowtok.kernels.runtime.decorators import inline, routine
from arrowtok.kernels.runtime.scratch import Scratch, zeros
from arrowtok.kernels.runtime.steps import implements
from arrowtok.kernels.split.automaton import (
    BACKTRACK,
    EARLIER,
    END,
    MATCHED,
    NO_MATCH,
    SKIPPED,
    Automaton,
    allocate_failed_states,
    attempt,
    class_before,
    read_class,
)
from arrowtok.kernels.split.matches import Spans, find_spans, mark_matches
from arrowtok.kernels.split.positions import list_set_bits
from arrowtok.kernels.utf8 import character_length


@inline
def _skip_to_candidate(first_bytes: Bytes, text: Bytes, position: int, end: int) -> int:
    """Returns the first place from `position` on whose two bytes could begin a match, or `end`."""
    while position < end:
        block = block_at(text, position)
        firsts = between(block, load(first_bytes, 0), load(first_bytes, 1))
        firsts |= between(block, load(first_bytes, 2), load(first_bytes, 3))
        found = firsts & between(
            block_at(text, position + 1), load(first_bytes, 4), load(first_bytes, 5)
        )
        if found:
            return min(position + lowest_bit(found), end)
        position += BLOCK
    return end


@inline
def _walk(
    automaton: Automaton, text: Bytes, position: int, end: int, state: int, labels: Bytes
) -> tuple[int, bool]:
    """Labels characters until the table gives up. Returns where, and whether it got through."""
    previous, idle = position, load(automaton.walk_starts, END)
    while position < end:
        if state == idle:
            store(labels, position, SKIPPED)
            position = previous = _skip_to_candidate(automaton.first_bytes, text, position, end)
        stop = min(position + BLOCK, end)
        while position < stop:
            char_class, length = read_class(automaton, text, position)
            found = load(automaton.walk_labels, state + char_class)
            if found >= BACKTRACK:
                return position, False
            state = load(automaton.walk_moves, state + char_class)
            store(labels, previous, load(labels, previous) | found >> EARLIER)
            store(labels, position, found & SKIPPED)
            previous = position
            position += length
    found = load(automaton.walk_labels, state + END)
    if found < BACKTRACK:
        store(labels, previous, load(labels, previous) | found >> EARLIER)
    return end, found < BACKTRACK


@inline
def _label_segment(
    automaton: Automaton, text: Bytes, begin: int, end: int, labels: Bytes, failed: Int32s
) -> None:
    position, before = begin, END
    while position < end:
        resumed = position
        state = load(automaton.walk_starts, before)
        reached, finished = _walk(automaton, text, position, end, state, labels)
        if finished:
            return
        # Back to the start of the attempt that was running; then attempt by attempt, past all
        # that has been read, so that the walk reads nothing twice.
        position, failures = max(reached - 1, resumed), 0
        while position > resumed and not load(labels, position):
            position -= 1
        before = class_before(automaton, text, begin, position)
        while position < end and (position < reached or position == resumed or failures > 0):
            found, failures = attempt(automaton, text, position, end, before, failed, failures)
            store(labels, position, SKIPPED if found == NO_MATCH else MATCHED)
            position = max(found, position + character_length(load(text, position)))
            before = class_before(automaton, text, begin, position)


@routine
def _mark_matches(
    automaton: Automaton,
    scratch: Scratch,
    text: Text,
    barriers: Bitmap,
    begins: Bitmap,
    ends: Bitmap,
    inside: Bitmap,
) -> None:
    labels, begin, earlier = zeros(scratch, len(text) + 1, np.uint8), 0, 0
    failed = allocate_failed_states(automaton, scratch)
    while begin < len(text):
        end = next_bit(barriers, begin + 1)
        _label_segment(automaton, text, begin, end, labels, failed)
        begin = end
    labels[len(text)] = SKIPPED
    for index in range((len(labels) + BLOCK - 1) // BLOCK):
        block = block_at(labels, index * BLOCK)
        plain, opened = ~any_bits(block, SKIPPED), between(block, MATCHED, MATCHED)
        matched = spread(opened, plain, earlier)
        begins[index] |= opened
        ends[index] |= ~plain & shift_in(matched, earlier)
        if len(inside):
            inside[index] |= matched
        earlier = matched


@implements(mark_matches)
def mark_by_walk(
    automaton: Automaton,
    scratch: Scratch,
    text: Text,
    barriers: Bitmap,
    edges: Bitmap,
    inside: Bitmap,
) -> None:
    _mark_matches(automaton, scratch, text, barriers, edges, edges, inside)


@implements(find_spans)
def find_by_walk(automaton: Automaton, scratch: Scratch, text: Text, bounds: Int64s) -> Spans:
    begins, ends = new_bitmap(scratch, len(text)), new_bitmap(scratch, len(text))
    _mark_matches(automaton, scratch, text, make_bitmap(scratch, bounds), begins, ends, ends[:0])
    positions, first = list_set_bits(scratch, begins, bounds)
    stops, _ = list_set_bits(scratch, ends, bounds)
    return Spans(positions, stops, first)
