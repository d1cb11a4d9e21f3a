"""One pass over the data, which feeds the tally of every tokenizer."""

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import layout, texts
from arrowtok.errors import InputError, RowError
from arrowtok.kernels.arrays import Int64s
from arrowtok.reports.batches import Batch
from arrowtok.reports.groups import FIRST_NAMED_GROUP, NULL_GROUP, OTHERS_GROUP, Groups
from arrowtok.reports.tally import Tally, grown

STEP_ROWS = 1 << 18


class Survey:
    """Holds the counts that no tokenizer changes, by group."""

    def __init__(self, tallies: list[Tally], max_groups: int, step_bytes: int) -> None:
        self._tallies, self._step_bytes = tallies, step_bytes
        self.groups = Groups(max_groups)
        self.is_grouped, self.rejected_rows = False, 0
        self.rows, self.null_rows, self.empty_rows, self.bytes = np.zeros((4, 0), np.int64)
        self._make_room()

    def add(self, batch: Batch) -> None:
        self.is_grouped |= batch.groups is not None
        self.rejected_rows += batch.rejected
        for first in range(0, len(batch.texts), STEP_ROWS):
            column = batch.texts[first : first + STEP_ROWS]
            if batch.groups is None:
                groups = np.full(len(column), NULL_GROUP, np.int64)
            else:
                groups = self.groups.number(batch.groups[first : first + STEP_ROWS])
                self._make_room()
            rows_before = int(self.rows.sum())
            tallies = self._tallies if batch.ids is None else []
            if batch.ids is not None:
                ids = batch.ids[first : first + STEP_ROWS]
                for tally in self._tallies:
                    tally.add_encoded(ids.drop_null(), groups[np.asarray(ids.is_valid())])
            try:
                self._add_column(column, groups, tallies)
            except RowError as error:
                if batch.place is None:
                    raise error.moved(rows_before) from None
                raise InputError(f"{batch.place(first + error.row)}: {error.problem}") from None

    def order(self) -> list[int]:
        """The groups that have rows: the named ones, largest first, then the two that are not."""
        names = self.groups.names
        named = range(FIRST_NAMED_GROUP, len(names))
        largest = sorted(named, key=lambda group: (-self.bytes[group], names[group]))
        return [group for group in (*largest, OTHERS_GROUP, NULL_GROUP) if self.rows[group]]

    def _make_room(self) -> None:
        counts = self.rows, self.null_rows, self.empty_rows, self.bytes
        self.rows, self.null_rows, self.empty_rows, self.bytes = (
            grown(by_group, len(self.groups)) for by_group in counts
        )
        for tally in self._tallies:
            tally.make_room(len(self.groups))

    def _add_column(self, column: layout.Column, groups: Int64s, tallies: list[Tally]) -> None:
        first = 0
        for block in texts.read(column).blocks:
            try:
                self._add_block(block, groups[first : first + block.rows], tallies)
            except RowError as error:
                row = first + layout.row_among_all(error.row, block.valid)
                raise RowError(row, error.problem) from None
            first += block.rows

    def _add_block(self, block: texts.Block, groups: Int64s, tallies: list[Tally]) -> None:
        np.add.at(self.rows, groups, 1)
        if block.valid is not None:
            np.add.at(self.null_rows, groups[~block.valid], 1)
            groups = groups[block.valid]
        data, offsets = block.load()
        sizes = np.diff(offsets)
        np.add.at(self.bytes, groups, sizes)
        np.add.at(self.empty_rows, groups[sizes == 0], 1)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
        present = pa.Array.from_buffers(pa.large_binary(), len(sizes), buffers)
        for start, stop in layout.spans_within(offsets, self._step_bytes):
            try:
                for tally in tallies:
                    tally.add(present[start:stop], groups[start:stop])
            except RowError as error:
                raise error.moved(start) from None
