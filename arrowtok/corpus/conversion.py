"""Turns some columns of the inputs into new ones, and passes the rest through."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import pyarrow as pa
import pyarrow.compute as pc


@dataclass
class Totals:
    rows: int = 0  # of the input, rejected ones included
    rows_written: int = 0
    text_bytes: int = 0
    tokens: int = 0
    counts: Counter[str] = field(default_factory=Counter)  # a stage's own figures
    rows_rejected: int = 0
    input_bytes: int = 0  # as stored, for progress

    def add(self, other: "Totals") -> None:
        self.rows += other.rows
        self.rows_written += other.rows_written
        self.text_bytes += other.text_bytes
        self.tokens += other.tokens
        self.counts.update(other.counts)
        self.rows_rejected += other.rows_rejected
        self.input_bytes += other.input_bytes


Report = Callable[[Totals], None]  # is told of each further piece of work that is done


def ignore(done: Totals) -> None:
    """A Report."""


class Converted(NamedTuple):
    table: pa.Table
    totals: Totals


class Converter(Protocol):
    """Encoding or decoding. A RowError from `convert` marks a bad row."""

    columns: list[str]  # that it reads
    added_row_bytes: int  # what a row gains however short it is, as by padding

    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        """The table with new columns appended. `rows_before` counts through all inputs."""


def total(numbers: pa.Array | pa.ChunkedArray) -> int:
    return pc.sum(numbers).as_py() or 0


def stored_ids(table: pa.Table | pa.RecordBatch) -> int:
    if "input_ids" not in table.schema.names:
        return 0
    return total(pc.list_value_length(table["input_ids"]))
