"""A pandas column of Arrow lists that survives `to_parquet` and `read_parquet`.

The file records `str` of each dtype, and pandas cannot parse its own name for a list type.
"""

from typing import Any

import pyarrow as pa
from pandas import ArrowDtype
from pandas.arrays import ArrowExtensionArray


class _StorableDtype(ArrowDtype):
    def __str__(self) -> str:
        return "object"

    def __eq__(self, other: object) -> bool:
        if isinstance(other, _StorableDtype):
            return self.pyarrow_dtype == other.pyarrow_dtype
        return ArrowDtype(self.pyarrow_dtype) == other

    def __hash__(self) -> int:
        return hash(ArrowDtype(self.pyarrow_dtype))


class StorableArray(ArrowExtensionArray):
    """An Arrow-backed pandas array that calls a nested dtype "object"."""

    @property
    def dtype(self) -> Any:
        dtype = super().dtype
        is_nested = pa.types.is_nested(dtype.pyarrow_dtype)
        return _StorableDtype(dtype.pyarrow_dtype) if is_nested else dtype
