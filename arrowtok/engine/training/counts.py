"""How often each distinct piece occurs."""

import functools
from typing import NamedTuple

import numpy as np

from arrowtok.engine.engine import Engine
from arrowtok.engine.interfaces import Texts
from arrowtok.engine.piece_cache import MAX_TABLE_WORDS
from arrowtok.engine.scratch import Scratch, zeros_in_huge_pages
from arrowtok.engine.worker import (
    EMPTY_ARRAY,
    NO_OFFSET_ARRAYS,
    WINDOW_BYTES,
    row_error,
    too_long_error,
)
from arrowtok.errors import InputError
from arrowtok.kernels.arrays import Int32s, Int64s, frozen
from arrowtok.kernels.encode import rows
from arrowtok.kernels.runtime.scratch import ROW, TooLongError
from arrowtok.kernels.train import counts
from arrowtok.kernels.train.counts import DISTINCT, DONE, FIRST_RECORD, USED, CountTable

_FIRST_SLOTS = 1 << 12
_MANY_SLOTS = 1 << 19  # up to here a table grows fourfold
_WORDS_PER_SLOT = 4  # of records; only the pages that are touched cost anything


class PieceCounts(NamedTuple):
    """Distinct pieces with their counts, in the compact form that passes between workers."""

    records: Int64s
    distinct: int

    def to_arrays(self) -> tuple[Int64s, Int64s, Int64s]:
        """Where each piece begins and ends among the bytes of `records`, and its count."""
        begins, ends, totals = (np.empty(self.distinct, np.int64) for _ in range(3))
        counts.list_records(self.records, begins, ends, totals)
        return begins, ends, totals


class PieceCounter:
    """A table of counts that grows with the distinct pieces. For one thread at a time."""

    def __init__(self) -> None:
        self.table = _new_table(_FIRST_SLOTS, _FIRST_SLOTS * _WORDS_PER_SLOT)

    @functools.cached_property
    def scratch(self) -> Scratch:
        return Scratch()

    @functools.cached_property
    def short_table(self) -> Int32s:
        """The places of the records of recent short pieces."""
        return zeros_in_huge_pages(MAX_TABLE_WORDS).view(np.int32)

    def counts(self) -> PieceCounts:
        """A view of the counts, which holds until the next change."""
        state = self.table.state
        return PieceCounts(self.table.records[: state.item(USED)], state.item(DISTINCT))

    def add(self, other: PieceCounts) -> None:
        text, (begins, ends, totals) = frozen(other.records.view(np.uint8)), other.to_arrays()
        places, done = np.empty(counts.GROUP, np.int64), 0
        while True:
            done += counts.add_pieces(
                self.table, text, begins[done:], ends[done:], totals[done:], places
            )
            if done == other.distinct:
                return
            self.grow()

    def grow(self) -> None:
        """Enlarges the table. Records are added again in order, so each keeps its place."""
        old, done = self.counts(), self.table.state[DONE]
        slots, words = len(self.table.slots), len(self.table.records)
        if 2 * (old.distinct + counts.GROUP) > slots:
            slots *= 4 if slots < _MANY_SLOTS else 2
        else:
            words *= 2
        if (words := max(slots * _WORDS_PER_SLOT, words)) > counts.MAX_WORDS:
            raise InputError("there are too many distinct pieces to count; train on less text")
        self.table = _new_table(slots, words)
        self.add(old)
        self.table.state[DONE] = done


def count_pieces(engine: Engine, texts: Texts, counter: PieceCounter) -> None:
    """Counts the pieces that the engine would give its model, which excludes added tokens.

    After an error, some of the rows are counted.
    """
    scratch = counter.scratch
    scratch.words[ROW] = 0
    preprocessor = engine.preprocessor.step(split_special=False, with_offsets=False, cuts=[])
    lengths, cache_room = np.empty(len(texts.offsets) - 1, np.int64), np.zeros(1, np.int64)
    while True:
        program = counts.count_window(preprocessor, counter.table, counter.short_table)
        try:
            status, _ = scratch.run(
                rows.run_rows, program.address, cache_room, *texts, WINDOW_BYTES, lengths,
                EMPTY_ARRAY, *NO_OFFSET_ARRAYS,
            )  # fmt: skip
        except TooLongError:
            raise too_long_error(texts, scratch.words) from None
        if status == rows.DONE:
            return
        if status != rows.IDS_FULL:
            raise row_error(status, texts, scratch.words)
        counter.grow()


def _new_table(slots: int, words: int) -> CountTable:
    records = zeros_in_huge_pages(words, touched=0)
    return CountTable(zeros_in_huge_pages(slots), records, np.array([FIRST_RECORD, 0, 0], np.int64))
