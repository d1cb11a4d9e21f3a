"""Converts between Arrow columns and plain Python values, the only data that a template gets."""

import contextlib
import itertools
import json
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import pyarrow as pa

from arrowtok.core.columns import layout
from arrowtok.core.columns.layout import Column
from arrowtok.errors import InputTypeError, RowError
from arrowtok.loading.errors import describe_error
from arrowtok.util.bisection import failing_rows

_TEXT = {pa.string().id, pa.large_string().id, pa.string_view().id}
_BYTES = {pa.binary().id, pa.large_binary().id, pa.binary_view().id}
_LISTS = {pa.ListArray: pa.list_(pa.null()), pa.LargeListArray: pa.large_list(pa.null())}
_SCALARS = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_null


def as_column(rows: Any) -> Column:
    """Converts rows to Arrow. Python objects become JSON, since structs would alter them."""
    if (column := layout.import_column(rows)) is not None:
        return column
    if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
        raise InputTypeError(
            f"expected an Arrow column or a list of rows, not {type(rows).__name__}"
        )
    rows = list(rows)
    if all(isinstance(row, str | None) for row in rows):
        return string_array(rows)
    documents = [None if row is None else to_json(row, i) for i, row in enumerate(rows)]
    texts = pa.array(documents, pa.large_binary()).view(pa.large_string())
    return pa.ExtensionArray.from_storage(pa.json_(texts.type), texts)


def string_array(rows: list[Any]) -> pa.Array:
    """Builds a large_string array. Raises a RowError for a lone surrogate."""
    try:
        return pa.array(rows, pa.large_string())
    except UnicodeError:
        for index, row in enumerate(rows):
            to_json(row, index)
        raise


def to_json(value: Any, row: int = 0) -> bytes:
    """Serializes a value as JSON, or raises a RowError for `row`."""
    try:
        return _ENCODE(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise RowError(
            row, f"not plain data ({describe_error(error)}); use what JSON can hold"
        ) from None


def _to_builtin(value: Any) -> Any:
    for method in "tolist", "model_dump":  # NumPy's and Pydantic's objects
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a {type(value).__name__}")


_ENCODE = msgspec.json.Encoder(enc_hook=_to_builtin).encode


def from_json(text: str | bytes) -> Any:
    """Parses JSON, with NaN and Infinity. Raises ValueError if it is malformed."""
    try:
        try:
            return msgspec.json.decode(text)
        except msgspec.DecodeError:  # Python also writes NaN and Infinity
            return json.loads(text if isinstance(text, str) else text.decode())
    except RecursionError:
        raise ValueError("nested too deeply") from None


def to_python(array: pa.Array) -> list[Any]:
    """Converts an Arrow array to Python values, or raises a RowError for the first bad row.

    Structs lose their null fields, because Arrow gives every struct the keys that any of them has.
    """
    layout.check(array)
    if _find_corruption(array):
        row, _ = next(failing_rows(array, _find_corruption), (0, ""))
        layout.check(array[row : row + 1], row, full=True)
        layout.check(array, full=True)  # a wrong null count shows in no single row
    with contextlib.suppress(ValueError, RecursionError):
        return _convert(array)
    if failure := next(failing_rows(array, _conversion_error), None):
        raise RowError(failure[0], f"{failure[1]}; correct the row or leave it out")
    # No row is at fault, so the array was too large for Arrow to convert at once.
    return [_convert(array[row : row + 1])[0] for row in range(len(array))]


def _find_corruption(array: pa.Array) -> str | None:
    """Validates only the rows of a slice. Arrow validates a nested array's children in whole."""
    if type(array) is pa.StructArray:
        fields = map(array.field, range(array.type.num_fields))
        problem = _check_own_buffers(array, pa.struct([]), [])
        return problem or next(filter(None, map(_find_corruption, fields)), None)
    if type(array) in _LISTS and len(array):
        items, offsets = array.values, array.offsets
        problem = _check_own_buffers(array, _LISTS[type(array)], [pa.nulls(len(items))])
        return problem or _find_corruption(items[offsets[0].as_py() : offsets[-1].as_py()])
    return layout.find_corruption(array, full=True)


def _check_own_buffers(array: pa.Array, dtype: pa.DataType, children: list[pa.Array]) -> str | None:
    """Validates a nested array's nulls and offsets, over `children` that hold no data."""
    own = array.buffers()[: dtype.num_buffers]
    try:
        shell = pa.Array.from_buffers(
            dtype, len(array), own, array.null_count, array.offset, children
        )
    except layout.BAD_DATA_ERRORS as error:
        return str(error)
    return layout.find_corruption(shell, full=True)


def _conversion_error(array: pa.Array) -> str | None:
    try:
        _convert(array)
    except (ValueError, RecursionError) as error:
        return describe_error(error)
    return None


def _convert(array: pa.Array) -> list[Any]:
    dtype = array.type
    if array.null_count == len(array):
        return [None] * len(array)
    if dtype.id in _TEXT:
        return array.to_numpy(zero_copy_only=False).tolist()
    if pa.types.is_struct(dtype):
        return _convert_structs(array)
    if pa.types.is_map(dtype):
        entries = array.cast(pa.list_(pa.struct([dtype.key_field, dtype.item_field])))
        key, item = dtype.key_field.name, dtype.item_field.name
        return [
            row and {e[key]: e.get(item) for e in row} if row != [] else {}
            for row in _convert(entries)
        ]
    if hasattr(array, "value_lengths") or pa.types.is_fixed_size_list(dtype):
        items = iter(_convert(array.flatten()))
        lengths = array.value_lengths().to_pylist()
        return [None if n is None else list(itertools.islice(items, n)) for n in lengths]
    if isinstance(dtype, pa.BaseExtensionType):
        if dtype.extension_name != "arrow.json":
            return _convert(array.storage)
        documents = array.storage.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
        return [None if data is None else from_json(data) for data in documents.tolist()]
    if pa.types.is_dictionary(dtype):
        return _convert(array.dictionary_decode())
    if dtype.id in _BYTES:
        return [None if data is None else data.decode() for data in array.to_pylist()]
    if any(is_scalar(dtype) for is_scalar in _SCALARS):
        return array.to_pylist()
    raise ValueError(f"a value of type {dtype} has no one form in a prompt, unless cast to text")


def _convert_structs(array: pa.StructArray) -> list[Any]:
    rows: list[Any] = [{} for _ in range(len(array))]
    for field, column in zip(array.type, array.flatten(), strict=True):
        name = sys.intern(field.name)  # so that a look-up compares no characters
        if column.null_count < len(column):
            for row, value in zip(rows, _convert(column), strict=True):
                if value is not None:
                    row[name] = value
    if array.null_count:
        return [
            row if ok else None for row, ok in zip(rows, array.is_valid().to_pylist(), strict=True)
        ]
    return rows
