"""The rows of a task: taken in any number, so that a shard can end anywhere, and then converted.

Rows are counted as the user counts them: those that could not be parsed are among them.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from arrowtok.core.columns.layout import size_of
from arrowtok.core.columns.tables import IDS, SOURCE_ROW
from arrowtok.errors import InputError, RowError
from arrowtok.io.filesystem.errors import quoted
from arrowtok.io.formats.base import Batch, Place, Rejection
from arrowtok.kernels.arrays import Int64s
from arrowtok.pipeline.conversions import Conversion, Converted
from arrowtok.shards.summary import Totals


class RowRange(NamedTuple):
    batch: Batch
    start: int
    stop: int
    rows_before: int  # before `start`, through all inputs

    @property
    def rows(self) -> int:
        return self.stop - self.start

    @property
    def input_bytes(self) -> int:
        whole, rows = self.batch.input_bytes, max(_rows_of(self.batch), 1)
        return whole * self.stop // rows - whole * self.start // rows

    def runs(self) -> Iterator[range | Rejection]:
        """In order: rows of the batch's table, and the unreadable rows between them."""
        unreadable = self.batch.unreadable
        first, last = (
            bisect_left(range(len(unreadable)), edge, key=lambda i: unreadable[i][0] + i)
            for edge in (self.start, self.stop)
        )
        row = self.start - first
        for position, rejection in unreadable[first:last]:
            if position > row:
                yield range(row, position)
            yield rejection
            row = position
        if self.stop - last > row:
            yield range(row, self.stop - last)


class Rows:
    def __init__(
        self,
        batches: Iterator[Batch],
        rows_before: int,
        added_row_bytes: int,
        confirm: Callable[[], None],
    ) -> None:
        """`confirm` raises if the files have changed."""
        self._confirm = confirm
        self._batches, self._rows_before = filter(_rows_of, map(self._noted, batches)), rows_before
        self._counts: Counter[str] = Counter()
        self._added_row_bytes = added_row_bytes
        self._rest: RowRange | None = None
        self.position = 0  # rows handed out
        self.file_rows: Counter[int] = Counter()  # of each input, as far as they have been read

    @property
    def number(self) -> int:
        """Of the next row."""
        return self._rows_before + self.position

    def has_more(self) -> bool:
        return self._ahead() is not None

    def settled(self) -> Counter[str]:
        """Vouches for the rows so far, and gives what reading has counted since the last call."""
        self.has_more()
        self._confirm()
        counts, self._counts = self._counts, Counter()
        return counts

    def _noted(self, batch: Batch) -> Batch:
        self._counts.update(batch.counts)
        for file, rows in batch.file_rows:
            self.file_rows[file] += rows
        return batch

    def take(self, *, rows: float = math.inf, size: float = math.inf) -> Iterator[RowRange]:
        """The next rows, up to that many, or to about that many bytes in memory."""
        while rows > 0 and size > 0 and (rest := self._ahead()):
            row_bytes = 1 + self._added_row_bytes + size_of(rest.batch.table) / _rows_of(rest.batch)
            taken = math.ceil(min(rest.rows, rows, size / row_bytes))
            rows, size, cut = rows - taken, size - taken * row_bytes, rest.start + taken
            self.position += taken
            self._rest = RowRange(rest.batch, cut, rest.stop, rest.rows_before + taken)
            yield rest._replace(stop=cut)

    def _ahead(self) -> RowRange | None:
        if self._rest is None or not self._rest.rows:
            batch, rows_before = next(self._batches, None), self._rows_before + self.position
            self._rest = None if batch is None else RowRange(batch, 0, _rows_of(batch), rows_before)
        return self._rest


def _rows_of(batch: Batch) -> int:
    return len(batch.table) + len(batch.unreadable)


class Sifted(NamedTuple):
    table: pa.Table
    totals: Totals
    rejections: list[Rejection]
    numbers: list[Int64s]  # for each row of the table, that of the row which it came from


Misfits = Callable[[pa.Table], dict[int, str]]  # the converted rows that cannot be written, and why


class _Bad(NamedTuple):
    place: Place
    problem: str
    column: str = ""  # as in "column 'text'"
    row: pa.Table | None = None  # as far as it could be read


def described(place: Place, column: str, problem: str) -> str:
    return f"{', '.join(filter(None, [quoted(place.file), column, place.position]))}: {problem}"


def sift(
    rows: RowRange, conversion: Conversion, schema: pa.Schema, misfits: Misfits, can_skip: bool
) -> Sifted:
    """Converts the good rows, and fails on, skips or nulls the bad. `schema` picks the columns."""
    tables, rejections, on_error = [], [], conversion.options["on_error"]
    totals, numbers = Totals(input_bytes=rows.input_bytes), []
    for outcome in _outcomes(rows, conversion, misfits):
        if isinstance(outcome, Converted):
            columns = outcome.table.select(schema.names).columns
            # Ids that are narrow already go to a trainer's file as they are.
            is_narrow = schema.names == [IDS] and columns[0].type == pa.list_(pa.uint16())
            tables.append(
                pa.table({IDS: columns[0]})
                if is_narrow
                else pa.Table.from_arrays(columns, schema=schema)
            )
            own = np.arange(len(outcome.table)) if outcome.sources is None else outcome.sources
            numbers.append(rows.rows_before + totals.rows + own)
            totals.add(outcome.totals)
            continue
        if on_error == "fail":
            fault = described(outcome.place, outcome.column, outcome.problem)
            advice = "; to go on without such rows, pass on_error=skip" if can_skip else ""
            raise InputError(fault + advice)
        if on_error == "null":
            source_row = rows.rows_before + totals.rows
            numbers.append(np.array([source_row]))
            tables.append(_nulled(outcome.row, source_row, conversion, schema))
        problem = ": ".join(filter(None, [outcome.column, outcome.problem]))
        rejections.append(Rejection(outcome.place, problem))
        totals.add(Totals(rows=1, rows_rejected=1))
    table = pa.concat_tables(tables) if tables else pa.Table.from_batches([], schema)
    # Chunks decide where pages end, and the order in which bad rows are found must not.
    return Sifted(table.combine_chunks() if rejections else table, totals, rejections, numbers)


def _outcomes(
    rows: RowRange, conversion: Conversion, misfits: Misfits
) -> Iterator[Converted | _Bad]:
    rows_before = rows.rows_before
    for run in rows.runs():
        if isinstance(run, range):
            yield from _isolated(rows.batch, run, rows_before - run.start, conversion, misfits)
            rows_before += len(run)
        else:
            yield _Bad(run.place, run.problem, row=run.row)
            rows_before += 1


def _isolated(
    batch: Batch, rows: range, shift: int, conversion: Conversion, misfits: Misfits
) -> Iterator[Converted | _Bad]:
    """What lies around a bad row is tried again in halves, so n bad rows cost n log n, not n²."""
    if not rows:
        return
    try:
        converted = conversion.convert_chosen(
            batch.table[rows.start : rows.stop], shift + rows.start
        )
    except RowError as error:
        problems, column, parts = {error.row: error.problem}, error.place, _halves
    else:
        if not (problems := misfits(converted.table)):
            yield converted
            return
        if converted.sources is not None:
            problems = {int(converted.sources[row]): why for row, why in problems.items()}
        column, parts = "", lambda rows: (rows,)  # all the bad ones are known
    start = 0
    for index in [*problems, len(rows)]:
        for part in parts(rows[start:index]):
            yield from _isolated(batch, part, shift, conversion, misfits)
        if index in problems:
            row = rows[index]
            yield _Bad(batch.place(row), problems[index], column, batch.table.slice(row, 1))
        start = index + 1


def _halves(rows: range) -> tuple[range, ...]:
    return rows[: len(rows) // 2], rows[len(rows) // 2 :]


def _nulled(
    row: pa.Table | None, source_row: int, conversion: Conversion, schema: pa.Schema
) -> pa.Table:
    """One row that keeps only the columns that the conversion neither reads nor makes."""

    def column(field: pa.Field) -> pa.Array | pa.ChunkedArray:
        if row is not None and field.name in {*row.column_names} - {*conversion.columns}:
            return row[field.name]
        if field.name == SOURCE_ROW and field.name not in conversion.schema.names:
            return pa.array([source_row], field.type)
        return pa.nulls(1, field.type)

    return pa.Table.from_arrays(list(map(column, schema)), schema=schema)
