"""Converts the good rows of a span, and fails on, skips or nulls the bad ones."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import pyarrow as pa

from arrowtok.columns.tables import SOURCE_ROW
from arrowtok.corpus.conversion import Converted, Converter, Totals
from arrowtok.corpus.failures import quoted
from arrowtok.corpus.inputs import Batch, Place, Rejection
from arrowtok.corpus.spans import Span
from arrowtok.errors import InputError, RowError

OnError = Literal["fail", "skip", "null"]


class Sifted(NamedTuple):
    table: pa.Table
    totals: Totals
    rejections: list[Rejection]


class _Bad(NamedTuple):
    place: Place
    problem: str
    column: str = ""  # as in "column 'text'"
    row: int | None = None  # in the batch's table, if it could be read


def described(place: Place, column: str, problem: str) -> str:
    return f"{', '.join(filter(None, [quoted(place.file), column, place.position]))}: {problem}"


def sift(span: Span, converter: Converter, schema: pa.Schema, on_error: OnError) -> Sifted:
    """`schema` picks the columns of the result."""
    tables, rejections = [], []
    totals = Totals(input_bytes=span.input_bytes)
    for outcome in _outcomes(span, converter):
        if isinstance(outcome, Converted):
            tables.append(_conformed(outcome.table, schema))
            totals.add(outcome.totals)
            continue
        if on_error == "fail":
            fault = described(outcome.place, outcome.column, outcome.problem)
            raise InputError(f"{fault}; to go on without such rows, pass on_error=skip")
        if on_error == "null":
            source_row = span.rows_before + totals.rows
            tables.append(_nulled(span.batch, outcome.row, source_row, converter, schema))
        problem = ": ".join(filter(None, [outcome.column, outcome.problem]))
        rejections.append(Rejection(outcome.place, problem))
        totals.add(Totals(rows=1, rows_rejected=1))
    table = pa.concat_tables(tables) if tables else pa.Table.from_batches([], schema)
    # Chunks decide where pages end, and the order in which bad rows are found must not.
    return Sifted(table.combine_chunks() if rejections else table, totals, rejections)


def _outcomes(span: Span, converter: Converter) -> Iterator[Converted | _Bad]:
    rows_before = span.rows_before
    for run in span.runs():
        if isinstance(run, range):
            yield from _isolated(span.batch, run, rows_before - run.start, converter)
            rows_before += len(run)
        else:
            yield _Bad(run.place, run.problem)
            rows_before += 1


def _isolated(
    batch: Batch, rows: range, shift: int, converter: Converter
) -> Iterator[Converted | _Bad]:
    """What lies around a bad row is tried again in halves, so n bad rows cost n log n, not n²."""
    if not rows:
        return
    try:
        converted = converter.convert(batch.table[rows.start : rows.stop], shift + rows.start)
    except RowError as error:
        index, problem, column = error.row, error.problem, error.place
    else:
        yield converted
        return
    for half in _halves(rows[:index]):
        yield from _isolated(batch, half, shift, converter)
    yield _Bad(batch.place(rows[index]), problem, column, rows[index])
    for half in _halves(rows[index + 1 :]):
        yield from _isolated(batch, half, shift, converter)


def _halves(rows: range) -> tuple[range, range]:
    return rows[: len(rows) // 2], rows[len(rows) // 2 :]


def _conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    return pa.Table.from_arrays(table.select(schema.names).columns, schema=schema)


def _nulled(
    batch: Batch, row: int | None, source_row: int, converter: Converter, schema: pa.Schema
) -> pa.Table:
    """One row that keeps only the columns that the converter neither reads nor makes."""
    passing = [] if row is None else set(batch.table.column_names) - set(converter.columns)

    def column(field: pa.Field) -> pa.Array | pa.ChunkedArray:
        if field.name in passing:
            return batch.table[field.name].slice(row, 1)
        if field.name == SOURCE_ROW and field.name not in batch.table.column_names:
            return pa.array([source_row], field.type)
        return pa.nulls(1, field.type)

    return pa.Table.from_arrays(list(map(column, schema)), schema=schema)
