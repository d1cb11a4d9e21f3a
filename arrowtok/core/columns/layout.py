"""What reading any Arrow column takes: getting at it, checking it and skipping its nulls."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowtok.core.columns import compute as pc
from arrowtok.errors import InputError, RowError
from arrowtok.kernels.arrays import Int64s

Column: TypeAlias = pa.Array | pa.ChunkedArray
Mask = NDArray[np.bool_]

_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType
_WITH_OFFSETS, _FEW_CHUNKS = (pa.ListArray, pa.StringArray), 16
_OFFSET_BYTES = {pa.string(): 4, pa.binary(): 4, pa.large_string(): 8, pa.large_binary(): 8}

# Not ArrowException itself, which also stands for a lack of memory.
BAD_DATA = (
    pa.ArrowInvalid,
    pa.ArrowTypeError,
    pa.ArrowNotImplementedError,
    pa.ArrowCapacityError,
    pa.ArrowIndexError,
    pa.ArrowKeyError,
)


def imported(data: Any) -> Column | None:
    """`data` as PyArrow's own object, if it is one or has the Arrow PyCapsule interface."""
    if isinstance(data, Column):
        return data
    try:
        if hasattr(data, "__arrow_c_array__"):
            return pa.array(data)
        if hasattr(data, "__arrow_c_stream__"):
            return pa.chunked_array(data)
    except (*BAD_DATA, UnicodeError) as error:
        raise InputError(f"Arrow cannot read this {type(data).__name__}: {error}") from None
    return None


def check(array: pa.Array, first_row: int = 0, full: bool = False) -> None:
    """Raises for the first corrupt row. Unless `full`, only the ends of the buffers are checked."""
    if (problem := problem_of(array, full)) is None:
        return
    while len(array) > 1:
        half = len(array) // 2
        if problem_of(array[:half], full=True):
            array = array[:half]
        else:
            array, first_row = array[half:], first_row + half
    raise RowError(
        first_row, f"the Arrow data is corrupt ({problem}); read it again from its source"
    )


def problem_of(column: Column, full: bool = False) -> str | None:
    try:
        column.validate(full=full)
    except BAD_DATA as error:
        return str(error)
    return None


def valid_rows(array: pa.Array) -> Mask | None:
    """Which rows are not null; None if all."""
    if not array.null_count:
        return None
    if type(array) not in (*_WITH_OFFSETS, pa.LargeBinaryArray):  # it may have no bitmap
        return array.is_valid().to_numpy(zero_copy_only=False)
    (first, skipped), count = divmod(array.offset, 8), len(array)
    bitmap = np.frombuffer(array.buffers()[0], np.uint8, offset=first)
    return np.unpackbits(bitmap, count=skipped + count, bitorder="little")[skipped:].view(bool)


def size_of(data: Column | pa.Table | pa.RecordBatch) -> int:
    """In bytes. Older PyArrows cannot measure views, and then all that they point into counts."""
    try:
        return data.nbytes
    except (pa.ArrowTypeError, pa.ArrowNotImplementedError):
        return data.get_total_buffer_size()


def leaves(kind: pa.DataType) -> int:
    """How many columns of plain values it takes."""
    return sum(leaves(kind.field(index).type) for index in range(kind.num_fields)) or 1


def has_dictionary(kind: pa.DataType) -> bool:
    children = (kind.field(index).type for index in range(kind.num_fields))
    return pa.types.is_dictionary(kind) or any(map(has_dictionary, children))


def looked_up_bytes(array: pa.Array) -> Int64s:
    """For each row, the bytes of the strings that it takes from dictionaries, at any depth."""
    kind, sizes = array.type, np.zeros(len(array), np.int64)
    if pa.types.is_dictionary(kind) and kind.value_type in _OFFSET_BYTES:
        values, width = array.dictionary, _OFFSET_BYTES[kind.value_type]
        if not len(values):
            return sizes
        # Not binary_length, which would measure the whole dictionary for each slice.
        offsets = np.frombuffer(
            values.buffers()[1], f"i{width}", len(values) + 1, values.offset * width
        )
        indices = array.indices.fill_null(0).to_numpy()
        return sizes + (offsets[1:][indices] - offsets[indices]) * np.asarray(
            array.indices.is_valid()
        )
    if pa.types.is_struct(kind):
        return sum(map(looked_up_bytes, array.flatten()), sizes)
    if isinstance(kind, _LISTS) and has_dictionary(kind):
        lists = array.view(pa.list_(kind.field(0))) if pa.types.is_map(kind) else array
        return np.diff(offsets_of(looked_up_bytes(lists.flatten()))[offsets_of(lengths_of(lists))])
    return sizes


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, _LISTS) and not pa.types.is_map(kind)


def lengths_of(lists: Column) -> Int64s:
    """A null row is empty."""
    if (lengths := _from_offsets(lists)) is not None:
        return lengths
    return pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)


def byte_lengths_of(texts: Column) -> Int64s:
    """A null row is empty."""
    if (lengths := _from_offsets(texts)) is not None:
        return lengths
    return pc.binary_length(texts).fill_null(0).to_numpy().astype(np.int64)


def _from_offsets(column: Column) -> Int64s | None:
    """For a few arrays with 32-bit offsets, so that a small run needs no `pyarrow.compute`."""
    if isinstance(column, pa.ChunkedArray):
        if not 0 < column.num_chunks <= _FEW_CHUNKS:
            return None
        parts = [lengths for lengths in map(_from_offsets, column.chunks) if lengths is not None]
        return np.concatenate(parts) if len(parts) == column.num_chunks else None
    if type(column) not in _WITH_OFFSETS:
        return None
    if not len(column):  # it may have no offsets
        return np.zeros(0, np.int64)
    offsets = np.frombuffer(column.buffers()[1], np.int32, len(column) + 1, 4 * column.offset)
    lengths, valid = np.diff(offsets).astype(np.int64), valid_rows(column)
    return lengths if valid is None else lengths * valid


def offsets_of(lengths: NDArray[Any]) -> Int64s:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def spread(values: NDArray[Any], valid: Mask | None) -> NDArray[Any]:
    """Values of the valid rows alone, with zeros put back for the others."""
    if valid is None:
        return values
    everywhere = np.zeros(len(valid), values.dtype)
    everywhere[valid] = values
    return everywhere


def row_among_all(row: int, valid: Mask | None) -> int:
    """Where the valid row with this number is, counting the null ones too."""
    return row if valid is None else int(np.flatnonzero(valid)[row])


def spans_within(offsets: Int64s, limit: int) -> Iterator[tuple[int, int]]:
    """Divides rows into runs (start, stop) of at most `limit` items. A larger row stands alone."""
    start = 0
    while start < len(offsets) - 1:
        stop = max(start + 1, int(offsets.searchsorted(offsets[start] + limit, "right")) - 1)
        yield start, stop
        start = stop


def chunks_of(columns: list[Column]) -> list[pa.Array]:
    return [chunk for column in columns for chunk in getattr(column, "chunks", [column])]
