"""All that arrowtok knows of `datasets` beyond its documentation.

Each function answers None or False when it does not find what it expects, and its caller then
takes a public route. tests/hook/test_undocumented.py pins each fact.
"""

import sys
from collections.abc import Iterator, MutableMapping
from types import FrameType
from typing import Any

import pyarrow as pa

_MAP = "datasets.arrow_dataset"
_STREAMING_MAP = "datasets.iterable_dataset"
_ARROW = pa.Array, pa.ChunkedArray


def is_lazy_row(batch: object) -> bool:
    return type(batch).__name__ == "LazyRow"


def arrow_column(batch: Any, name: str) -> pa.ChunkedArray | None:
    """A column of a lazy row or batch. Once it was read or assigned, the table may be stale."""
    return batch.pa_table.column(name) if name in getattr(batch, "keys_to_format", ()) else None


def run_of(batch: object) -> object | None:
    """An object shared by the lazy rows or batches of one call of `map`, and by no others."""
    return getattr(batch, "formatter", None)


def streaming_format(dataset: object) -> str | None:
    return getattr(getattr(dataset, "_formatting", None), "format_type", None)


def _callers() -> Iterator[tuple[str, FrameType]]:
    """The module and frame of each caller outside arrowtok, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if not (module := frame.f_globals.get("__name__", "")).startswith("arrowtok."):
            yield module, frame
        frame = frame.f_back


def called_by_map() -> bool:
    """Whether `map` called arrowtok itself, and not through a function of the user's."""
    return next(_callers(), ("",))[0] in (_MAP, _STREAMING_MAP)


def removed_columns() -> list[str]:
    """The `remove_columns` of the running `map`, which ignores it for any column we return."""
    for module, frame in _callers():
        if module == _MAP and "remove_columns" in frame.f_locals:
            return frame.f_locals["remove_columns"] or []
        if module == _STREAMING_MAP and hasattr(frame.f_locals.get("self"), "remove_columns"):
            return frame.f_locals["self"].remove_columns or []
    return []


class Columns(MutableMapping[str, Any]):
    """Arrow columns that reach the writer of `Dataset.map` as they are, and others as lists.

    The writer takes Arrow arrays, of length one for a single row. But a batch must first pass a
    check that its `values()` are lists, and a function that wraps ours expects real lists too.
    """

    def __init__(self, columns: dict[str, Any], is_row: bool) -> None:
        self._columns, self._is_row = columns, is_row

    def __getitem__(self, name: str) -> Any:
        column = self._columns[name]
        if isinstance(column, _ARROW) and not _read_by_map():
            rows = column.to_pylist()
            column = self._columns[name] = rows[0] if self._is_row else rows
        return column

    def values(self) -> Any:
        if not _read_by_map():
            return super().values()
        return [[] if isinstance(column, _ARROW) else column for column in self._columns.values()]

    def copy(self) -> "Columns":
        return Columns(dict(self._columns), self._is_row)

    def __setitem__(self, name: str, column: Any) -> None:
        self._columns[name] = column

    def __delitem__(self, name: str) -> None:
        del self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __or__(self, other: Any) -> dict[str, Any]:
        return {**self, **other}

    def __ror__(self, other: Any) -> dict[str, Any]:
        return {**other, **self}

    def __repr__(self) -> str:
        return repr(dict(self))


def _read_by_map() -> bool:
    return sys._getframe(2).f_globals.get("__name__") == _MAP
