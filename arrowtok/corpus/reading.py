"""Reads Parquet files in batches of about the same size in bytes."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from arrowtok.columns.texts import is_text
from arrowtok.corpus.failures import quoted, storage_errors
from arrowtok.errors import ArrowtokError, InputError, InputTypeError

BATCH_BYTES = 4 << 20
# Parquet does not say how long a row is before it is read, so a batch is gathered in steps.
# The limit on a step's rows bounds the surprise when long rows follow short ones.
STEP_BYTES = 1 << 20
STEP_ROWS = 256
READ_BUFFER_BYTES = 1 << 20


class Content(NamedTuple):
    """What a column must hold."""

    name: str
    fits: Callable[[pa.DataType], bool]


TEXT = Content("text", is_text)


class Batch(NamedTuple):
    table: pa.Table
    path: Path
    first_row: int  # counted in that file


@dataclass(frozen=True)
class Input:
    """What a file's footer says. It holds nothing open, so there may be thousands."""

    path: Path
    schema: pa.Schema
    rows: int

    @classmethod
    def inspect(cls, path: Path) -> "Input":
        if path.exists() and not path.is_file():
            raise InputError(
                f"{quoted(path)} is not a regular file; name Parquet files, as in FOLDER/*.parquet"
            )
        with _opened(path) as file:
            schema, rows = file.schema_arrow, file.metadata.num_rows
            repeated = [name for name, count in Counter(schema.names).items() if count > 1]
        if repeated:
            raise InputError(f"{quoted(path)} has two columns named {repeated[0]!r}; rename one")
        return cls(path, schema, rows)

    def require(self, column: str, option: str, content: Content) -> None:
        """`option` is the keyword that chose the column."""
        if column not in self.schema.names:
            error: type[ArrowtokError] = InputError
            problem = f"there is no column {column!r}"
        elif not content.fits(self.schema.field(column).type):
            error, problem = InputTypeError, f"column {column!r} does not hold {content.name}"
        else:
            return
        columns = ", ".join(f"{field.name!r} ({field.type})" for field in self.schema)
        raise error(f"{quoted(self.path)}: {problem}; choose one with {option}= from: {columns}")

    def batches(self, columns: Sequence[str], added_row_bytes: int = 0) -> Iterator[Batch]:
        """`added_row_bytes` is what a row will gain however short it is, as by padding."""
        steps: list[pa.RecordBatch] = []
        size = first_row = rows = 0
        with _opened(self.path) as file:
            for step, step_bytes in _steps(file, columns, added_row_bytes):
                steps.append(step)
                size += step_bytes
                rows += len(step)
                if size >= BATCH_BYTES:
                    yield Batch(pa.Table.from_batches(steps), self.path, first_row)
                    steps, size, first_row = [], 0, rows
        if rows != self.rows:
            raise InputError(
                f"{quoted(self.path)} is damaged: it should hold {self.rows} rows, but has {rows}"
            )
        if steps:
            yield Batch(pa.Table.from_batches(steps), self.path, first_row)


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    advice = "it is not a Parquet file, or is cut off or damaged"
    with storage_errors(f"read {quoted(path)}", advice), pa.OSFile(os.fsencode(path)) as source:
        # With the default buffering, a whole row group is read at once.
        yield pq.ParquetFile(
            source, pre_buffer=False, buffer_size=READ_BUFFER_BYTES, page_checksum_verification=True
        )


def _steps(
    file: pq.ParquetFile, columns: Sequence[str], added_row_bytes: int
) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Small runs of rows with their sizes. Each run's length follows from the run before."""
    rows = 1
    # One group at a time, because Arrow cannot join nested dictionaries of several groups.
    for group in range(file.num_row_groups):
        for step in file.iter_batches(rows, [group], columns, use_threads=False):
            size, dictionary_bytes = _sizes(step)
            size += added_row_bytes * len(step)
            row_bytes = size // max(len(step), 1) + 1
            # Arrow copies each dictionary at every step, so a step must be worth that much.
            wanted = max(min(STEP_BYTES // row_bytes, STEP_ROWS), dictionary_bytes // row_bytes, 1)
            rows = min(wanted, 2 * rows)
            file.reader.set_batch_size(rows)
            yield step, size


def _sizes(step: pa.RecordBatch) -> tuple[int, int]:
    """The bytes of the rows with dictionaries spelled out, and the bytes of the dictionaries."""
    size, dictionary_bytes = step.get_total_buffer_size(), 0
    for column in step.columns:
        if isinstance(column, pa.DictionaryArray) and len(column.dictionary):
            stored = column.dictionary.get_total_buffer_size()
            size += stored * len(step) // len(column.dictionary) - stored
            dictionary_bytes += stored
    return size, dictionary_bytes
