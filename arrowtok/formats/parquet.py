"""Parquet files. A row's position is its number."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from arrowtok.columns.tables import IDS, stored_ids
from arrowtok.errors import InputError
from arrowtok.formats.base import BaseWriter, Chunk, Extent, Made, Place, Survey, TableReader

# Parquet does not say how long a row is before it is read, so rows are read in steps.
# The limit on a step's rows bounds the surprise when long rows follow short ones.
STEP_BYTES = 1 << 20
STEP_ROWS = 256
READ_BUFFER_BYTES = 1 << 20
REMOTE_BUFFER_BYTES = 8 << 20


class Reader(TableReader):
    damaged = "it is not a Parquet file, or is cut off or damaged"

    @functools.cached_property
    def _parquet(self) -> pq.ParquetFile:
        size = READ_BUFFER_BYTES if self.entry.location.is_local else REMOTE_BUFFER_BYTES
        # With the default buffering, a whole row group is read at once.
        return pq.ParquetFile(
            self.file, pre_buffer=False, buffer_size=size, page_checksum_verification=True
        )

    def survey(self, budget: int) -> Survey:
        return self._survey(self._parquet.schema_arrow, self._parquet.metadata.num_rows)

    def extents(self) -> list[Extent]:
        extents, start = [], 0
        for group in self._groups():
            size = sum(group.column(i).total_compressed_size for i in range(group.num_columns))
            extents.append(Extent(start, start + group.num_rows, size))
            start += group.num_rows
        return extents

    def chunks(self, origin: int) -> Iterator[Chunk]:
        paths = self.selection.paths(self.entry, self._parquet.schema_arrow)
        leaves = self._leaves({path[0] for path in paths.values()})
        rows = self._parquet.metadata.num_rows
        stop = 0
        for index, group in enumerate(self._groups()):
            row, stop = stop, stop + group.num_rows
            if stop <= origin:
                continue
            self._check_sizes(index, group, leaves)
            for steps in _gathered(_steps(self._parquet, index, leaves)):
                table = pa.Table.from_batches(steps)
                place = functools.partial(_place, self.entry.name, row)
                numbers, row = np.arange(row, row + len(table) + 1), row + len(table)
                size = self.file.size() * len(table) // max(rows, 1)
                yield self._table_chunk(table, paths, numbers, size, place)
            self._check_rows(row, stop)
        self._check_rows(stop, rows)

    def _groups(self) -> Iterator[pq.RowGroupMetaData]:
        metadata = self._parquet.metadata
        return map(metadata.row_group, range(metadata.num_row_groups))

    def _leaves(self, columns: set[str]) -> list[int]:
        """By number, because Arrow takes the name "a.b" for both a column and a nested field."""
        paths = self._parquet.reader.column_paths
        return [index for index, path in enumerate(paths) if path[0] in columns]

    def _check_sizes(self, index: int, group: pq.RowGroupMetaData, leaves: Sequence[int]) -> None:
        for column in map(group.column, leaves):
            stored, size = column.total_compressed_size, column.total_uncompressed_size
            where = f"column {column.path_in_schema!r} of row group {index}"
            self._check_size(where, group.num_rows, stored, size, not self.selection.trusts_parquet)

    def _check_rows(self, found: int, expected: int) -> None:
        if found != expected:
            raise InputError(
                f"{self.entry} is damaged: it should hold {expected} rows, but has {found}"
            )


@dataclass(frozen=True)
class Writer(BaseWriter):
    parquet_encoding: str = "fast"  # "plain" keeps to encodings that every reader knows

    def write(
        self, tables: Iterable[pa.Table], sinks: Sequence[BinaryIO], schema: pa.Schema, made: Made
    ) -> None:
        # Dictionaries and statistics take most of the time of writing ids, and serve no reader.
        # Split into byte planes, the ids' high bytes are nearly constant and compress quickly.
        lists = [field for field in schema if field.name in made and pa.types.is_nested(field.type)]
        tokens = _leaf_names(lists)
        others = _leaf_names([field for field in schema if field not in lists])
        is_plain = self.parquet_encoding == "plain"
        writer = pq.ParquetWriter(
            sinks[0],
            schema,
            use_dictionary=others,
            write_statistics=others,
            use_byte_stream_split=False if is_plain else tokens,
            compression=dict.fromkeys(others, "snappy")
            | dict.fromkeys(tokens, "snappy" if is_plain else "lz4"),
            data_page_version="1.0",
        )
        try:
            for table in tables:
                writer.write_table(table)
            writer.close()
        finally:
            # After a failure the first error is the one to report, and the draft is dropped.
            with suppress(OSError, pa.ArrowException):
                writer.close()
            writer.is_open = False  # or its finalizer tries again

    def count(self, files: Sequence[pa.NativeFile]) -> tuple[int, int]:
        file = pq.ParquetFile(files[0])
        groups = (file.read_row_group(i, [IDS]) for i in range(file.num_row_groups))
        return file.metadata.num_rows, sum(map(stored_ids, groups))


def _leaf_names(fields: list[pa.Field]) -> list[str]:
    """The writer's names for these columns, such as input_ids.list.element."""
    footers: list[pq.FileMetaData] = []
    pq.ParquetWriter(pa.MockOutputStream(), pa.schema(fields), metadata_collector=footers).close()
    return [column.path for column in footers[0].schema]


def _place(name: str, first_row: int, row: int) -> Place:
    return Place(name, first_row + row)


def _gathered(steps: Iterator[tuple[pa.RecordBatch, int]]) -> Iterator[list[pa.RecordBatch]]:
    gathered, total = [], 0
    for step, size in steps:
        gathered.append(step)
        total += size
        if total >= STEP_BYTES // 2:
            yield gathered
            gathered, total = [], 0
    if gathered:
        yield gathered


def _steps(
    file: pq.ParquetFile, group: int, leaves: Sequence[int]
) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Small runs of rows with their sizes. Each run's length follows from the run before."""
    rows = 1
    # One group at a time, because Arrow cannot join nested dictionaries of several groups.
    for step in file.reader.iter_batches(rows, [group], leaves, use_threads=False):
        size, dictionary_bytes = _sizes(step)
        row_bytes = size // max(len(step), 1) + 1
        # Arrow copies each dictionary at every step, so a step must be worth that much.
        wanted = max(min(STEP_BYTES // row_bytes, STEP_ROWS), dictionary_bytes // row_bytes, 1)
        rows = min(wanted, 4 * rows)
        file.reader.set_batch_size(rows)
        yield step, size


def _sizes(rows: pa.RecordBatch) -> tuple[int, int]:
    """The bytes of the rows with dictionaries spelled out, and those of the dictionaries."""
    size, dictionary_bytes = rows.get_total_buffer_size(), 0
    for column in rows.columns:
        if isinstance(column, pa.DictionaryArray) and len(column.dictionary):
            stored = column.dictionary.get_total_buffer_size()
            size += stored * len(rows) // len(column.dictionary) - stored
            dictionary_bytes += stored
    return size, dictionary_bytes
