"""Runs a pattern's DFA, one match attempt at a time. engine/regex builds the tables."""

from typing import NamedTuple

import numpy as np

from arrowtok.kernels.arrays import Bytes, Int32s, Int64s, Text, UInt16s
from arrowtok.kernels.memory import load, store
from arrowtok.kernels.runtime.decorators import inline, macro, routine
from arrowtok.kernels.runtime.scratch import Scratch, empty
from arrowtok.kernels.runtime.steps import implements
from arrowtok.kernels.split.matches import Spans, allocate_spans, find_spans
from arrowtok.kernels.utf8 import character_length, character_start, read_character

END = 0  # the class of what lies beyond either edge of a segment
DEAD = 0  # the state from which nothing matches
NO_MATCH = -1
PAGE_BITS = 8
PAGE = 1 << PAGE_BITS

# Labels of characters. One that continues a match has none.
MATCHED = 1  # a match begins here, unless this turns into SKIPPED
SKIPPED = 3  # outside any match
EARLIER = 2  # in walk_labels, the shift of the label for the character before
BACKTRACK = 16


class Automaton(NamedTuple):
    """A pattern's DFA. A state is the offset of its row, so tables are read at [state + class]."""

    pages: Int32s  # where each PAGE of code points starts in `classes`; the first starts at 0
    classes: Bytes
    moves: UInt16s  # the next state
    accepts: Bytes  # whether a match ends before this character
    starts: UInt16s  # an attempt's first state, by the class of the character before
    walk_moves: UInt16s  # for automaton_walk.py, in which one attempt leads into the next
    walk_labels: Bytes
    walk_starts: UInt16s
    first_bytes: Bytes  # (low, high) thrice: a match's first byte if ASCII, if not, and its second


@inline
def read_class(automaton: Automaton, text: Bytes, position: int) -> tuple[int, int]:
    """Returns the class of the character at `position`, and its length in bytes."""
    byte = load(text, position)
    if byte < 0x80:
        return load(automaton.classes, byte), 1
    code, length = read_character(text, position)
    page = load(automaton.pages, code >> PAGE_BITS)
    return load(automaton.classes, page + (code & PAGE - 1)), length


@routine
def class_before(automaton: Automaton, text: Bytes, begin: int, position: int) -> int:
    if position == begin:
        return END
    return read_class(automaton, text, character_start(text, position - 1))[0]


@inline
def _advance(automaton: Automaton, states: Int32s, char_class: int, target: int) -> bool:
    """Moves each state over a character, and says whether one arrives at `target`."""
    is_met = False
    for index in range(len(states)):
        state = load(automaton.moves, load(states, index) + char_class)
        store(states, index, state)
        is_met |= state == target
    return is_met


@routine
def _read_match(
    automaton: Automaton, text: Bytes, position: int, end: int, before: int, failed: Int32s
) -> tuple[int, int]:
    """Runs one attempt. Returns its end or NO_MATCH, and its state where the next one begins."""
    state, found, first, left = load(automaton.starts, before), NO_MATCH, position, DEAD
    while position < end:
        char_class, length = read_class(automaton, text, position)
        moved = load(automaton.moves, state + char_class)
        if load(automaton.accepts, state + char_class):
            found, left = position, DEAD if moved == DEAD else state
        state = moved
        if position == first:
            left = state
        if state == DEAD or _advance(automaton, failed, char_class, state):
            return found, left
        position += length
    return end if load(automaton.accepts, state + END) else found, left


@routine
def match_end(automaton: Automaton, text: Bytes, begin: int, end: int) -> int:
    """Returns where the match at the start of text[begin:end] ends, or NO_MATCH."""
    return _read_match(automaton, text, begin, end, END, automaton.pages[:0])[0]


@macro
def allocate_failed_states(automaton: Automaton, scratch: Scratch) -> Int32s:
    return empty(scratch, 2 * (len(automaton.moves) // len(automaton.starts)) + 2, np.int32)


@routine
def attempt(
    automaton: Automaton,
    text: Bytes,
    position: int,
    end: int,
    before: int,
    failed: Int32s,
    count: int,
) -> tuple[int, int]:
    """Tries to match at `position`. Returns the match's end or NO_MATCH, and the next `count`.

    The first `count` of `failed` are the states, at `position`, of earlier attempts that
    read on and found nothing more. They run alongside, and meeting one ends this attempt too.
    Otherwise a+b or (aa)+b would read to the end of "aaaa..." from every letter.
    """
    running = failed[count : 2 * count]
    for index in range(count):
        store(running, index, load(failed, index))
    found, left = _read_match(automaton, text, position, end, before, running)
    resumed = min(max(found, position + 1), end)
    while count and position < resumed:
        char_class, length = read_class(automaton, text, position)
        _advance(automaton, failed[:count], char_class, DEAD)
        position += length
    store(failed, count, left)
    kept = 0
    for index in range(count + 1):
        state, same = load(failed, index), 0
        while same < kept and load(failed, same) != state:
            same += 1
        store(failed, kept, state)
        kept += (same == kept) & (state != DEAD)
    return found, kept


@implements(find_spans)
def find_by_attempts(automaton: Automaton, scratch: Scratch, text: Text, bounds: Int64s) -> Spans:
    """Lists all matches, empty ones too: one a byte and one a segment at most."""
    begins, ends, first = allocate_spans(scratch, len(text) + len(bounds), bounds)
    failed, count = allocate_failed_states(automaton, scratch), 0
    for segment in range(len(bounds) - 1):
        first[segment] = count
        begin, end = bounds[segment], bounds[segment + 1]
        position, last_end, failures = begin, NO_MATCH, 0
        while begin < end and position <= end:
            before = class_before(automaton, text, begin, position)
            found, failures = attempt(automaton, text, position, end, before, failed, failures)
            if found > last_end:
                begins[count], ends[count], last_end = position, found, found
                count += 1
            if found > position:
                position = found
            else:
                position += character_length(text[position]) if position < end else 1
    first[len(bounds) - 1] = count
    return Spans(begins, ends, first)
