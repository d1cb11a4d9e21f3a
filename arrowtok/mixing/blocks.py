"""One file of ids, in any format, as blocks of rows. Where the format allows, they are mapped."""

import functools
import os
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from arrowtok import formats
from arrowtok.columns import layout
from arrowtok.columns.id_lists import is_ids
from arrowtok.errors import InputError
from arrowtok.formats.selection import Selection
from arrowtok.kernels.arrays import Int64s
from arrowtok.options import Options
from arrowtok.storage.failures import quoted, storage_errors
from arrowtok.storage.listing import Entry
from arrowtok.storage.location import Location

DAMAGED = "it is cut off or damaged"


class Block(NamedTuple):
    ids: NDArray[Any]
    offsets: Int64s  # of each row, from 0
    table: pa.RecordBatch | None = None  # in a format that has other columns too


class IdFile:
    """It holds no descriptor, so there may be many thousands. Its pickle holds only its place."""

    def __init__(self, location: Location, format: str, column: str) -> None:
        self.location, self.format, self.column = location, format, column

    def __reduce__(self) -> tuple[Any, ...]:
        return IdFile, (self.location, self.format, self.column)

    @property
    def is_flat(self) -> bool:
        return ".bin" in formats.FORMATS[self.format].writes

    @property
    def is_mapped(self) -> bool:
        return self.location.is_local and self.format != "parquet"

    @functools.cached_property
    def stored_schema(self) -> pa.Schema:
        if self.is_flat:
            return pa.schema({self.column: pa.list_(pa.int32())})
        with self._reading():
            return (
                pq.read_schema(self.location.open())
                if self.format == "parquet"
                else self._arrow().schema
            )

    @property
    def schema(self) -> pa.Schema:
        """Raises unless it has the ids."""
        schema = self.stored_schema
        if self.column not in schema.names or not is_ids(schema.field(self.column).type):
            raise InputError(
                f"{quoted(self.location)} has no column {self.column!r} of ids; encode it first"
            )
        return schema

    @functools.cached_property
    def first_rows(self) -> Int64s:
        """Of each block, and then the number of rows."""
        with self._reading():
            if self.is_flat:
                return np.array([0, len(self._flat.offsets) - 1])
            if self.format == "parquet":
                groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
                return layout.offsets_of(np.array([group.num_rows for group in groups], np.int64))
            return layout.offsets_of(np.array(list(map(len, self._batches)), np.int64))

    @functools.cached_property
    def first_tokens(self) -> Int64s:
        """Likewise. Parquet is read once for them."""
        blocks = map(self.block, range(len(self.first_rows) - 1))
        return layout.offsets_of(np.array([len(block.ids) for block in blocks], np.int64))

    def block(self, number: int, with_others: bool = False) -> Block:
        with self._reading():
            if self.is_flat:
                return self._flat
            columns = self.schema.names if with_others else [self.column]
            if self.format == "parquet":
                file = pq.ParquetFile(self.location.open(), metadata=self._metadata)
                group = file.read_row_group(number, columns, use_threads=False)
                rows = pa.record_batch(
                    [own.combine_chunks() for own in group.columns], group.schema
                )
            else:
                rows = self._batches[number]
            items = pc.list_flatten(rows[self.column])
            if items.null_count:
                raise InputError(f"{quoted(self.location)} has a null among its ids; drop it")
            offsets = layout.offsets_of(layout.lengths_of(rows[self.column]))
            return Block(items.to_numpy() if len(items) else np.empty(0, np.int32), offsets, rows)

    def forget(self) -> None:
        """Frees the offsets of its rows."""
        vars(self).pop("_flat", None)

    def _reading(self) -> Any:
        return storage_errors(f"read {quoted(self.location)}", DAMAGED)

    def _content(self) -> pa.Buffer:
        """A remote file is downloaded."""
        is_mapped = self.location.is_local and self.location.info().size
        with (
            pa.memory_map(os.fsencode(self.location.path))
            if is_mapped
            else self.location.open() as file
        ):
            return file.read_buffer()

    def _arrow(self) -> pa.ipc.RecordBatchFileReader:
        return pa.ipc.open_file(self._content(), options=pa.ipc.IpcReadOptions(use_threads=False))

    @functools.cached_property
    def _metadata(self) -> pq.FileMetaData:
        return pq.read_metadata(self.location.open())

    @functools.cached_property
    def _batches(self) -> list[pa.RecordBatch]:
        reader = self._arrow()
        batches = [reader.get_batch(number) for number in range(reader.num_record_batches)]
        for batch in batches:
            batch.validate()
        return batches

    @functools.cached_property
    def _flat(self) -> Block:
        entry, selection = Entry(str(self.location), self.location), Selection(Options(), {})
        with self.location.open() as file:
            found = (
                formats.module_of(self.format)
                .Reader(entry, file, selection, self.format)
                .layout_of_file
            )
        if found.offsets is None:
            raise InputError(
                f"{entry} has no .ends or .idx file beside it, so its rows are unknown"
            )
        kind = np.dtype(found.dtype or "uint16").newbyteorder("<")
        return Block(
            np.frombuffer(self._content(), kind, int(found.offsets[-1]), found.start), found.offsets
        )
