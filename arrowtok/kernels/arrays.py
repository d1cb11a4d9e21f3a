"""Names for the arrays that kernels take."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

# Kernels index these and get plain integers, which NumPy's own annotations cannot express.
# An interface between steps reads the rest: the items, the dimensions, and whether it is read-only.
Text = Annotated[NDArray[Any], "uint8", 1, True]
Bytes = Annotated[NDArray[Any], "uint8", 1, False]
Int32s = Annotated[NDArray[Any], "int32", 1, False]
Table = Annotated[NDArray[Any], "int32", 1, True]
Int64s = Annotated[NDArray[Any], "int64", 1, False]
Floats = NDArray[Any]
Bitmap = Int64s  # one bit for each byte of text
Bitmaps = Annotated[NDArray[Any], "int64", 2, False]


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only view. Numba compiles anew for writable arrays, so text and tables never are."""
    view = array.view()
    view.setflags(write=False)
    return view


def as_bytes(data: bytes) -> Bytes:
    return np.frombuffer(data, np.uint8)
