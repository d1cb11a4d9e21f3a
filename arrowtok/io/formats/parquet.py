"""Parquet files. A row's position is its number."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from arrowtok.core.columns.layout import has_dictionary, measure_dictionary_strings
from arrowtok.errors import InputError
from arrowtok.io.filesystem.text_stream import DEFAULT_MAX_EXPANSION
from arrowtok.io.formats import parquet_ids, parquet_texts
from arrowtok.io.formats.interfaces import (
    BaseWriter,
    Chunk,
    Extent,
    InferredSchema,
    Names,
    Place,
    table_bytes,
)
from arrowtok.io.formats.tables import BaseBlockReader, TableReader, concatenated_error
from arrowtok.util.messages import plural

# Parquet does not say how long a row is before it is read, so rows are read in steps.
# The limit on a step's rows bounds the surprise when long rows follow short ones.
STEP_BYTES = 1 << 20
STEP_ROWS = 256
INDEX_STEP_ROWS = 2048
STEP_DICTIONARY_BYTES = 32 << 20  # what a dictionary may add to one step
READ_BUFFER_BYTES = 1 << 20
REMOTE_BUFFER_BYTES = 8 << 20
MIN_TEXT_BYTES = 256 << 10  # in a row group; for less, the kernels save too little
TEXT_STEP_BYTES = 2 << 20
SEAM = b"PAR1PAR1"  # where one file ends and the next begins
RISING_COLUMNS = "offset_mapping", "word_ids"

Step = tuple[pa.RecordBatch, int]  # some rows, with their size


class Reader(TableReader):
    damaged = "it is not a Parquet file, or is cut off or damaged"

    @functools.cached_property
    def _parquet(self) -> pq.ParquetFile:
        return self._open()

    def _open(self, **settings: Any) -> pq.ParquetFile:
        size = READ_BUFFER_BYTES if self.entry.location.is_local else REMOTE_BUFFER_BYTES
        # With the default buffering, a whole row group is read at once.
        return pq.ParquetFile(
            self.file,
            pre_buffer=False,
            buffer_size=size,
            page_checksum_verification=True,
            **settings,
        )

    @functools.cached_property
    def _column_paths(self) -> list[list[str]]:
        return self._parquet.reader.column_paths

    def infer_schema(self, budget: int) -> InferredSchema:
        if self._is_concatenated():
            raise concatenated_error(self.entry)
        return self._select_schema(self._parquet.schema_arrow, self._parquet.metadata.num_rows)

    def extents(self) -> list[Extent]:
        extents, start = [], 0
        for group in self._groups():
            size = sum(group.column(i).total_compressed_size for i in range(group.num_columns))
            extents.append(Extent(start, start + group.num_rows, size))
            start += group.num_rows
        return extents

    def chunks(self, origin: int, until: int | None = None) -> Iterator[Chunk]:
        paths = self.selection.column_paths(self.entry, self._parquet.schema_arrow)
        leaves = self._leaves({path[0] for path in paths.values()})
        rows = self._parquet.metadata.num_rows
        stop = 0
        for index, group in enumerate(self._groups()):
            row, stop = stop, stop + group.num_rows
            if stop <= origin:
                continue
            self._check_sizes(index, group, leaves)
            max_rows = max(
                STEP_DICTIONARY_BYTES // (self._max_dictionary_bytes(index, leaves) + 1), 1
            )
            for steps in _group_steps(self._steps(index, leaves, max_rows)):
                table = pa.Table.from_batches(steps)
                place = functools.partial(_place, self.entry.name, row)
                numbers, row = np.arange(row, row + len(table) + 1), row + len(table)
                size = self.file.size() * len(table) // max(rows, 1)
                yield self._table_chunk(table, paths, numbers, size, place)
            self._check_rows(row, stop)
        self._check_rows(stop, rows)

    def _steps(self, group: int, leaves: list[int], max_rows: int) -> Iterator[Step]:
        """Yields a row group's rows in steps. PyArrow takes over where our page reader stops."""
        done = 0
        if (leaf := self._find_text_leaf(group, leaves)) is not None:
            with suppress(parquet_texts.UnsupportedPageError):
                for step in self._steps_from_pages(leaf, group, leaves, max_rows):
                    yield step, table_bytes(step)
                    done += len(step)
                return
        for step, size in _pyarrow_steps(self._parquet, group, leaves, max_rows):
            if done < len(step):
                yield step[done:], size
            done = max(done - len(step), 0)

    def _find_text_leaf(self, group: int, leaves: list[int]) -> int | None:
        """Returns the leaf of a wanted text column, if one is worth reading from its pages."""
        file, rows = self._parquet, self._parquet.metadata.row_group(group)
        for leaf in leaves if self.entry.location.is_local else ():
            (name, *nested), chunk = self._column_paths[leaf], rows.column(leaf)
            is_large = chunk.total_uncompressed_size >= MIN_TEXT_BYTES and not nested
            if is_large and name in self.selection.wanted and chunk.num_values == rows.num_rows:
                is_text = file.schema_arrow.field(name).type in (pa.string(), pa.large_string())
                if is_text and chunk.compression in parquet_texts.CODECS:
                    return leaf
        return None

    def _steps_from_pages(
        self, leaf: int, group: int, leaves: list[int], max_rows: int
    ) -> Iterator[pa.RecordBatch]:
        """Yields steps whose text is read from its pages, and the other columns by PyArrow."""
        file, others = self._parquet, [other for other in leaves if other != leaf]
        column, chunk = file.schema.column(leaf), file.metadata.row_group(group).column(leaf)
        steps, rest = _pyarrow_steps(file, group, others, max_rows), pa.record_batch([])
        is_optional = column.max_definition_level > 0
        step_bytes = self.selection.batch_scale * TEXT_STEP_BYTES
        for texts in parquet_texts.read_texts(self.file, chunk, is_optional, step_bytes):
            while others and len(texts):
                if not len(rest := rest or next(steps, [rest])[0]):
                    raise parquet_texts.UnsupportedPageError
                rows = min(len(texts), len(rest))
                yield rest[:rows].append_column(column.name, texts[:rows])
                texts, rest = texts[rows:], rest[rows:]
            if not others:
                yield pa.record_batch([texts], [column.name])

    def _max_dictionary_bytes(self, index: int, leaves: list[int]) -> int:
        """Returns the most bytes that one row of a row group takes from dictionaries."""
        metadata, longest = self._parquet.metadata, 0
        group = metadata.row_group(index)
        share = self.file.size() * group.num_rows // max(metadata.num_rows, 1)
        harmless = min(STEP_DICTIONARY_BYTES, share * DEFAULT_MAX_EXPANSION)
        for leaf in leaves:
            chunk = group.column(leaf)
            is_large = chunk.num_values * chunk.total_uncompressed_size > harmless
            is_text = chunk.physical_type == "BYTE_ARRAY"
            if is_large and is_text and parquet_texts.may_repeat(self.file, chunk, harmless):
                longest += max(self._measure_dictionary(index, leaf), default=0)
        where = f"row group {index}"
        self._check_size(where, 1, longest, longest, not self.selection.trusts_parquet)
        return longest

    def _measure_dictionary(self, group: int, leaf: int) -> Iterator[int]:
        """Yields each step's longest row from a dictionary, reading only the indexes."""
        settings = {"read_dictionary": [leaf], "arrow_extensions_enabled": False}
        reader, entries = self._open(metadata=self._parquet.metadata, **settings).reader, 0
        for step in reader.iter_batches(INDEX_STEP_ROWS, [group], [leaf], use_threads=False):
            sizes = measure_dictionary_strings(column := step.column(0))
            self._check_dictionaries(int(sizes.sum()))
            yield int(sizes.max(initial=0))
            while column.type.num_fields:
                column = column.field(0) if pa.types.is_struct(column.type) else column.values
            if not has_dictionary(column.type) or 0 < entries < len(column.dictionary):
                return  # plain pages follow, and Arrow would add them all to the dictionary
            entries = len(column.dictionary)
            reader.set_batch_size(max(entries, INDEX_STEP_ROWS))

    def _is_concatenated(self) -> bool:
        """Whether the file is several Parquet files end to end.

        The last file's footer counts from that file's start, so it leaves bytes unaccounted for, as
        page indexes and Bloom filters do too. A seam would lie that far into the file, or less.
        """
        metadata, covered = self._parquet.metadata, 4
        for group in map(metadata.row_group, range(metadata.num_row_groups)[-1:]):
            for chunk in map(group.column, range(group.num_columns)):
                start = chunk.dictionary_page_offset or chunk.data_page_offset
                covered = max(covered, start + chunk.total_compressed_size)
        gap = self.file.size() - 8 - metadata.serialized_size - covered
        for stop in range(gap + 4, 2 * len(SEAM), -READ_BUFFER_BYTES):
            start = max(stop - READ_BUFFER_BYTES - len(SEAM), 0)
            for seam in re.finditer(SEAM, self.file.read_at(stop - start, start)):
                if self._ends_a_file(start + seam.start() + 4):
                    return True
        return False

    def _ends_a_file(self, end: int) -> bool:
        """Whether a valid footer ends at this byte."""
        size = int.from_bytes(self.file.read_at(4, max(end - 8, 0)), "little") + 8
        with suppress(OSError, pa.ArrowInvalid):
            return size < end and bool(
                pq.read_metadata(pa.BufferReader(self.file.read_at(size, end - size)))
            )
        return False

    def _groups(self) -> Iterator[pq.RowGroupMetaData]:
        metadata = self._parquet.metadata
        return map(metadata.row_group, range(metadata.num_row_groups))

    def _leaves(self, columns: set[str]) -> list[int]:
        """Returns the columns' leaves by number, as the name "a.b" is ambiguous to Arrow."""
        return [index for index, path in enumerate(self._column_paths) if path[0] in columns]

    def _check_sizes(self, index: int, group: pq.RowGroupMetaData, leaves: Sequence[int]) -> None:
        for column in map(group.column, leaves):
            stored, size = column.total_compressed_size, column.total_uncompressed_size
            where = f"column {column.path_in_schema!r} of row group {index}"
            self._check_size(where, group.num_rows, stored, size, not self.selection.trusts_parquet)

    def _check_rows(self, found: int, expected: int) -> None:
        if found != expected:
            raise InputError(
                f"{self.entry} is damaged: it should hold {plural(expected, 'row')}, "
                f"but has {found:,}"
            )


@dataclass(frozen=True)
class Writer(BaseWriter):
    """Writes a row group for each table, with encodings that suit token ids."""

    parquet_encoding: str = "fast"  # "plain" keeps to encodings that every reader knows

    def write(
        self, tables: Iterable[pa.Table], sinks: Sequence[BinaryIO], schema: pa.Schema, added: Names
    ) -> None:
        lists = [
            field for field in schema if field.name in added and pa.types.is_nested(field.type)
        ]
        tokens = _leaf_names(lists)
        others = _leaf_names([field for field in schema if field not in lists])
        rising = _leaf_names([field for field in lists if field.name in RISING_COLUMNS])
        is_plain = self.parquet_encoding == "plain"

        def write_with_pyarrow(table: pa.Table) -> pa.Buffer:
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

        spliced = [] if is_plain else [f.name for f in lists if f.name not in RISING_COLUMNS]
        parquet_ids.write(tables, sinks[0], schema, spliced, write_with_pyarrow)


class BlockReader(BaseBlockReader):
    """Reads a file by row groups."""

    def read_schema(self) -> pa.Schema:
        return pq.read_schema(self.location.open())

    def count_rows(self) -> list[int]:
        metadata = self._metadata
        return [metadata.row_group(number).num_rows for number in range(metadata.num_row_groups)]

    def read_block(self, number: int, columns: Sequence[str]) -> pa.RecordBatch:
        file = pq.ParquetFile(self.location.open(), metadata=self._metadata)
        group = file.read_row_group(number, columns, use_threads=False)
        return pa.record_batch([column.combine_chunks() for column in group.columns], group.schema)

    @functools.cached_property
    def _metadata(self) -> pq.FileMetaData:
        return pq.read_metadata(self.location.open())


def _leaf_names(fields: list[pa.Field]) -> list[str]:
    """Returns PyArrow's names for the fields' leaves, such as input_ids.list.element."""
    footers: list[pq.FileMetaData] = []
    pq.ParquetWriter(pa.MockOutputStream(), pa.schema(fields), metadata_collector=footers).close()
    return [column.path for column in footers[0].schema]


def _place(name: str, first_row: int, row: int) -> Place:
    return Place(name, first_row + row)


def _group_steps(steps: Iterator[Step]) -> Iterator[list[pa.RecordBatch]]:
    """Joins small steps into lists that are worth a chunk."""
    grouped: list[pa.RecordBatch] = []
    total = 0
    for step, size in steps:
        if grouped and step.schema != grouped[0].schema:  # PyArrow has taken over
            yield grouped
            grouped, total = [], 0
        grouped.append(step)
        total += size
        if total >= STEP_BYTES // 2:
            yield grouped
            grouped, total = [], 0
    if grouped:
        yield grouped


def _pyarrow_steps(
    file: pq.ParquetFile, group: int, leaves: Sequence[int], max_rows: int
) -> Iterator[Step]:
    """Yields a row group's rows in steps, each sized by the rows of the step before."""
    rows = 1
    # One group at a time, because Arrow cannot join nested dictionaries of several groups.
    for step in file.reader.iter_batches(rows, [group], leaves, use_threads=False):
        size, dictionary_bytes = _step_sizes(step)
        row_bytes = size // max(len(step), 1) + 1
        # Arrow copies each dictionary at every step, so a step must be worth that much.
        wanted = max(min(STEP_BYTES // row_bytes, STEP_ROWS), dictionary_bytes // row_bytes, 1)
        rows = min(wanted, 4 * rows, max_rows)
        file.reader.set_batch_size(rows)
        yield step, size


def _step_sizes(rows: pa.RecordBatch) -> tuple[int, int]:
    """Returns the size of the rows with dictionaries decoded, and that of the dictionaries."""
    size, dictionary_bytes = rows.get_total_buffer_size(), 0
    for column in rows.columns:
        if has_dictionary(column.type):
            size += int(measure_dictionary_strings(column).sum())
        if isinstance(column, pa.DictionaryArray):
            dictionary_bytes += column.dictionary.get_total_buffer_size()
    return size - dictionary_bytes, dictionary_bytes
