"""The result of calling an `arrowtok.Tokenizer`, and its conversions to lists and tensors."""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import compute as pc
from arrowtok.core.columns.layout import is_list, list_lengths
from arrowtok.core.options.declaration import check_choice
from arrowtok.errors import InputError
from arrowtok.integrations.datasets.private_api import LazyColumns
from arrowtok.integrations.lists import to_lists
from arrowtok.util.extras import require

OFFSETS = "offset_mapping"


class CharSpan(NamedTuple):
    start: int
    end: int


class TokenSpan(NamedTuple):
    start: int
    end: int


class BatchEncoding(LazyColumns):
    """A mapping of lists or tensors, which also knows where each token came from."""

    def __init__(
        self,
        data: Mapping[str, Any] | None = None,
        trace: Callable[[], Mapping[str, Any]] | None = None,
    ) -> None:
        """`trace` encodes again, with words, sequences and offsets. Most callers never need it."""
        super().__init__(dict(data or {}), is_row=False)
        self._trace = trace
        self._traced: dict[str, Any] = {}

    def as_python(self, name: str, column: Any) -> list[Any]:
        return as_lists(name, column)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._columns:
            raise AttributeError(name)
        return self[name]

    @property
    def data(self) -> dict[str, Any]:
        self._columns.update(self)
        return self._columns

    def copy(self) -> Self:
        return type(self)(self._columns, self._trace)

    __copy__ = copy

    def to(self, device: Any, *, non_blocking: bool = False) -> Self:
        for name, value in self._columns.items():
            if hasattr(value, "to"):
                self._columns[name] = value.to(device=device, non_blocking=non_blocking)
        return self

    def convert_to_tensors(self, tensor_type: Any = None) -> Self:
        if tensor_type is not None:
            is_torch = check_choice("return_tensors", tensor_type, ["np", "pt"]) == "pt"
            for name, value in self._columns.items():
                self._columns[name] = _tensor(name, value) if is_torch else as_array(name, value)
        return self

    def word_ids(self, batch_index: int = 0) -> list[int | None]:
        return self._row("word_ids", batch_index)

    def sequence_ids(self, batch_index: int = 0) -> list[int | None]:
        return self._row("sequence_ids", batch_index)

    def tokens(self, batch_index: int = 0) -> list[str]:
        return self._row("tokens", batch_index)

    def token_to_word(
        self, batch_or_token_index: int, token_index: int | None = None
    ) -> int | None:
        row, token = _row_and_index(batch_or_token_index, token_index)
        return self.word_ids(row)[token]

    def token_to_chars(
        self, batch_or_token_index: int, token_index: int | None = None
    ) -> CharSpan | None:
        row, token = _row_and_index(batch_or_token_index, token_index)
        is_added = self.sequence_ids(row)[token] is None
        return None if is_added else CharSpan(*self._row(OFFSETS, row)[token])

    def char_to_token(
        self, batch_or_char_index: int, char_index: int | None = None, sequence_index: int = 0
    ) -> int | None:
        row, character = _row_and_index(batch_or_char_index, char_index)
        spans = self._row(OFFSETS, row)
        for token in self._tokens_of(row, sequence_index):
            if spans[token][0] <= character < spans[token][1]:
                return token
        return None

    def word_to_tokens(
        self, batch_or_word_index: int, word_index: int | None = None, sequence_index: int = 0
    ) -> TokenSpan | None:
        row, word = _row_and_index(batch_or_word_index, word_index)
        words = self.word_ids(row)
        tokens = [token for token in self._tokens_of(row, sequence_index) if words[token] == word]
        return TokenSpan(tokens[0], tokens[-1] + 1) if tokens else None

    def token_to_sequence(
        self, batch_or_token_index: int, token_index: int | None = None
    ) -> int | None:
        row, token = _row_and_index(batch_or_token_index, token_index)
        return self.sequence_ids(row)[token]

    def char_to_word(
        self, batch_or_char_index: int, char_index: int | None = None, sequence_index: int = 0
    ) -> int | None:
        row, character = _row_and_index(batch_or_char_index, char_index)
        token = self.char_to_token(row, character, sequence_index)
        return None if token is None else self.word_ids(row)[token]

    def word_to_chars(
        self, batch_or_word_index: int, word_index: int | None = None, sequence_index: int = 0
    ) -> CharSpan | None:
        row, word = _row_and_index(batch_or_word_index, word_index)
        tokens, spans = self.word_to_tokens(row, word, sequence_index), self._row(OFFSETS, row)
        return (
            None if tokens is None else CharSpan(spans[tokens.start][0], spans[tokens.end - 1][1])
        )

    def _tokens_of(self, row: int, sequence: int) -> list[int]:
        return [token for token, id in enumerate(self.sequence_ids(row)) if id == sequence]

    def _row(self, name: str, row: int) -> list[Any]:
        if self._trace is None:
            raise InputError(f"{name} are known only for what calling the tokenizer gave")
        self._traced = self._traced or dict(self._trace())
        return self._traced[name][int(row)].as_py()


def _row_and_index(first: int, second: int | None) -> tuple[int, int]:
    return (0, first) if second is None else (first, second)


def as_lists(name: str, column: Any) -> list[Any]:
    """Converts a column to lists. As in `transformers`, offsets become tuples."""
    if name != OFFSETS or not is_list(column.type):
        return to_lists(column)
    flat = _flatten(column, 2).tolist()
    items = [*zip(flat[::2], flat[1::2], strict=True)]
    ends = row_lengths(column).cumsum().tolist()
    return [items[start:end] for start, end in itertools.pairwise([0, *ends])]


def row_lengths(column: Any) -> np.ndarray:
    """The lengths of a column without nulls. For few rows, Arrow's function is too slow."""
    if not isinstance(column, pa.ListArray):
        return list_lengths(column)
    offsets = column.offsets.to_numpy()
    return offsets[1:] - offsets[:-1]


def _flatten(column: Any, depth: int) -> np.ndarray:
    if depth == 1 and isinstance(column, pa.ListArray):
        offsets = column.offsets.to_numpy()
        return column.values.to_numpy()[offsets[0] : offsets[-1]]
    return functools.reduce(
        lambda items, _: pc.list_flatten(items), range(depth), column
    ).to_numpy()


def as_array(name: str, value: Any) -> np.ndarray:
    """Converts a column to NumPy. Rows of several lengths give an array of arrays."""
    if not isinstance(value, pa.Array | pa.ChunkedArray):
        is_nested = (
            isinstance(value, list) and value and isinstance(value[0], list | tuple | np.ndarray)
        )
        if is_nested and len(set(map(len, value))) > 1:
            return np.array([np.asarray(row) for row in value], object)
        return np.asarray(value)
    if not is_list(value.type):
        return value.to_numpy().astype(np.int64)
    if len(lengths := set(row_lengths(value).tolist())) > 1:
        return as_array(name, value.to_pylist())
    shape = [len(value), max(lengths, default=0)]
    if name == OFFSETS:
        shape.append(2)
    return _flatten(value, len(shape) - 1).astype(np.int64).reshape(shape)


def _tensor(name: str, value: Any) -> Any:
    torch = require("torch", "torch")
    if isinstance(value, torch.Tensor):
        return value
    if (array := as_array(name, value)).dtype.kind not in "biuf":
        raise InputError(
            f"{name!r} cannot become a tensor: its rows differ in length, or are not numbers; "
            "pass padding=True and truncation=True, or leave the column out"
        )
    # PyTorch gives Python's floats its own default type.
    is_plain = array.dtype.kind == "f" and not isinstance(value[0], np.ndarray)
    return torch.tensor(value) if is_plain else torch.from_numpy(array)
