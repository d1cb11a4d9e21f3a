"""Nested columns as plain Python values, which are all that a template is ever given."""

import itertools
import json
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import pyarrow as pa

from arrowtok.core.columns import layout
from arrowtok.core.columns.layout import Column
from arrowtok.errors import InputTypeError, RowError
from arrowtok.loading.components import printable

_TEXT = {pa.string().id, pa.large_string().id, pa.string_view().id}
_BYTES = {pa.binary().id, pa.large_binary().id, pa.binary_view().id}
_SCALARS = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_null


def as_column(rows: Any) -> Column:
    """Python rows become JSON, since one Arrow type for all would reorder and convert values."""
    if (column := layout.imported(rows)) is not None:
        return column
    if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
        raise InputTypeError(
            f"expected an Arrow column or a list of rows, not {type(rows).__name__}"
        )
    rows = list(rows)
    if all(isinstance(row, str | None) for row in rows):
        return strings(rows)
    texts = strings([None if row is None else to_json(row, i) for i, row in enumerate(rows)])
    return pa.ExtensionArray.from_storage(pa.json_(texts.type), texts)


def strings(rows: list[Any]) -> pa.Array:
    """Raises for the row that has a lone surrogate."""
    try:
        return pa.array(rows, pa.large_string())
    except UnicodeError:
        for index, row in enumerate(rows):
            to_json(row, index)
        raise


def to_json(value: Any, row: int = 0) -> bytes:
    try:
        return _ENCODE(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise RowError(
            row, f"not plain data ({printable(error)}); use what JSON can hold"
        ) from None


def _plain(value: Any) -> Any:
    for method in "tolist", "model_dump":  # NumPy's and Pydantic's objects
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a {type(value).__name__}")


_ENCODE = msgspec.json.Encoder(enc_hook=_plain).encode


def from_json(text: str | bytes) -> Any:
    """Raises ValueError."""
    try:
        try:
            return msgspec.json.decode(text)
        except msgspec.DecodeError:  # Python also writes NaN and Infinity
            return json.loads(text)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def rows_of(array: pa.Array) -> list[Any]:
    """Structs lose their null fields: Arrow gives every struct the keys that any of them has."""
    layout.check(array, full=True)
    try:
        return _values(array)
    except (ValueError, RecursionError) as error:
        if len(array) == 1:
            raise RowError(0, f"{printable(error)}; correct the row or leave it out") from None
    half = len(array) // 2
    first = rows_of(array[:half])
    try:
        return first + rows_of(array[half:])
    except RowError as error:
        raise error.moved(half) from None


def _values(array: pa.Array) -> list[Any]:
    kind = array.type
    if array.null_count == len(array):
        return [None] * len(array)
    if kind.id in _TEXT:
        return array.to_numpy(zero_copy_only=False).tolist()
    if pa.types.is_struct(kind):
        return _dicts(array)
    if pa.types.is_map(kind):
        entries = array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
        key, item = kind.key_field.name, kind.item_field.name
        return [
            row and {e[key]: e.get(item) for e in row} if row != [] else {}
            for row in _values(entries)
        ]
    if hasattr(array, "value_lengths") or pa.types.is_fixed_size_list(kind):
        items = iter(_values(array.flatten()))
        lengths = array.value_lengths().to_pylist()
        return [None if n is None else list(itertools.islice(items, n)) for n in lengths]
    if isinstance(kind, pa.BaseExtensionType):
        values = _values(array.storage)
        if kind.extension_name != "arrow.json":
            return values
        return [None if text is None else from_json(text) for text in values]
    if pa.types.is_dictionary(kind):
        return _values(array.dictionary_decode())
    if kind.id in _BYTES:
        return [None if data is None else data.decode() for data in array.to_pylist()]
    if any(is_kind(kind) for is_kind in _SCALARS):
        return array.to_pylist()
    raise ValueError(f"a value of type {kind} has no one form in a prompt, unless cast to text")


def _dicts(array: pa.StructArray) -> list[Any]:
    rows: list[Any] = [{} for _ in range(len(array))]
    for field, column in zip(array.type, array.flatten(), strict=True):
        name = field.name
        if column.null_count < len(column):
            for row, value in zip(rows, _values(column), strict=True):
                if value is not None:
                    row[name] = value
    if array.null_count:
        return [
            row if ok else None for row, ok in zip(rows, array.is_valid().to_pylist(), strict=True)
        ]
    return rows
