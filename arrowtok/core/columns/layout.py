"""Helpers for the layout of any Arrow column: validation, nulls, lengths and offsets."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowtok.core.columns import compute as pc
from arrowtok.errors import InputError, RowError
from arrowtok.kernels.arrays import Int64s
from arrowtok.util.bisection import failing_rows

Column: TypeAlias = pa.Array | pa.ChunkedArray
Mask = NDArray[np.bool_]

_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType
_WITH_OFFSETS, _FEW_CHUNKS = (pa.ListArray, pa.StringArray), 16
_OFFSET_BYTES = {pa.string(): 4, pa.binary(): 4, pa.large_string(): 8, pa.large_binary(): 8}

# Not ArrowException itself, which also stands for a lack of memory.
BAD_DATA_ERRORS = (
    pa.ArrowInvalid,
    pa.ArrowTypeError,
    pa.ArrowNotImplementedError,
    pa.ArrowCapacityError,
    pa.ArrowIndexError,
    pa.ArrowKeyError,
)


def import_column(data: Any) -> Column | None:
    """Returns `data` as a PyArrow column if it is one or has the PyCapsule interface, or None."""
    if isinstance(data, Column):
        return data
    try:
        if hasattr(data, "__arrow_c_array__"):
            return pa.array(data)
        if hasattr(data, "__arrow_c_stream__"):
            return pa.chunked_array(data)
    except (*BAD_DATA_ERRORS, UnicodeError) as error:
        raise InputError(f"Arrow cannot read this {type(data).__name__}: {error}") from None
    return None


def check(array: pa.Array, first_row: int = 0, full: bool = False) -> None:
    """Raises a RowError for the first corrupt row. Unless `full`, only buffer ends are checked."""
    if (problem := find_corruption(array, full)) is None:
        return
    corrupt_rows = (row for row, _ in failing_rows(array, lambda rows: find_corruption(rows, True)))
    row = next(corrupt_rows, max(len(array) - 1, 0))  # a wrong null count shows in no single row
    raise RowError(
        first_row + row, f"the Arrow data is corrupt ({problem}); read it again from its source"
    )


def find_corruption(column: Column, full: bool = False) -> str | None:
    """Returns what Arrow's validation finds wrong with a column, or None."""
    try:
        column.validate(full=full)
    except BAD_DATA_ERRORS as error:
        return str(error)
    return None


def valid_rows(array: pa.Array) -> Mask | None:
    """Returns a mask of the rows that are not null, or None if no row is null."""
    if not array.null_count:
        return None
    if type(array) not in (*_WITH_OFFSETS, pa.LargeBinaryArray):  # it may have no bitmap
        return array.is_valid().to_numpy(zero_copy_only=False)
    (first, skipped), count = divmod(array.offset, 8), len(array)
    bitmap = np.frombuffer(array.buffers()[0], np.uint8, offset=first)
    return np.unpackbits(bitmap, count=skipped + count, bitorder="little")[skipped:].view(bool)


def size_in_bytes(data: Column | pa.Table | pa.RecordBatch) -> int:
    """Returns the size in bytes. Old PyArrow cannot measure views, so their whole buffers count."""
    try:
        return data.nbytes
    except (pa.ArrowTypeError, pa.ArrowNotImplementedError):
        return data.get_total_buffer_size()


def count_leaves(data_type: pa.DataType) -> int:
    """Counts the leaf columns of a possibly nested type."""
    return (
        sum(count_leaves(data_type.field(index).type) for index in range(data_type.num_fields)) or 1
    )


def has_dictionary(data_type: pa.DataType) -> bool:
    """Whether the type is or contains a dictionary type."""
    children = (data_type.field(index).type for index in range(data_type.num_fields))
    return pa.types.is_dictionary(data_type) or any(map(has_dictionary, children))


def measure_dictionary_strings(array: pa.Array) -> Int64s:
    """Measures, for each row, the bytes of the strings that it takes from dictionaries."""
    data_type, sizes = array.type, np.zeros(len(array), np.int64)
    if pa.types.is_dictionary(data_type) and data_type.value_type in _OFFSET_BYTES:
        values, width = array.dictionary, _OFFSET_BYTES[data_type.value_type]
        if not len(values):
            return sizes
        # Not binary_length, which would measure the whole dictionary for each slice.
        offsets = np.frombuffer(
            values.buffers()[1], f"i{width}", len(values) + 1, values.offset * width
        )
        indices, valid = array.indices.fill_null(0).to_numpy(), np.asarray(array.indices.is_valid())
        return sizes + (offsets[1:][indices] - offsets[indices]) * valid
    if pa.types.is_struct(data_type):
        return sum(map(measure_dictionary_strings, array.flatten()), sizes)
    if isinstance(data_type, _LISTS) and has_dictionary(data_type):
        lists = array.view(pa.list_(data_type.field(0))) if pa.types.is_map(data_type) else array
        return np.diff(
            lengths_to_offsets(measure_dictionary_strings(lists.flatten()))[
                lengths_to_offsets(list_lengths(lists))
            ]
        )
    return sizes


def is_list(data_type: pa.DataType) -> bool:
    return isinstance(data_type, _LISTS) and not pa.types.is_map(data_type)


def list_lengths(lists: Column) -> Int64s:
    """Returns the number of items in each list. A null row has 0."""
    if (lengths := _lengths_from_offsets(lists)) is not None:
        return lengths
    return pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)


def string_lengths(texts: Column) -> Int64s:
    """Returns the length of each string in bytes. A null row has 0."""
    if (lengths := _lengths_from_offsets(texts)) is not None:
        return lengths
    return pc.binary_length(texts).fill_null(0).to_numpy().astype(np.int64)


def _lengths_from_offsets(column: Column) -> Int64s | None:
    """Reads lengths from a few arrays with 32-bit offsets, or returns None for other columns.

    This spares a small run the import of `pyarrow.compute`.
    """
    if isinstance(column, pa.ChunkedArray):
        if not 0 < column.num_chunks <= _FEW_CHUNKS:
            return None
        parts = [
            lengths for lengths in map(_lengths_from_offsets, column.chunks) if lengths is not None
        ]
        return np.concatenate(parts) if len(parts) == column.num_chunks else None
    if type(column) not in _WITH_OFFSETS:
        return None
    if not len(column):  # it may have no offsets
        return np.zeros(0, np.int64)
    offsets = np.frombuffer(column.buffers()[1], np.int32, len(column) + 1, 4 * column.offset)
    lengths, valid = np.diff(offsets).astype(np.int64), valid_rows(column)
    return lengths if valid is None else lengths * valid


def lengths_to_offsets(lengths: NDArray[Any]) -> Int64s:
    """Converts n lengths to n + 1 offsets that start at 0."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def fill_null_rows(values: NDArray[Any], valid: Mask | None) -> NDArray[Any]:
    """Expands the values of the valid rows to all rows, with zeros for the null ones."""
    if valid is None:
        return values
    all_rows = np.zeros(len(valid), values.dtype)
    all_rows[valid] = values
    return all_rows


def nth_valid_row(row: int, valid: Mask | None) -> int:
    """Converts an index among the valid rows to an index among all rows."""
    return row if valid is None else int(np.flatnonzero(valid)[row])


def split_by_size(offsets: Int64s, limit: int) -> Iterator[tuple[int, int]]:
    """Splits rows into (start, stop) ranges of at most `limit` items, or of one larger row."""
    start = 0
    while start < len(offsets) - 1:
        stop = max(start + 1, int(offsets.searchsorted(offsets[start] + limit, "right")) - 1)
        yield start, stop
        start = stop


def flatten_chunks(columns: list[Column]) -> list[pa.Array]:
    """Returns the chunks of all the columns as one list of arrays."""
    return [chunk for column in columns for chunk in getattr(column, "chunks", [column])]
