"""Array annotations for kernels. Each tells the compiler an item type and a dimension count."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

# Kernels index these and get plain integers, which NumPy's own annotations cannot express.
# The build reads the rest: the items, the dimensions, and whether assigning to it is forbidden.
Text = Annotated[NDArray[Any], "uint8", 1, True]
Bytes = Annotated[NDArray[Any], "uint8", 1, False]
Bools = Annotated[NDArray[Any], "bool", 1, False]
Int8s = Annotated[NDArray[Any], "int8", 1, False]
Int16s = Annotated[NDArray[Any], "int16", 1, False]
UInt16s = Annotated[NDArray[Any], "uint16", 1, False]
UInt32s = Annotated[NDArray[Any], "uint32", 1, False]
Int32s = Annotated[NDArray[Any], "int32", 1, False]
Table = Annotated[NDArray[Any], "int32", 1, True]
Int64s = Annotated[NDArray[Any], "int64", 1, False]
UInt64s = Annotated[NDArray[Any], "uint64", 1, False]
Integers = Int32s | UInt16s | UInt32s | Int64s | UInt64s | Int16s | Int8s | Bytes
Float32s = Annotated[NDArray[Any], "float32", 1, False]
Float64s = Annotated[NDArray[Any], "float64", 1, False]
Floats = Float32s | Float64s
ByteMatrix = Annotated[NDArray[Any], "uint8", 2, False]
Int32Matrix = Annotated[NDArray[Any], "int32", 2, False]
Int64Matrix = Annotated[NDArray[Any], "int64", 2, False]
Bitmap = Int64s  # one bit for each byte of text
Bitmaps = Int64Matrix


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """Returns a read-only view of the array."""
    view = array.view()
    view.setflags(write=False)
    return view


def as_bytes(data: bytes) -> Bytes:
    return np.frombuffer(data, np.uint8)
