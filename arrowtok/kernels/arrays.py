"""Names for the arrays that kernels take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Kernels index these and get plain integers, which NumPy's own annotations cannot express.
Bytes = NDArray[Any]  # uint8
Int32s = NDArray[Any]
Int64s = NDArray[Any]
Floats = NDArray[Any]  # float64
Bitmap = NDArray[Any]  # int64 words, one bit for each byte of text


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only view. Numba compiles anew for writable arrays, so text and tables never are."""
    view = array.view()
    view.setflags(write=False)
    return view


def as_bytes(data: bytes) -> Bytes:
    return np.frombuffer(data, np.uint8)
