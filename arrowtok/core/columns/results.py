"""Builds Arrow columns from flat values and row lengths, without copying the values."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import layout
from arrowtok.core.columns.layout import Column, Mask
from arrowtok.engine.interfaces import Texts
from arrowtok.errors import RowError
from arrowtok.kernels.arrays import Int32s, Int64s

MAX_ITEMS = (1 << 31) - 1  # in one array with 32-bit offsets

_INT32 = pa.int32()
_INT32_LISTS = pa.list_(_INT32)


def int32_array(values: Int32s) -> pa.Array:
    """Wraps a NumPy array as an Arrow array over the same memory."""
    return pa.Array.from_buffers(_INT32, len(values), [None, pa.py_buffer(values)], 0)


def list_column(values: pa.Array, lengths: Int64s, valid: Mask | None) -> Column:
    """Builds a list column. `lengths` has an entry for every row, which is 0 for a null."""
    list_type = _INT32_LISTS if type(values) is pa.Int32Array else pa.list_(values.type)
    if valid is None and len(values) <= MAX_ITEMS:
        offsets = np.zeros(len(lengths) + 1, np.int32)
        offsets[1:] = np.add.accumulate(lengths)
        return pa.Array.from_buffers(
            list_type, len(lengths), [None, pa.py_buffer(offsets)], 0, 0, [values]
        )

    def chunk(buffers: list[pa.Buffer], rows: int, start: int, stop: int) -> pa.Array:
        items = values if stop - start == len(values) else values[start:stop]
        return pa.Array.from_buffers(list_type, rows, buffers, children=[items])

    return _build_chunks(layout.lengths_to_offsets(lengths), valid, chunk)


def string_column(texts: Texts, valid: Mask | None) -> Column:
    """Builds a string column. `texts` has every row, and a null row is empty."""

    def chunk(buffers: list[pa.Buffer], rows: int, start: int, stop: int) -> pa.Array:
        data = pa.py_buffer(texts.data[start:stop])
        return pa.Array.from_buffers(pa.string(), rows, [*buffers, data])

    return _build_chunks(texts.offsets, valid, chunk)


def _build_chunks(
    offsets: Int64s, valid: Mask | None, make: Callable[[list[pa.Buffer], int, int, int], pa.Array]
) -> Column:
    """Builds one array with `make`, or several if 32-bit offsets cannot reach every item."""

    def chunk(start: int, stop: int) -> pa.Array:
        first, last = offsets.item(start), offsets.item(stop)
        if last - first > MAX_ITEMS:
            problem = f"its result has {last - first:,} items, over Arrow's {MAX_ITEMS:,}"
            raise RowError(start, f"{problem}; split the row")
        chunk_offsets = offsets[start : stop + 1]
        narrow = (chunk_offsets - first if first else chunk_offsets).astype(np.int32)
        bitmap = None
        if valid is not None:
            bitmap = pa.py_buffer(np.packbits(valid[start:stop], bitorder="little"))
        return make([bitmap, pa.py_buffer(narrow)], stop - start, first, last)

    if offsets.item(-1) - offsets.item(0) <= MAX_ITEMS:
        return chunk(0, len(offsets) - 1)
    return pa.chunked_array([chunk(*span) for span in layout.split_by_size(offsets, MAX_ITEMS)])


def chunked_like(source: Column, result: Column) -> Column:
    """Returns `result`, as a ChunkedArray if `source` is one."""
    if isinstance(source, pa.ChunkedArray) and isinstance(result, pa.Array):
        return pa.chunked_array([result])
    return result


def concat_strings(source: Column, columns: list[Column]) -> Column:
    """Concatenates string columns to one array, unless `source` is chunked or it is too large."""
    column = pa.chunked_array(layout.flatten_chunks(columns), pa.string())
    if isinstance(source, pa.ChunkedArray) or column.nbytes > MAX_ITEMS:
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
