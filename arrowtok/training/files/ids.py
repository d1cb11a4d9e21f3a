"""What the formats share: ids back to back, as little-endian integers of one type."""

from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowtok.errors import InputError
from arrowtok.kernels.arrays import Int64s

IdType = Literal["uint16", "int32", "uint32"]

IDS = "input_ids"


class LayoutError(InputError):
    """A file is not as its format demands. Whoever knows the file's name adds it."""


def little_endian(name: str) -> np.dtype[Any]:
    return np.dtype(name).newbyteorder("<")


def stored(table: pa.Table, dtype: IdType) -> tuple[NDArray[Any], Int64s]:
    """All ids in the type to write, and the length of each row. A null row is empty."""
    lengths = pc.list_value_length(table[IDS]).fill_null(0).to_numpy().astype(np.int64)
    items = pc.list_flatten(table[IDS])
    if items.null_count:
        raise InputError(f"{IDS} has a null among its ids, which no trainer's file can hold")
    ids = items.to_numpy()
    for extreme in (ids.min(), ids.max()) if len(ids) else ():
        if not 0 <= int(extreme) <= np.iinfo(dtype).max:
            raise InputError(f"id {extreme} does not fit in {dtype}; pass a wider dtype=...")
    return ids.astype(little_endian(dtype), copy=False), lengths


def read_array(file: pa.NativeFile, offset: int, count: int, dtype: str) -> NDArray[Any]:
    kind = little_endian(dtype)
    size = int(count) * kind.itemsize
    data = file.read_at(size, int(offset)) if size else b""
    if len(data) != size:
        raise LayoutError("it is cut short")
    return np.frombuffer(data, kind)
