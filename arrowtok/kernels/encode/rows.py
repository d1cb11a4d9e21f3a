"""The loop over a job's rows, a window at a time: the one native call that a job makes."""

from typing import NamedTuple

import numpy as np

from arrowtok.kernels.arrays import Int32s, Int64s, Text
from arrowtok.kernels.cache.entries import look_up
from arrowtok.kernels.encode.emit import NO_ROOM, count_ids, write_ids
from arrowtok.kernels.encode.stages import prepare
from arrowtok.kernels.memory import load, store
from arrowtok.kernels.models.pieces import OVERHANG
from arrowtok.kernels.runtime.decorators import kernel
from arrowtok.kernels.runtime.scratch import (
    DETAIL,
    HEADER,
    MAX_TEXT,
    ROW,
    TOP,
    USED,
    WINDOW_END,
    Scratch,
    empty,
)
from arrowtok.kernels.runtime.steps import implements, interface
from arrowtok.kernels.split.positions import list_pieces
from arrowtok.kernels.utf8 import VALID, find_invalid

# Why `run_rows` returned.
DONE = 0
CACHE_FULL = 1
IDS_FULL = 2  # the window needs scratch[DETAIL] more ids of room
INVALID = 3  # the byte at scratch[DETAIL] is not UTF-8
ROW_TOO_LONG = 4


class Output(NamedTuple):
    """Where a window's results go. The last three are empty unless offsets are wanted."""

    counts: Int64s
    ids: Int32s
    spans: Int32s
    words: Int32s
    blanks: Int32s


@interface
def process_window(step: int, scratch: Scratch, text: Text, bounds: Int64s, out: Output) -> int:
    """Interface: encodes a window. Returns how many ids it wrote, or ~(the room that it needs)."""
    raise NotImplementedError


@implements(process_window)
def encode_window(
    preparer: int,
    finder: int,
    before: Int32s,
    after: Int32s,
    only_counts: bool,
    scratch: Scratch,
    text: Text,
    bounds: Int64s,
    out: Output,
) -> int:
    """Encodes one window to ids, or with `only_counts` to the number of ids in each row."""
    pieces, layout = list_pieces(scratch, prepare(preparer, scratch, text, bounds))
    found = look_up(finder, scratch, pieces)
    if not only_counts:
        written = write_ids(found, layout, before, after, out.ids, out.counts)
        if written != NO_ROOM:
            return written
    total = count_ids(found, layout, len(before) + len(after), out.counts)
    return 0 if only_counts else ~(total + len(pieces.begins) + OVERHANG)


@kernel
def run_rows(
    scratch: Scratch,
    program: int,
    cache_room: Int64s,
    data: Text,
    offsets: Int64s,
    window_bytes: int,
    counts: Int64s,
    ids: Int32s,
    spans: Int32s,
    words: Int32s,
    blanks: Int32s,
) -> tuple[int, int]:
    """Runs a program on one window after another, resuming at scratch[ROW] and scratch[USED].

    Returns why it stopped, and how many ids have been written in all.
    """
    while load(scratch, ROW) < len(counts):
        first, used = load(scratch, ROW), load(scratch, USED)
        begin, last, limit = load(offsets, first), first + 1, min(len(counts), first + window_bytes)
        while last < limit and load(offsets, last + 1) - begin <= window_bytes:
            last += 1
        text = data[begin : load(offsets, last)]
        if 2 * len(text) > load(scratch, MAX_TEXT):
            return ROW_TOO_LONG, used
        store(scratch, TOP, HEADER)
        store(scratch, WINDOW_END, last)
        bounds = empty(scratch, last - first + 1, np.int64)
        for row in range(len(bounds)):
            store(bounds, row, load(offsets, first + row) - begin)
        invalid = find_invalid(text, bounds)
        if invalid != VALID:
            store(scratch, DETAIL, begin + invalid)
            return INVALID, used
        out = Output(
            counts[first:last], ids[used:], spans[2 * used :], words[used:], blanks[2 * used :]
        )
        written = process_window(program, scratch, text, bounds, out)
        if written < 0:
            store(scratch, DETAIL, ~written)
            return IDS_FULL, used
        store(scratch, ROW, last)
        store(scratch, USED, used + written)
        if load(cache_room, 0) < 0:
            return CACHE_FULL, used + written
    return DONE, load(scratch, USED)
