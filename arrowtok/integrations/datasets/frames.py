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
        return (
            ArrowDtype(self.pyarrow_dtype) == other
            if not isinstance(other, _StorableDtype)
            else self.pyarrow_dtype == other.pyarrow_dtype
        )

    def __hash__(self) -> int:
        return hash(ArrowDtype(self.pyarrow_dtype))


class StorableArray(ArrowExtensionArray):
    @property
    def dtype(self) -> Any:
        usual = super().dtype
        return (
            _StorableDtype(usual.pyarrow_dtype)
            if pa.types.is_nested(usual.pyarrow_dtype)
            else usual
        )
