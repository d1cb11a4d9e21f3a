"""All that arrowtok knows of `datasets` beyond its documentation.

Each function answers None or False when it does not find what it expects, and its caller then
takes a public route. tests/hook/test_undocumented.py pins each fact.
"""

import contextlib
import sys
from collections.abc import Iterator, MutableMapping
from types import FrameType
from typing import Any, NamedTuple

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
    """MapCall.run, which a lazy row gives more quickly."""
    if formatter := getattr(batch, "formatter", None):
        return formatter
    return call.run if (call := running_map()) else None


def streaming_format(dataset: object) -> str | None:
    return getattr(getattr(dataset, "_formatting", None), "format_type", None)


def _callers() -> Iterator[tuple[str, FrameType]]:
    """The module and frame of each caller outside arrowtok, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if not (module := frame.f_globals.get("__name__", "")).startswith("arrowtok."):
            yield module, frame
        frame = frame.f_back


class MapCall(NamedTuple):
    """One call of its function by `map`."""

    is_direct: bool  # that function is arrowtok's, not a user's wrapper
    run: object  # shared by the calls of one `map`, and by no others
    batched: bool
    first_row: int
    removed: list[str]  # `remove_columns`, which `map` ignores for any column that we return
    input_columns: list[str] | None = None
    stored: pa.Table | None = None  # the rows before formatting, unless a transform decides them


def running_map() -> MapCall | None:
    is_direct, call = None, None
    for module, frame in _callers():
        is_direct = module in (_MAP, _STREAMING_MAP) if is_direct is None else is_direct
        if module not in (_MAP, _STREAMING_MAP):
            continue
        names = frame.f_locals
        if call is None and "indices" in names:
            call = names
        with contextlib.suppress(KeyError, AttributeError, TypeError, IndexError):
            return _described(is_direct, module, call or {}, names)
    return None


def _described(
    is_direct: bool, module: str, call: dict[str, Any], names: dict[str, Any]
) -> MapCall:
    indices = call.get("indices", 0)
    first_row = (indices[0] if isinstance(indices, list) else indices) + call.get("offset", 0)
    if module == _STREAMING_MAP:
        step = names["self"]
        return MapCall(is_direct, step, step.batched, first_row, step.remove_columns or [])
    return MapCall(
        is_direct,
        run=names["input_formatter"],
        batched=names["batched"],
        first_row=first_row,
        removed=names["remove_columns"] or [],
        input_columns=names["input_columns"],
        stored=None if names["shard"]._format_type == "custom" else call.get("pa_inputs"),
    )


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
