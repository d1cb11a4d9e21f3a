"""A `transformers.BatchEncoding` that makes lists and `Encoding`s only when they are read."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import transformers

from arrowtok.integrations.datasets import undocumented as datasets_internals
from arrowtok.integrations.transformers.batch_encoding import OFFSETS, as_lists
from arrowtok.integrations.transformers.undocumented import ENCODINGS, N_SEQUENCES

_ARROW = pa.Array, pa.ChunkedArray
_Theirs: Any = transformers.BatchEncoding


class Details(NamedTuple):
    """Most callers need neither, so each encodes the texts again."""

    encodings: Callable[[], list[Any]]
    trace: Callable[[], dict[str, Any] | None]  # columns of word_ids and sequence_ids


class BatchEncoding(_Theirs):
    """Once `data` has been read, it is an attribute, and this class behaves as its base."""

    @classmethod
    def lazy(cls, columns: dict[str, Any], details: Details, sequences: int) -> "BatchEncoding":
        self = cls.__new__(cls)
        self.__dict__.update({"_columns": columns, "_details": details, N_SEQUENCES: sequences})
        return self

    @functools.cached_property
    def data(self) -> dict[str, Any]:
        return {name: self[name] for name in self._columns}

    @property
    def _held(self) -> dict[str, Any]:
        own = vars(self)
        return own["data"] if "data" in own else own["_columns"]

    def __getattr__(self, name: str) -> Any:
        own = self.__dict__
        if name == ENCODINGS and "_details" in own:
            return own.setdefault(name, own["_details"].encodings())
        if name != "_held" and name in self._held:
            return self[name]
        raise AttributeError(name)

    def __getitem__(self, item: Any) -> Any:
        if not isinstance(item, str) or "data" in vars(self):
            return super().__getitem__(item)
        column = self._columns[item]
        if isinstance(column, _ARROW):
            if datasets_internals.is_read_by_map():
                return column.cast(pa.list_(pa.list_(pa.int64()))) if item == OFFSETS else column
            column = self._columns[item] = as_lists(item, column)
        return column

    def values(self) -> Any:
        if "data" not in vars(self) and datasets_internals.is_read_by_map():
            return datasets_internals.values_for_map(self._columns)
        return super().values()

    def __setitem__(self, name: str, value: Any) -> None:
        self._held[name] = value

    def __delitem__(self, name: str) -> None:
        del self._held[name]

    def __contains__(self, name: object) -> bool:
        return name in self._held

    def __iter__(self) -> Iterator[str]:
        return iter(self._held)

    def __len__(self) -> int:
        return len(self._held)

    @property
    def is_fast(self) -> bool:
        return "_details" in vars(self) or super().is_fast

    def word_ids(self, batch_index: int = 0) -> list[int | None]:
        row = self._traced_row("word_ids", batch_index)
        return super().word_ids(batch_index) if row is None else row

    def sequence_ids(self, batch_index: int = 0) -> list[int | None]:
        row = self._traced_row("sequence_ids", batch_index)
        return super().sequence_ids(batch_index) if row is None else row

    def _traced_row(self, name: str, row: Any) -> list[int | None] | None:
        own = vars(self)
        if ENCODINGS in own or type(row) is not int:
            return None
        columns = own["_details"].trace()
        if columns is None or name not in columns or not 0 <= row < len(columns[name]):
            return None
        return columns[name][row].as_py()

    def __copy__(self) -> "BatchEncoding":
        copy = type(self).__new__(type(self))
        copy.__dict__.update(vars(self), data=self.data.copy())
        return copy

    def copy(self) -> "BatchEncoding":
        return self.__copy__()

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _Theirs, (), self.__getstate__()
