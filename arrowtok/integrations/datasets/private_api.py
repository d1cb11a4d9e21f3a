"""The private API of `datasets` that arrowtok uses. private_hashing.py has that of fingerprints.

Each function returns None or False when it does not find what it expects, and its caller then
takes a public route. Where the failure would not show, a check is first run on a tiny dataset.
tests/integrations/datasets/test_private_api.py pins each assumption.

`map` tells its function neither `remove_columns`, nor the row number, nor what a format has lost,
so those are read from its frames. They apply by what arrowtok is handed, never by who hands it:
`is_direct` only spares work.
"""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from arrowtok.integrations.lists import to_lists

_MAP = "datasets.arrow_dataset"
_STREAMING_MAP = "datasets.iterable_dataset"
_FINGERPRINT = "datasets.fingerprint"
_STACK = "stack"
_ARROW = pa.Array, pa.ChunkedArray
_UNEXPECTED = LookupError, AttributeError, TypeError, ValueError
_check_results: dict[Callable[[Any], bool], bool] = {}
_checking = threading.local()


def is_lazy_row(batch: object) -> bool:
    return type(batch).__name__ == "LazyRow"


def arrow_column(batch: Any, name: str) -> pa.ChunkedArray | None:
    """The Arrow column behind a lazy row or batch, unless it was read or assigned since."""
    return batch.pa_table.column(name) if name in getattr(batch, "keys_to_format", ()) else None


def run_key(batch: object) -> object | None:
    """An object that all calls of one `map` share, or None outside a `map`."""
    if formatter := getattr(batch, "formatter", None):
        return formatter
    return call.run if (call := running_map()) else None


def streaming_format(dataset: object) -> str | None:
    """The format of an IterableDataset, such as "numpy"."""
    return getattr(getattr(dataset, "_formatting", None), "format_type", None)


def streams_tables(dataset: object) -> bool:
    """Whether an IterableDataset reads Arrow tables, rather than Python objects."""
    return bool(getattr(getattr(dataset, "_ex_iterable", None), "iter_arrow", None))


def stored_rows(dataset: Any) -> tuple[pa.Table, np.ndarray | None]:
    """A dataset's table, and the rows that it shows if shuffled or filtered, without a copy."""
    if not hasattr(dataset, "_indices"):
        return dataset.with_format("arrow")[:], None
    order = dataset._indices
    return dataset.data.table, None if order is None else order.column(0).to_numpy()


def fingerprint(dataset: object) -> object:
    """A dataset's fingerprint, or else the dataset itself, to be hashed."""
    return getattr(dataset, "_fingerprint", dataset)


class MapCall(NamedTuple):
    """One call that `map` makes to the user's function."""

    is_direct: bool  # that function is arrowtok's, so no wrapper can have changed anything
    batch: Any  # its first argument
    run: Any  # shared by the calls of one `map` and by no others; of a Dataset, its formatter
    batched: bool
    first_row: int
    removed: list[str]  # `remove_columns`, which `Dataset.map` ignores in what is returned
    is_stream: bool = True
    input_columns: list[str] | None = None
    stored: pa.Table | None = None  # the rows before formatting, unless a transform decides them
    stack: Any = None  # opens the writer
    is_first: bool = False
    hashed: Any = None  # the function and `fn_kwargs`, by their names
    is_cached: bool = False  # the result goes to a file that a later `map` may be answered from

    def stored_column(self, name: str, value: Any) -> pa.ChunkedArray | None:
        """The stored column that `value` was made from, unless a wrapper has changed it.

        NumPy's and PyTorch's formats lose trailing NULs, nulls and the width of floats.
        """
        if self.stored is None or name not in self.stored.column_names:
            return None
        if self.is_direct:
            return self.stored[name]
        with contextlib.suppress(*_UNEXPECTED):
            query = "batch" if self.batched else "row"
            if _are_equal(value, self.run(self.stored.select([name]), query)[name]):
                return self.stored[name]
        return None

    def remove_later(self, returned: list[str], removed: list[str]) -> bool:
        """Arranges for `map` to drop the columns `removed` from a table of the columns `returned`.

        A wrapper may still read them, so they go only on the way to the writer. Returns False if
        the caller has to drop them.
        """
        if self.is_stream:
            return True
        if self.is_direct or not isinstance(self.stack, contextlib.ExitStack):
            return False
        if self.is_first:
            _drop_when_written(self.stack, returned, removed)
        return True


def running_map() -> MapCall | None:
    """Finds the innermost call by `map` in this thread, however many frames lie between."""
    is_direct, call = True, None
    frame: FrameType | None = sys._getframe(1)
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module in (_MAP, _STREAMING_MAP):
            names = frame.f_locals
            if call is None and ("fn_args" in names or "function_args" in names):
                call = names
            with contextlib.suppress(*_UNEXPECTED):
                return _read_map_call(is_direct, module, call or {}, names)
        elif call is None and not module.startswith("arrowtok."):
            is_direct = False
        frame = frame.f_back
    return None


def _read_map_call(
    is_direct: bool, module: str, call: dict[str, Any], names: dict[str, Any]
) -> MapCall:
    batch = (call.get("fn_args") or call["function_args"])[0]
    indices = call.get("indices", call.get("current_idx", 0))
    first_row = (indices[0] if isinstance(indices, list) else indices) + call.get("offset", 0)
    if module == _STREAMING_MAP:
        step = names["self"]
        return MapCall(is_direct, batch, step, step.batched, first_row, step.remove_columns or [])
    return MapCall(
        is_direct,
        batch,
        run=names["input_formatter"],
        batched=names["batched"],
        first_row=first_row,
        removed=names["remove_columns"] or [],
        is_stream=False,
        input_columns=names["input_columns"],
        stored=None if names["shard"]._format_type == "custom" else call.get("pa_inputs"),
        stack=names.get(_STACK),
        is_first=names["writer"] is None,
        hashed={name: names[name] for name in ("function", "fn_kwargs")},
        is_cached=bool(names["cache_file_name"])
        and not names["keep_in_memory"]
        and sys.modules[_FINGERPRINT].is_caching_enabled(),
    )


def _are_equal(one: Any, other: Any) -> bool:
    """Equality of formatted values, in which NaN equals itself."""
    if type(one) is not type(other):
        return False
    if isinstance(one, dict):
        return list(one) == list(other) and all(map(_are_equal, one.values(), other.values()))
    if isinstance(one, list):
        return len(one) == len(other) and all(map(_are_equal, one, other))
    if hasattr(one, "__array__"):
        return _are_equal(np.asarray(one).tolist(), np.asarray(other).tolist())
    return one == other or (one != one and other != other)


def _drop_when_written(stack: Any, returned: list[str], removed: list[str]) -> None:
    """Patches the writer, which `map` opens on `stack` after the first call, to drop columns."""
    enter = stack.enter_context

    def write(method: Any, table: pa.Table, *more: Any, **keywords: Any) -> None:
        is_ours = table.column_names == returned
        method(table.drop_columns(removed) if is_ours else table, *more, **keywords)

    def open_writer(writer: Any) -> Any:
        for name in "write_table", "write_row":
            with contextlib.suppress(AttributeError):
                setattr(writer, name, functools.partial(write, getattr(writer, name)))
        return enter(writer)

    stack.enter_context = open_writer


class LazyColumns(MutableMapping[str, Any]):
    """Columns that reach the writer of `Dataset.map` as Arrow, and any other reader as lists.

    The writer takes Arrow arrays, of length one for a single row. But a batch must first pass a
    check that its `values()` are lists, and a function that wraps ours expects real lists too.
    """

    def __init__(self, columns: dict[str, Any], is_row: bool) -> None:
        self._columns, self._is_row = columns, is_row

    def __getitem__(self, name: str) -> Any:
        column = self._columns[name]
        if isinstance(column, _ARROW) and not is_read_by_map():
            rows = self.as_python(name, column)
            column = self._columns[name] = rows[0] if self._is_row else rows
        return column

    def as_python(self, name: str, column: Any) -> list[Any]:
        return to_lists(column)

    def raw_column(self, name: str) -> Any:
        """Returns a column as it is held, without converting Arrow to Python."""
        return self._columns[name]

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def values(self) -> Any:
        if not is_read_by_map():
            return super().values()
        return values_for_map(self._columns)

    def copy(self) -> "LazyColumns":
        return LazyColumns(dict(self._columns), self._is_row)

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


def is_called_by_map(*other_modules: str) -> bool:
    """Whether `map`, or one of `other_modules`, called the method that calls this."""
    return sys._getframe(2).f_globals.get("__name__") in (_MAP, _STREAMING_MAP, *other_modules)


def is_read_by_map() -> bool:
    """Whether `Dataset.map` called the method that calls this, and takes an Arrow column."""
    return sys._getframe(2).f_globals.get("__name__") == _MAP and passes_check(_map_takes_arrow)


def values_for_map(columns: Mapping[str, Any]) -> list[Any]:
    """Stand-ins for Arrow columns, since `map` checks only that they are lists of one length."""
    return [
        [None] * len(column) if isinstance(column, _ARROW) else column
        for column in columns.values()
    ]


def passes_check(check: Callable[[Any], bool]) -> bool:
    """Runs a check on a tiny dataset, once. Meanwhile, every check passes in this thread."""
    if check not in _check_results:
        if getattr(_checking, "is_on", False):
            return True
        import datasets

        had_bars, _checking.is_on = datasets.is_progress_bar_enabled(), True
        try:
            if had_bars:
                datasets.disable_progress_bar()
            _check_results[check] = check(datasets.Dataset.from_dict({"n": [0, 1]}))
        except Exception:
            _check_results[check] = False
        finally:
            _checking.is_on = False
            if had_bars:
                datasets.enable_progress_bar()
    return _check_results[check]


def _map_takes_arrow(dataset: Any) -> bool:
    """Checks that `map` stores the Arrow arrays in a LazyColumns, for rows and for batches."""

    def answer(batch: Any, is_row: bool) -> LazyColumns:
        return LazyColumns({"new": pa.array([[7]] * (1 if is_row else 2))}, is_row)

    for is_row in False, True:
        keywords = {"is_row": is_row}
        result = dataset.map(answer, batched=not is_row, fn_kwargs=keywords, new_fingerprint="0")
        if result[:] != {"n": [0, 1], "new": [[7], [7]]}:
            return False
    return True
