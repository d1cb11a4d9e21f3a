"""Converts Arrow's lists of integers to Python's through NumPy, which is faster than Arrow."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

MIN_SHARED_ITEMS = 1 << 14


def to_lists(column: Any) -> list[Any]:
    """Returns what `column.to_pylist()` does, for any Array or ChunkedArray."""
    if isinstance(column, pa.ChunkedArray):
        return [row for chunk in column.chunks for row in to_lists(chunk)]
    is_list = isinstance(column, pa.ListArray) and pa.types.is_signed_integer(
        column.type.value_type
    )
    if not is_list or not len(column) or column.null_count or column.values.null_count:
        return column.to_pylist()
    offsets = column.offsets.to_numpy()
    items = column.values.to_numpy()[offsets[0] : offsets[-1]]
    rows = pairwise((offsets - offsets[0]).tolist())
    if len(items) >= MIN_SHARED_ITEMS:
        low, high = int(items.min()), int(items.max())
        # Equal ids share one object, which saves making it and four fifths of the memory.
        if 256 < high < low + len(items) // 2:
            objects = np.arange(low, high + 1).astype(object)
            places = (items[start:end].astype(np.intp) - low for start, end in rows)
            return [objects.take(row).tolist() for row in places]
    return [items[start:end].tolist() for start, end in rows]
