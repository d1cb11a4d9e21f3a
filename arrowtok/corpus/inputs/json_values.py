"""Columns of JSON values, each as it was written, to Arrow."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec
import pyarrow as pa
from msgspec import Raw

from arrowtok.columns.texts import is_text
from arrowtok.corpus.inputs.json_types import holds, type_of
from arrowtok.corpus.inputs.unifying import JSON_TEXT

NULL = Raw(b"null")  # also stands for a missing key

_QUOTE, _NULL = b'"n'
_decode_strings = msgspec.json.Decoder(list[str | None]).decode
_UNFIT = (ValueError, OverflowError, RecursionError, msgspec.DecodeError, pa.ArrowException)


def column_type(values: Sequence[Raw]) -> pa.DataType:
    """Text, if any value is a string or no other type holds them all."""
    if any(memoryview(value)[0] == _QUOTE for value in values):
        return pa.string()
    try:
        kind = type_of(_decoded(values))
    except _UNFIT:
        kind = None
    return pa.string() if kind is None else kind


def text_type(values: Sequence[Raw]) -> pa.DataType:
    """For a column whose lists and objects are parsed later, as those of a chat are."""
    firsts = {memoryview(value)[0] for value in values} - {_NULL}
    return JSON_TEXT if firsts - {_QUOTE} else pa.string() if firsts else pa.null()


def array_of(
    values: Sequence[Raw], kind: pa.DataType, is_wanted: bool
) -> tuple[pa.Array, list[int]]:
    """Also gives the rows whose values do not fit the type. Those are null."""
    takes_anything = kind == JSON_TEXT or (is_text(kind) and not is_wanted)
    try:
        return _array(values, kind, takes_anything), []
    except _UNFIT:
        misfits = _misfits(values, kind, takes_anything)
    fitting = list(values)
    for row in misfits:
        fitting[row] = NULL
    return _array(fitting, kind, takes_anything), misfits


def _misfits(values: Sequence[Raw], kind: pa.DataType, takes_anything: bool) -> list[int]:
    try:
        _array(values, kind, takes_anything)
    except _UNFIT:
        if len(values) == 1:
            return [0]
        half = len(values) // 2
        later = _misfits(values[half:], kind, takes_anything)
        return _misfits(values[:half], kind, takes_anything) + [half + row for row in later]
    return []


def _array(values: Sequence[Raw], kind: pa.DataType, takes_anything: bool) -> pa.Array:
    if pa.types.is_null(kind) or not is_text(kind):
        decoded = _decoded(values)
        if not holds(kind, type_of(decoded)):
            raise ValueError(kind)
        return pa.array(decoded, kind)
    try:
        return pa.array(_decode_strings(_joined(values)), pa.string())
    except msgspec.DecodeError:
        if not takes_anything:
            raise
    return pa.array(list(map(_as_text, values)), pa.string())


def _as_text(value: Raw) -> str | bytes | None:
    """A string gives its content, and anything else its JSON."""
    if memoryview(value)[0] in (_QUOTE, _NULL):
        return msgspec.json.decode(value)
    return bytes(value)


def _decoded(values: Sequence[Raw]) -> list[Any]:
    text = _joined(values)
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return json.loads(text)  # it takes NaN


def _joined(values: Sequence[Raw]) -> bytes:
    return msgspec.json.encode(values)
