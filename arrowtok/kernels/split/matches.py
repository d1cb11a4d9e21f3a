"""The two interfaces of a pattern: list its matches, or mark them in bitmaps.

Each segment is searched on its own.
"""

from typing import NamedTuple

import numpy as np

from arrowtok.kernels.arrays import Bitmap, Int32s, Int64s, Text
from arrowtok.kernels.bitmaps import fill_bits, next_bit, set_bit
from arrowtok.kernels.memory import count_bits, load, store
from arrowtok.kernels.runtime.decorators import routine
from arrowtok.kernels.runtime.scratch import Scratch, empty, throw
from arrowtok.kernels.runtime.steps import Callback, call_back, implements, interface


class Spans(NamedTuple):
    """Segment i has spans first[i] .. first[i + 1] - 1."""

    begins: Int32s
    ends: Int32s
    first: Int64s


class SearchError(Exception):
    """A search in Python has failed."""


@interface
def find_spans(step: int, scratch: Scratch, text: Text, bounds: Int64s) -> Spans:
    """Interface: lists the matches in each segment.

    As in the reference, an empty segment has no match, and no empty match touches the end of the
    match before it.
    """
    raise NotImplementedError


@interface
def mark_matches(
    step: int, scratch: Scratch, text: Text, barriers: Bitmap, edges: Bitmap, inside: Bitmap
) -> None:
    """Interface: sets a bit in `edges` where each match begins and ends.

    Unless `inside` is empty, it also sets a bit there for each byte of a match. `barriers` has a
    bit where each segment starts, and at the end.
    """
    raise NotImplementedError


@routine
def allocate_spans(scratch: Scratch, count: int, bounds: Int64s) -> Spans:
    begins, ends = empty(scratch, count, np.int32), empty(scratch, count, np.int32)
    return Spans(begins, ends, empty(scratch, len(bounds), np.int64))


@implements(find_spans)
def find_in_python(search: Callback, scratch: Scratch, text: Text, bounds: Int64s) -> Spans:
    """Lists matches by calling back into Python. On success `search` fills `Spans.first` last."""
    spans = allocate_spans(scratch, len(text) + len(bounds), bounds)
    store(spans.first, 0, -1)
    call_back(search, (text, bounds, spans))
    if load(spans.first, 0) < 0:
        throw(SearchError)
    return spans


@implements(mark_matches)
def mark_from_spans(
    finder: int, scratch: Scratch, text: Text, barriers: Bitmap, edges: Bitmap, inside: Bitmap
) -> None:
    """Marks the matches that a `find_spans` step lists."""
    count = 0
    for index in range(len(barriers)):
        count += count_bits(load(barriers, index))
    bounds, bound = empty(scratch, count, np.int64), -1
    for index in range(count):
        bound = next_bit(barriers, bound + 1)
        store(bounds, index, bound)
    spans = find_spans(finder, scratch, text, bounds)
    for index in range(load(spans.first, count - 1)):
        begin, end = load(spans.begins, index), load(spans.ends, index)
        set_bit(edges, begin)
        set_bit(edges, end)
        if len(inside):
            fill_bits(inside, begin, end, 1)
