"""Rows that were read, and where each came from."""

import bisect
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
import pyarrow as pa

from arrowtok.corpus.failures import quoted

BATCH_BYTES = 4 << 20


class Place(msgspec.Struct, frozen=True, omit_defaults=True):
    file: str
    row: int | None = None  # from 0, in a file that is not read by lines
    line: int | None = None  # from 1, where the row begins

    @property
    def position(self) -> str:
        known = [("line", self.line), ("row", self.row)]
        return ", ".join(f"{unit} {number}" for unit, number in known if number is not None)

    def __str__(self) -> str:
        return f"{quoted(self.file)}, {self.position}"


class Rejection(msgspec.Struct, frozen=True):
    place: Place
    problem: str

    def __str__(self) -> str:
        return f"{self.place}: {self.problem}"


class Batch(NamedTuple):
    table: pa.Table
    place: Callable[[int], Place]  # of a row of the table
    # Rows that could not be parsed, each with the row of the table that it stood before.
    unreadable: Sequence[tuple[int, Rejection]] = ()
    input_bytes: int = 0


def joined(batches: Sequence[Batch]) -> Batch:
    starts = [0, *itertools.accumulate(len(batch.table) for batch in batches[:-1])]
    places = [batch.place for batch in batches]

    def place(row: int) -> Place:
        index = bisect.bisect_right(starts, row) - 1
        return places[index](row - starts[index])

    unreadable = [
        (start + row, rejection)
        for start, batch in zip(starts, batches, strict=True)
        for row, rejection in batch.unreadable
    ]
    table = pa.concat_tables(batch.table for batch in batches)
    return Batch(table, place, unreadable, sum(batch.input_bytes for batch in batches))


def table_bytes(table: pa.Table) -> int:
    """With dictionaries spelled out."""
    size = 0
    for column in table.columns:
        if not pa.types.is_dictionary(column.type):
            size += column.nbytes
            continue
        for chunk in column.chunks:
            size += chunk.dictionary.nbytes * len(chunk) // max(len(chunk.dictionary), 1)
    return size
