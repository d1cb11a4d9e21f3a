"""All that arrowtok knows of `datasets` beyond its documentation.

Each function answers None or False when it does not find what it expects, and its caller then
takes a public route. Where the failure would not show, the fact is first tried on a tiny dataset.
tests/integrations/datasets/test_undocumented.py pins each fact.

`map` tells its function neither `remove_columns`, nor the row number, nor what a format has lost,
so those are read from its frames. They apply by what arrowtok is handed, never by who hands it:
`is_direct` only spares work.
"""

import contextlib
import functools
import io
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from types import FrameType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

_MAP = "datasets.arrow_dataset"
_STREAMING_MAP = "datasets.iterable_dataset"
_FINGERPRINT = "datasets.fingerprint"
_PICKLER = "datasets.utils._dill"
_STACK = "stack"
_ARROW = pa.Array, pa.ChunkedArray
_UNEXPECTED = LookupError, AttributeError, TypeError, ValueError
_facts: dict[Callable[[Any], bool], bool] = {}
_trying = threading.local()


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


def streams_tables(dataset: object) -> bool:
    return bool(getattr(getattr(dataset, "_ex_iterable", None), "iter_arrow", None))


def stored_rows(dataset: Any) -> tuple[pa.Table, np.ndarray | None]:
    """A table, and which of its rows a shuffled or filtered dataset shows, without a copy."""
    if not hasattr(dataset, "_indices"):
        return dataset.with_format("arrow")[:], None
    order = dataset._indices
    return dataset.data.table, None if order is None else order.column(0).to_numpy()


def fingerprint(dataset: object) -> object:
    """Something to hash in place of the dataset."""
    return getattr(dataset, "_fingerprint", dataset)


class Hashing(NamedTuple):
    function: Any  # what `map` was given, without any `partial` around it
    keywords: list[Mapping[str, Any]]  # `fn_kwargs`, and those of each `partial` being pickled
    is_fingerprint: bool  # rather than `hashed_objects`


def running_hash() -> Hashing | None:
    """For a `__reduce__` method: the hash that `datasets` is taking in this thread."""
    keywords = {}  # by identity, since several frames hold the same object
    frame: FrameType | None = sys._getframe(1)
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module == _PICKLER and isinstance(own := frame.f_locals.get("obj"), functools.partial):
            keywords[id(own)] = own.keywords
        elif module in (_FINGERPRINT, __name__) and "transform_args" in frame.f_locals:
            arguments = frame.f_locals["transform_args"]
            function = arguments.get("function")
            return Hashing(
                getattr(function, "func", function),
                [*keywords.values(), arguments.get("fn_kwargs") or {}],
                is_fingerprint=module == _FINGERPRINT,
            )
        frame = frame.f_back
    return None


def hashed_objects(transform_args: Mapping[str, Any]) -> list[Any] | None:
    """All that a fingerprint of these arguments takes in. None if random, or not known."""
    objects: list[Any] = []

    def visit(each: Any) -> str | None:
        objects.append(each)
        # Outside site-packages, dill would go on into all that our modules have loaded since.
        is_ours = isinstance(each, ModuleType) and each.__name__.split(".")[0] == "arrowtok"
        return each.__name__ if is_ours else None

    kind = getattr(sys.modules.get(_PICKLER), "Pickler", None)
    if kind is None or not _holds(_shows_hashes):
        return None
    try:
        for argument in transform_args.values():
            pickler = kind(io.BytesIO(), recurse=True)
            pickler.persistent_id = visit
            pickler.dump(argument)
    except Exception:  # `datasets` then draws a fingerprint at random, and notes that it did
        if getattr(sys.modules.get(_FINGERPRINT), "fingerprint_warnings", True):
            return None
    return objects


class MapCall(NamedTuple):
    """One call of its function by `map`."""

    is_direct: bool  # that function is arrowtok's, so no wrapper can have changed anything
    given: Any  # its first argument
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

    def unformatted(self, name: str, value: Any) -> pa.ChunkedArray | None:
        """The stored column that `value` was made from, unless a wrapper has changed it.

        NumPy's and PyTorch's formats lose trailing NULs, nulls and the width of floats.
        """
        if self.stored is None or name not in self.stored.column_names:
            return None
        if self.is_direct:
            return self.stored[name]
        with contextlib.suppress(*_UNEXPECTED):
            query = "batch" if self.batched else "row"
            if _same(value, self.run(self.stored.select([name]), query)[name]):
                return self.stored[name]
        return None

    def remove_later(self, returned: list[str], removed: list[str]) -> bool:
        """Whether `map` will drop the columns `removed` from a table of the columns `returned`.

        A wrapper may still read them, so its table loses them only on the way to the writer.
        """
        if self.is_stream:
            return True
        if self.is_direct or not isinstance(self.stack, contextlib.ExitStack):
            return False
        if self.is_first:
            _drop_when_written(self.stack, returned, removed)
        return True


def running_map() -> MapCall | None:
    """The innermost call by `map` in this thread, however many functions lie between."""
    is_direct, call = True, None
    frame: FrameType | None = sys._getframe(1)
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module in (_MAP, _STREAMING_MAP):
            names = frame.f_locals
            if call is None and ("fn_args" in names or "function_args" in names):
                call = names
            with contextlib.suppress(*_UNEXPECTED):
                return _described(is_direct, module, call or {}, names)
        elif call is None and not module.startswith("arrowtok."):
            is_direct = False
        frame = frame.f_back
    return None


def _described(
    is_direct: bool, module: str, call: dict[str, Any], names: dict[str, Any]
) -> MapCall:
    given = (call.get("fn_args") or call["function_args"])[0]
    indices = call.get("indices", call.get("current_idx", 0))
    first_row = (indices[0] if isinstance(indices, list) else indices) + call.get("offset", 0)
    if module == _STREAMING_MAP:
        step = names["self"]
        return MapCall(is_direct, given, step, step.batched, first_row, step.remove_columns or [])
    return MapCall(
        is_direct,
        given,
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


def _same(one: Any, other: Any) -> bool:
    """Equality of formatted values, in which NaN equals itself."""
    if type(one) is not type(other):
        return False
    if isinstance(one, dict):
        return list(one) == list(other) and all(map(_same, one.values(), other.values()))
    if isinstance(one, list):
        return len(one) == len(other) and all(map(_same, one, other))
    if hasattr(one, "__array__"):
        return _same(np.asarray(one).tolist(), np.asarray(other).tolist())
    return one == other or (one != one and other != other)


def _drop_when_written(stack: Any, returned: list[str], removed: list[str]) -> None:
    """`map` makes its writer after the first call, and opens it with this ExitStack."""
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


class Columns(MutableMapping[str, Any]):
    """Arrow columns that reach the writer of `Dataset.map` as they are, and others as lists.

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
        return column.to_pylist()

    def unread(self, name: str) -> Any:
        """As it is held."""
        return self._columns[name]

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def values(self) -> Any:
        if not is_read_by_map():
            return super().values()
        return values_for_map(self._columns)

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


def is_asked_by_map(*or_by: str) -> bool:
    """Whether `map`, or one of these modules, called the method that calls this."""
    return sys._getframe(2).f_globals.get("__name__") in (_MAP, _STREAMING_MAP, *or_by)


def is_read_by_map() -> bool:
    """Whether `Dataset.map` called the method that calls this, and takes an Arrow column."""
    return sys._getframe(2).f_globals.get("__name__") == _MAP and _holds(_takes_arrow)


def values_for_map(columns: Mapping[str, Any]) -> list[Any]:
    """`map` checks only that they are lists, and their length."""
    return [[None] * len(own) if isinstance(own, _ARROW) else own for own in columns.values()]


def is_hashing_blindly() -> bool:
    """For a `__reduce__` method: `datasets` may be taking a hash that `running_hash` misses."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not frame.f_globals.get("__name__", "").startswith("datasets."):
        frame = frame.f_back
    return frame is not None and not _holds(_shows_hashes)


def _holds(fact: Callable[[Any], bool]) -> bool:
    """Tries a fact on a tiny dataset, once. While it does, this thread assumes every fact."""
    if fact not in _facts:
        if getattr(_trying, "is_on", False):
            return True
        import datasets

        had_bars, _trying.is_on = datasets.is_progress_bar_enabled(), True
        try:
            if had_bars:
                datasets.disable_progress_bar()
            _facts[fact] = fact(datasets.Dataset.from_dict({"n": [0, 1]}))
        except Exception:
            _facts[fact] = False
        finally:
            _trying.is_on = False
            if had_bars:
                datasets.enable_progress_bar()
    return _facts[fact]


def _takes_arrow(dataset: Any) -> bool:
    def answer(given: Any, is_row: bool) -> Columns:
        return Columns({"new": pa.array([[7]] * (1 if is_row else 2))}, is_row)

    return all(
        dataset.map(answer, batched=not is_row, fn_kwargs={"is_row": is_row}, new_fingerprint="0")[
            :
        ]
        == {"n": [0, 1], "new": [[7], [7]]}
        for is_row in (False, True)
    )


def _shows_hashes(dataset: Any) -> bool:
    seen: list[Hashing | None] = []

    class Spy:
        def __call__(self, row: Any, **keywords: Any) -> None:
            pass

        def __reduce__(self) -> tuple[Any, ...]:
            seen.append(running_hash())
            return int, ()

    dataset.map(functools.partial(spy := Spy(), first=1), fn_kwargs={"second": 2})
    expected = Hashing(spy, [{"first": 1}, {"second": 2}], is_fingerprint=True)
    return expected in seen
