"""Converts a range of rows, and applies `on_error` to those that cannot be read or converted."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from arrowtok.core.columns.tables import IDS, SOURCE_ROW
from arrowtok.errors import InputError, RowError
from arrowtok.io.filesystem.errors import quoted
from arrowtok.io.formats.interfaces import Batch, Place, Rejection
from arrowtok.kernels.arrays import Int64s
from arrowtok.pipeline.conversions import Conversion, Converted
from arrowtok.pipeline.rows import RowRange
from arrowtok.shards.summary import Totals
from arrowtok.util.messages import option

Validator = Callable[
    [pa.Table], dict[int, str]
]  # the converted rows that cannot be written, and why


class ConvertedRange(NamedTuple):
    table: pa.Table
    totals: Totals
    rejections: list[Rejection]
    numbers: list[Int64s]  # for each row of the table, that of the input row which it came from


class BadRow(NamedTuple):
    place: Place
    problem: str
    column: str = ""  # as in "column 'text'"
    row: pa.Table | None = None  # as far as it could be read

    def __str__(self) -> str:
        where = filter(None, [quoted(self.place.file), self.column, self.place.position])
        return f"{', '.join(where)}: {self.problem}"


def convert_range(
    rows: RowRange, conversion: Conversion, schema: pa.Schema, validate: Validator, can_skip: bool
) -> ConvertedRange:
    """Converts the good rows to `schema`, and fails on, skips or nulls the bad ones."""
    tables, rejections, on_error = [], [], conversion.options["on_error"]
    totals, numbers = Totals(input_bytes=rows.input_bytes), []
    for outcome in _convert_all(rows, conversion, validate):
        number = rows.rows_before + totals.rows
        if isinstance(outcome, Converted):
            tables.append(_select(outcome.table, schema))
            sources = np.arange(len(outcome.table)) if outcome.sources is None else outcome.sources
            numbers.append(number + sources)
            totals.add(outcome.totals)
            continue
        if on_error == "fail":
            advice = f"; to go on without such rows, pass {option('on_error', 'skip')}"
            raise InputError(f"{outcome}{advice if can_skip else ''}")
        if on_error == "null":
            numbers.append(np.array([number]))
            tables.append(_null_row(outcome.row, number, conversion, schema))
        problem = ": ".join(filter(None, [outcome.column, outcome.problem]))
        rejections.append(Rejection(outcome.place, problem))
        totals.add(Totals(rows=1, rows_rejected=1))
    table = pa.concat_tables(tables) if tables else pa.Table.from_batches([], schema)
    if rejections:  # chunks decide where pages end, and the order of finding bad rows must not
        table = table.combine_chunks()
    return ConvertedRange(table, totals, rejections, numbers)


def _select(table: pa.Table, schema: pa.Schema) -> pa.Table:
    columns = table.select(schema.names).columns
    # Ids that are narrow already go to a trainer's file as they are.
    if schema.names == [IDS] and columns[0].type == pa.list_(pa.uint16()):
        return pa.table({IDS: columns[0]})
    return pa.Table.from_arrays(columns, schema=schema)


def _convert_all(
    rows: RowRange, conversion: Conversion, validate: Validator
) -> Iterator[Converted | BadRow]:
    rows_before = rows.rows_before
    for item in rows.split():
        if isinstance(item, range):
            offset = rows_before - item.start
            yield from _convert_around_errors(rows.batch, item, offset, conversion, validate)
            rows_before += len(item)
        else:
            yield BadRow(item.place, item.problem, row=item.row)
            rows_before += 1


def _convert_around_errors(
    batch: Batch, rows: range, offset: int, conversion: Conversion, validate: Validator
) -> Iterator[Converted | BadRow]:
    """Yields, in order, the converted runs of good rows and the bad rows between them.

    A RowError names its row, so there is nothing to search for. But the rows on either side may
    hide more errors, so they are retried in halves: n bad rows then cost n log n, and not n².
    """
    if not rows:
        return
    try:
        table = batch.table[rows.start : rows.stop]
        converted = conversion.filter_and_convert(table, offset + rows.start)
    except RowError as error:
        problems, column, may_be_more = {error.row: error.problem}, error.place, True
    else:
        if not (problems := validate(converted.table)):
            yield converted
            return
        if converted.sources is not None:
            problems = {int(converted.sources[row]): why for row, why in problems.items()}
        column, may_be_more = "", False
    start = 0
    for index in [*problems, len(rows)]:
        between = rows[start:index]
        middle = len(between) // 2 if may_be_more else 0
        for half in between[:middle], between[middle:]:
            yield from _convert_around_errors(batch, half, offset, conversion, validate)
        if index in problems:
            row = rows[index]
            yield BadRow(batch.place(row), problems[index], column, batch.table.slice(row, 1))
        start = index + 1


def _null_row(
    row: pa.Table | None, number: int, conversion: Conversion, schema: pa.Schema
) -> pa.Table:
    """One row that is null in every column that the conversion reads or makes."""

    def column(field: pa.Field) -> pa.Array | pa.ChunkedArray:
        if row is not None and field.name in {*row.column_names} - {*conversion.columns}:
            return row[field.name]
        if field.name == SOURCE_ROW and field.name not in conversion.schema.names:
            return pa.array([number], field.type)
        return pa.nulls(1, field.type)

    return pa.Table.from_arrays(list(map(column, schema)), schema=schema)
