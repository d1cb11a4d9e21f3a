"""Parquet files. A row's position is its number."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from arrowtok.columns.layout import size_of
from arrowtok.columns.tables import IDS, stored_ids
from arrowtok.errors import InputError
from arrowtok.formats import parquet_ids, parquet_texts
from arrowtok.formats.base import BaseWriter, Chunk, Extent, Made, Place, Survey, TableReader

# Parquet does not say how long a row is before it is read, so rows are read in steps.
# The limit on a step's rows bounds the surprise when long rows follow short ones.
STEP_BYTES = 1 << 20
STEP_ROWS = 256
READ_BUFFER_BYTES = 1 << 20
REMOTE_BUFFER_BYTES = 8 << 20
LEAST_TEXT_BYTES = 256 << 10  # in a row group; less is not worth compiling kernels for
TEXT_STEP_BYTES = 2 << 20
RISING_COLUMNS = "offset_mapping", "word_ids"

Step = tuple[pa.RecordBatch, int]  # some rows, with their size


class Reader(TableReader):
    damaged = "it is not a Parquet file, or is cut off or damaged"

    @functools.cached_property
    def _parquet(self) -> pq.ParquetFile:
        size = READ_BUFFER_BYTES if self.entry.location.is_local else REMOTE_BUFFER_BYTES
        # With the default buffering, a whole row group is read at once.
        return pq.ParquetFile(
            self.file, pre_buffer=False, buffer_size=size, page_checksum_verification=True
        )

    @functools.cached_property
    def _column_paths(self) -> list[list[str]]:
        return self._parquet.reader.column_paths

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
            for steps in _gathered(self._steps(index, leaves)):
                table = pa.Table.from_batches(steps)
                place = functools.partial(_place, self.entry.name, row)
                numbers, row = np.arange(row, row + len(table) + 1), row + len(table)
                size = self.file.size() * len(table) // max(rows, 1)
                yield self._table_chunk(table, paths, numbers, size, place)
            self._check_rows(row, stop)
        self._check_rows(stop, rows)

    def _steps(self, group: int, leaves: list[int]) -> Iterator[Step]:
        done = 0
        if (leaf := self._plain_text(group, leaves)) is not None:
            with suppress(parquet_texts.UnusualError):
                for step in self._steps_around(leaf, group, leaves):
                    yield step, size_of(step)
                    done += len(step)
                return
        for step, size in _steps(self._parquet, group, leaves):
            if done < len(step):
                yield step[done:], size
            done = max(done - len(step), 0)

    def _plain_text(self, group: int, leaves: list[int]) -> int | None:
        """The leaf of a wanted column of text, if it is worth reading from its pages."""
        file, rows = self._parquet, self._parquet.metadata.row_group(group)
        for leaf in leaves if self.entry.location.is_local else ():
            (name, *nested), chunk = self._column_paths[leaf], rows.column(leaf)
            is_large = chunk.total_uncompressed_size >= LEAST_TEXT_BYTES and not nested
            if is_large and name in self.selection.wanted and chunk.num_values == rows.num_rows:
                is_text = file.schema_arrow.field(name).type in (pa.string(), pa.large_string())
                if is_text and chunk.compression in parquet_texts.CODECS:
                    return leaf
        return None

    def _steps_around(self, leaf: int, group: int, leaves: list[int]) -> Iterator[pa.RecordBatch]:
        """Text from its pages, beside the other columns from PyArrow."""
        file, others = self._parquet, [other for other in leaves if other != leaf]
        column, chunk = file.schema.column(leaf), file.metadata.row_group(group).column(leaf)
        steps, rest = _steps(file, group, others), pa.record_batch([])
        is_optional = column.max_definition_level > 0
        for texts in parquet_texts.texts(self.file, chunk, is_optional, TEXT_STEP_BYTES):
            while others and len(texts):
                if not len(rest := rest or next(steps, [rest])[0]):
                    raise parquet_texts.UnusualError
                rows = min(len(texts), len(rest))
                yield rest[:rows].append_column(column.name, texts[:rows])
                texts, rest = texts[rows:], rest[rows:]
            if not others:
                yield pa.record_batch([texts], [column.name])

    def _groups(self) -> Iterator[pq.RowGroupMetaData]:
        metadata = self._parquet.metadata
        return map(metadata.row_group, range(metadata.num_row_groups))

    def _leaves(self, columns: set[str]) -> list[int]:
        """By number, because Arrow takes the name "a.b" for both a column and a nested field."""
        return [index for index, path in enumerate(self._column_paths) if path[0] in columns]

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
        lists = [field for field in schema if field.name in made and pa.types.is_nested(field.type)]
        tokens = _leaf_names(lists)
        others = _leaf_names([field for field in schema if field not in lists])
        rising = _leaf_names([field for field in lists if field.name in RISING_COLUMNS])
        is_plain = self.parquet_encoding == "plain"

        def as_file(table: pa.Table) -> pa.Buffer:
            # PyArrow's dictionaries and statistics would take most of its time for tokens.
            pq.write_table(
                table,
                file := pa.BufferOutputStream(),
                row_group_size=len(table) or None,
                use_dictionary=others,
                write_statistics=others,
                column_encoding=None if is_plain else dict.fromkeys(rising, "DELTA_BINARY_PACKED"),
                compression=dict.fromkeys(others, "snappy")
                | dict.fromkeys(tokens, "snappy" if is_plain else "zstd"),
                data_page_version="1.0",
                write_page_index=False,
            )
            return file.getvalue()

        own = [] if is_plain else [f.name for f in lists if f.name not in RISING_COLUMNS]
        parquet_ids.write(tables, sinks[0], schema, own, as_file)

    def count(self, files: Sequence[pa.NativeFile], column: str = IDS) -> tuple[int, int]:
        file = pq.ParquetFile(files[0])
        groups = (file.read_row_group(i, [column]) for i in range(file.num_row_groups))
        return file.metadata.num_rows, sum(stored_ids(group, column) for group in groups)


def _leaf_names(fields: list[pa.Field]) -> list[str]:
    """The writer's names for these columns, such as input_ids.list.element."""
    footers: list[pq.FileMetaData] = []
    pq.ParquetWriter(pa.MockOutputStream(), pa.schema(fields), metadata_collector=footers).close()
    return [column.path for column in footers[0].schema]


def _place(name: str, first_row: int, row: int) -> Place:
    return Place(name, first_row + row)


def _gathered(steps: Iterator[Step]) -> Iterator[list[pa.RecordBatch]]:
    gathered: list[pa.RecordBatch] = []
    total = 0
    for step, size in steps:
        if gathered and step.schema != gathered[0].schema:  # PyArrow has taken over
            yield gathered
            gathered, total = [], 0
        gathered.append(step)
        total += size
        if total >= STEP_BYTES // 2:
            yield gathered
            gathered, total = [], 0
    if gathered:
        yield gathered


def _steps(file: pq.ParquetFile, group: int, leaves: Sequence[int]) -> Iterator[Step]:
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
