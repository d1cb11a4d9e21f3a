"""A `transformers.BatchEncoding` that makes lists and `Encoding`s only when they are read."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import transformers

from arrowtok.integrations.datasets import private_api as datasets_internals
from arrowtok.integrations.transformers.batch_encoding import OFFSETS, as_lists
from arrowtok.integrations.transformers.private_api import ENCODINGS, N_SEQUENCES

_ARROW = pa.Array, pa.ChunkedArray
_Base: Any = transformers.BatchEncoding


class Reencoders(NamedTuple):
    """Functions that encode the texts again, for the details that few callers need."""

    encodings: Callable[[], list[Any]]
    trace: Callable[[], dict[str, Any] | None]  # columns of word_ids and sequence_ids


class BatchEncoding(_Base):
    """Keeps its columns in Arrow until they are read. After `data` is read, it acts as its base."""

    @classmethod
    def lazy(
        cls, columns: dict[str, Any], reencoders: Reencoders, sequences: int
    ) -> "BatchEncoding":
        self = cls.__new__(cls)
        self.__dict__.update(
            {"_columns": columns, "_reencoders": reencoders, N_SEQUENCES: sequences}
        )
        return self

    @functools.cached_property
    def data(self) -> dict[str, Any]:
        return {name: self[name] for name in self._columns}

    @property
    def _contents(self) -> dict[str, Any]:
        attributes = vars(self)
        return attributes["data"] if "data" in attributes else attributes["_columns"]

    def __getattr__(self, name: str) -> Any:
        attributes = self.__dict__
        if name == ENCODINGS and "_reencoders" in attributes:
            return attributes.setdefault(name, attributes["_reencoders"].encodings())
        if name != "_contents" and name in self._contents:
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
        self._contents[name] = value

    def __delitem__(self, name: str) -> None:
        del self._contents[name]

    def __contains__(self, name: object) -> bool:
        return name in self._contents

    def __iter__(self) -> Iterator[str]:
        return iter(self._contents)

    def __len__(self) -> int:
        return len(self._contents)

    @property
    def is_fast(self) -> bool:
        return "_reencoders" in vars(self) or super().is_fast

    def word_ids(self, batch_index: int = 0) -> list[int | None]:
        row = self._traced_row("word_ids", batch_index)
        return super().word_ids(batch_index) if row is None else row

    def sequence_ids(self, batch_index: int = 0) -> list[int | None]:
        row = self._traced_row("sequence_ids", batch_index)
        return super().sequence_ids(batch_index) if row is None else row

    def _traced_row(self, name: str, row: Any) -> list[int | None] | None:
        attributes = vars(self)
        if ENCODINGS in attributes or type(row) is not int:
            return None
        columns = attributes["_reencoders"].trace()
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
        return _Base, (), self.__getstate__()
