"""Lets a function that `datasets.map` calls return the Arrow arrays of `encode` or `decode`."""

import sys
from collections.abc import Iterator
from typing import Any

from arrowtok.integrations.datasets import private_api
from arrowtok.integrations.lists import to_lists


def wrap_for_map(argument: Any, result: Any) -> Any:
    """Within a batched `map`, which takes no Arrow arrays, makes `result` pass for a list."""
    if type(argument) is not list or "datasets" not in sys.modules:
        return result
    call = private_api.running_map()
    return _ListProxy(result) if call and call.batched else result


class _ListProxy:
    """Acts as a list to `datasets`, and as the Arrow array to any other caller."""

    def __init__(self, array: Any) -> None:
        self._array = array

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # Compute functions take real arrays and lists, and ask a list for `__arrow_array__`.
        return list if private_api.is_called_by_map("pyarrow.compute") else type(self._array)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._array, name)

    def __arrow_array__(self, type: Any = None) -> Any:
        return self._array if type is None else self._array.cast(type)

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, index: Any) -> Any:
        item = self._array[index]
        return item.as_py() if hasattr(item, "as_py") and private_api.is_called_by_map() else item

    def __iter__(self) -> Iterator[Any]:
        return iter(to_lists(self._array) if private_api.is_called_by_map() else self._array)

    def __eq__(self, other: object) -> bool:
        return self._array == getattr(other, "_array", other)

    def __repr__(self) -> str:
        return repr(self._array)

    def __reduce__(self) -> Any:
        return self._array.__reduce__()
