"""The items of a column of lists, for writers."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowtok.core.columns import compute as pc


def flatten_lists(column: pa.ChunkedArray) -> NDArray[Any] | None:
    """Returns the integers in a column of lists, end to end, or None if one of them is null.

    For most columns it needs neither `pyarrow.compute` nor pandas, which are slow to import.
    """
    if (
        column.num_chunks == 1
        and len(column)
        and not column.null_count
        and pa.types.is_list(column.type)
    ):
        lists = column.chunk(0)
        items = lists.values[lists.offsets[0].as_py() : lists.offsets[-1].as_py()]
    else:
        items = pc.list_flatten(column).combine_chunks()
    if items.null_count:
        return None
    dtype = np.dtype(str(items.type))
    return np.frombuffer(
        items.buffers()[1] or b"", dtype, len(items), items.offset * dtype.itemsize
    )
