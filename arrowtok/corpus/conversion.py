"""Turns some columns of the inputs into new ones, and passes the rest through."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import pyarrow as pa

from arrowtok.corpus.failures import quoted, rows_of
from arrowtok.corpus.overlap import running_ahead
from arrowtok.corpus.reading import Batch, Input
from arrowtok.corpus.writing import Output
from arrowtok.errors import InputError


@dataclass
class Totals:
    rows: int = 0
    rows_written: int = 0
    text_bytes: int = 0
    tokens: int = 0
    counts: Counter[str] = field(default_factory=Counter)  # a stage's own figures

    def add(self, other: "Totals") -> None:
        self.rows += other.rows
        self.rows_written += other.rows_written
        self.text_bytes += other.text_bytes
        self.tokens += other.tokens
        self.counts.update(other.counts)


class Converted(NamedTuple):
    table: pa.Table
    totals: Totals


class Converter(Protocol):
    """Encoding or decoding."""

    columns: list[str]  # that it reads
    added_row_bytes: int  # see Input.batches
    metadata: dict[bytes, str]  # for the output file

    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        """The table with new columns appended. `rows_before` counts through all inputs."""


def convert_files(
    inputs: Sequence[Input],
    output: Output,
    converter: Converter,
    passing: pa.Schema,
    report: Callable[[Totals], None],
) -> Totals:
    """Reads, converts and writes in a thread each. `report` is given the totals so far."""
    added = _added_fields(inputs[0], converter)
    for new in added:
        if new.name in passing.names:
            raise InputError(
                f"{quoted(inputs[0].path)} already has a column {new.name!r}; "
                f"to replace it, pass --remove-column {new.name!r}"
            )
    schema = pa.schema([*passing, *added], (passing.metadata or {}) | converter.metadata)
    wanted = list(dict.fromkeys(passing.names + converter.columns))

    def convert(batches: Iterator[Batch]) -> Iterator[Converted]:
        rows_before = 0
        for batch in batches:
            with rows_of(batch.path, batch.first_row):
                table, totals = converter.convert(batch.table, rows_before)
            rows_before += len(batch.table)
            yield Converted(
                pa.Table.from_arrays(table.select(schema.names).columns, schema=schema), totals
            )

    batches = (b for source in inputs for b in source.batches(wanted, converter.added_row_bytes))
    totals = Totals()
    with (
        output.writer(schema, [f.name for f in added if pa.types.is_nested(f.type)]) as writer,
        closing(batches),
        running_ahead(batches) as read,
        running_ahead(convert(read)) as converted,
    ):
        for table, batch_totals in converted:
            writer.write_table(table)
            totals.add(batch_totals)
            report(totals)
    return totals


def _added_fields(source: Input, converter: Converter) -> list[pa.Field]:
    """Converts a table of no rows, which also finds bad options before the slow work."""
    empty = pa.Table.from_batches([], pa.schema(map(source.schema.field, converter.columns)))
    schema = converter.convert(empty, 0).table.schema
    return [new for new in schema if new not in list(empty.schema)]
