"""Counts a corpus's rows and bytes by group, and feeds its texts to each tokenizer's counts."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowtok.core.columns import layout, texts
from arrowtok.errors import InputError, InputTypeError, RowError
from arrowtok.kernels.arrays import Int64s
from arrowtok.reports.batches import TextBatch
from arrowtok.reports.token_counts import TokenCounts, grow
from arrowtok.util.messages import option

STEP_ROWS = 1 << 18
OTHERS = "(other groups)"
NULL_GROUP, OTHERS_GROUP, FIRST_NAMED_GROUP = range(3)


class Groups:
    """Numbers the values that rows are grouped by. Those after the first `max_groups` share one."""

    def __init__(self, max_groups: int) -> None:
        self._max_groups = max_groups
        self._known = pa.array([], pa.large_string())

    def __len__(self) -> int:
        return FIRST_NAMED_GROUP + len(self._known)

    @property
    def names(self) -> list[str | None]:
        return [None, OTHERS, *self._known.to_pylist()]

    def assign(self, values: layout.Column) -> Int64s:
        """Gives each value its group's number, and adds groups while there is room."""
        names = _as_text(values)
        if room := self._max_groups - len(self._known):
            distinct = pc.unique(names).drop_null()
            new = distinct.filter(pc.invert(pc.is_in(distinct, self._known)))
            self._known = pa.concat_arrays([self._known, new[:room]])
        indexes = pc.index_in(names, self._known)
        indexes = indexes.fill_null(OTHERS_GROUP - FIRST_NAMED_GROUP)
        numbers = np.asarray(indexes).astype(np.int64) + FIRST_NAMED_GROUP
        return np.where(np.asarray(names.is_null()), NULL_GROUP, numbers)


def _as_text(values: layout.Column) -> layout.Column:
    try:
        if pa.types.is_dictionary(values.type):  # Arrow cannot decode one of string views
            values = values.cast(pa.dictionary(pa.int64(), pa.large_string()))
        names = values.cast(pa.large_string())
        names.validate(full=True)  # Parquet's reader lets any bytes pass as a string
        return names
    except layout.BAD_DATA_ERRORS as error:
        raise InputTypeError(
            f"cannot group by a column of {str(values.type)!r:.200} ({error}); choose one of text, "
            f"numbers or dates with {option('group_by')}"
        ) from None


class CorpusCounts:
    """The running counts, by group, that are the same for every tokenizer."""

    def __init__(self, token_counts: list[TokenCounts], max_groups: int, step_bytes: int) -> None:
        self.token_counts, self._step_bytes = token_counts, step_bytes
        self.groups = Groups(max_groups)
        self.is_grouped, self.rejected_rows = False, 0
        self.rows, self.null_rows, self.empty_rows, self.bytes = np.zeros((4, 0), np.int64)
        self._reserve_groups()

    def add(self, batch: TextBatch) -> None:
        """Counts a batch. Its texts are encoded, unless it brings their ids."""
        self.is_grouped |= batch.groups is not None
        self.rejected_rows += batch.rejected
        for first in range(0, len(batch.texts), STEP_ROWS):
            column = batch.texts[first : first + STEP_ROWS]
            if batch.groups is None:
                groups = np.full(len(column), NULL_GROUP, np.int64)
            else:
                groups = self.groups.assign(batch.groups[first : first + STEP_ROWS])
                self._reserve_groups()
            rows_before = int(self.rows.sum())
            token_counts = self.token_counts if batch.ids is None else []
            if batch.ids is not None:
                ids = batch.ids[first : first + STEP_ROWS]
                for counts in self.token_counts:
                    counts.add_encoded(ids.drop_null(), groups[np.asarray(ids.is_valid())])
            try:
                self._add_column(column, groups, token_counts)
            except RowError as error:
                if batch.place is None:
                    raise error.moved(rows_before) from None
                raise InputError(f"{batch.place(first + error.row)}: {error.problem}") from None

    def sorted_groups(self) -> list[int]:
        """The groups that have rows: named ones by size, then the other groups, then null."""
        names = self.groups.names
        named = range(FIRST_NAMED_GROUP, len(names))
        largest = sorted(named, key=lambda group: (-self.bytes[group], names[group]))
        return [group for group in (*largest, OTHERS_GROUP, NULL_GROUP) if self.rows[group]]

    def _reserve_groups(self) -> None:
        arrays = self.rows, self.null_rows, self.empty_rows, self.bytes
        self.rows, self.null_rows, self.empty_rows, self.bytes = (
            grow(by_group, len(self.groups)) for by_group in arrays
        )
        for counts in self.token_counts:
            counts.reserve_groups(len(self.groups))

    def _add_column(
        self, column: layout.Column, groups: Int64s, token_counts: list[TokenCounts]
    ) -> None:
        first = 0
        for block in texts.read(column).blocks:
            try:
                self._add_block(block, groups[first : first + block.rows], token_counts)
            except RowError as error:
                row = first + layout.nth_valid_row(error.row, block.valid)
                raise RowError(row, error.problem) from None
            first += block.rows

    def _add_block(
        self, block: texts.Block, groups: Int64s, token_counts: list[TokenCounts]
    ) -> None:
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
        for start, stop in layout.split_by_size(offsets, self._step_bytes):
            try:
                for counts in token_counts:
                    counts.add(present[start:stop], groups[start:stop])
            except RowError as error:
                raise error.moved(start) from None
