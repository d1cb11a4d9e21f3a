"""What the table formats share: files that declare their columns, as Parquet and Arrow do."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

import pyarrow as pa

from arrowtok.core.columns import compute as pc
from arrowtok.core.columns.finder import FieldPath
from arrowtok.core.columns.layout import has_dictionary
from arrowtok.errors import InputError
from arrowtok.io.filesystem.listing import FileEntry
from arrowtok.io.filesystem.location import Location
from arrowtok.io.filesystem.text_stream import check_expansion
from arrowtok.io.formats.interfaces import (
    BATCH_BYTES,
    BaseReader,
    Batch,
    Chunk,
    InferredSchema,
    Place,
)
from arrowtok.kernels.arrays import Int64s

# Columns of repeated values compress very well, so they get more room than text does.
EXPANSION_FLOOR = 512 << 20


class TableReader(BaseReader):
    """The base of readers for formats that declare their columns."""

    _dictionary_bytes = 0  # bytes that the rows so far take from dictionaries

    def _select_schema(self, schema: pa.Schema, rows: int | None = None) -> InferredSchema:
        """Returns the selected columns of the schema that the file declares."""
        fields = []
        for name, (top, *nested) in self.selection.column_paths(self.entry, schema).items():
            field = schema.field(top)
            for key in nested:
                field = field.type.field(key).with_nullable(True)
            fields.append(map_dictionaries(field, without_views).with_name(name))
        columns = tuple((field.name, str(field.type)) for field in schema)
        return InferredSchema(pa.schema(fields, schema.metadata), columns, rows)

    def _table_chunk(
        self,
        table: pa.Table,
        paths: Mapping[str, FieldPath],
        positions: Int64s,
        size: int,
        place: Callable[[int], Place],
    ) -> Chunk:
        """Wraps rows as a Chunk. `positions` has one extra item, for where the rows end."""

        def load(start: int, stop: int) -> Batch:
            rows = table.slice(start, stop - start)
            columns = {
                name: pc.struct_field(rows[top], nested) if nested else rows[top]
                for name, (top, *nested) in paths.items()
            }
            selected = self.selection.conform(self.entry, columns, stop - start)
            return Batch(selected, lambda row: place(start + row))

        return Chunk(positions[:-1], int(positions[-1]), size, load)

    def _check_dictionaries(self, size: int) -> None:
        """Adds to the bytes that rows take from dictionaries, and raises if they are too many.

        No file declares this. A constant column is common, so the whole file's size counts.
        """
        self._dictionary_bytes += size
        self._check_expansion(self.file.size(), self._dictionary_bytes)

    def _check_size(
        self, where: str, rows: int, stored: int, size: int, uses_default_limits: bool = True
    ) -> None:
        """Raises if the sizes that a file declares exceed the limits, before decompressing it."""
        if uses_default_limits or self.options["max_expansion"]:
            self._check_expansion(stored, size)
        is_long = rows and size > rows * self.row_limit + BATCH_BYTES
        if is_long and (uses_default_limits or self.options["max_row_bytes"]):
            raise InputError(f"{self.entry}: in {where}, a row is {self.describe_long_row()}")

    def _check_expansion(self, stored: int, size: int) -> None:
        check_expansion(self.entry, stored, size, self.options["max_expansion"], EXPANSION_FLOOR)


class BaseBlockReader(ABC):
    """Random access to a stored table by blocks of rows, such as Parquet's row groups.

    There may be many thousands of these at once, so none may hold a file descriptor.
    """

    is_mappable: ClassVar[bool] = False  # the blocks of a local file point into a memory map

    def __init__(self, location: Location) -> None:
        self.location = location

    @abstractmethod
    def read_schema(self) -> pa.Schema:
        """Reads the schema, with its metadata."""

    @abstractmethod
    def count_rows(self) -> list[int]:
        """Returns the number of rows in each block."""

    @abstractmethod
    def read_block(self, number: int, columns: Sequence[str]) -> pa.RecordBatch:
        """Reads one block, with at least these columns."""


def concatenated_error(entry: FileEntry) -> InputError:
    """Builds the error for a file that is several files end to end."""
    return InputError(
        f"{entry} is several files joined end to end, as by `cat`, which this format does not "
        "allow; pass the files themselves"
    )


def map_dictionaries(
    field: pa.Field, change: Callable[[pa.DictionaryType], pa.DataType]
) -> pa.Field:
    """Returns the field with `change` applied to each dictionary type in it, at any depth."""
    data_type = field.type
    inner = functools.partial(map_dictionaries, change=change)
    if not has_dictionary(data_type):
        return field
    if pa.types.is_dictionary(data_type):
        data_type = change(data_type)
    elif pa.types.is_struct(data_type):
        data_type = pa.struct(map(inner, data_type))
    elif pa.types.is_map(data_type):
        data_type = pa.map_(inner(data_type.key_field), inner(data_type.item_field))
    elif pa.types.is_large_list(data_type):
        data_type = pa.large_list(inner(data_type.value_field))
    elif pa.types.is_list(data_type) or pa.types.is_fixed_size_list(data_type):
        data_type = pa.list_(inner(data_type.value_field), getattr(data_type, "list_size", -1))
    return field.with_type(data_type)


def without_views(data_type: pa.DictionaryType) -> pa.DataType:
    """Replaces a dictionary of views, which Polars writes and Arrow cannot decode or store."""
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return pa.dictionary(
        data_type.index_type,
        plain.get(data_type.value_type, data_type.value_type),
        data_type.ordered,
    )
