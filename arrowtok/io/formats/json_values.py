"""JSON values as Arrow columns, with types that are chosen so that no value changes.

`parse_with_arrow` and `matches_types` take a whole block of rows. Each gives up at the first doubt,
and the block is then read row by row.
"""

import functools
import itertools
import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.json
from msgspec import Raw

from arrowtok.core.columns import compute as pc
from arrowtok.core.columns.layout import BAD_DATA_ERRORS
from arrowtok.core.columns.texts import is_text
from arrowtok.io.formats.column_selection import ColumnSelection
from arrowtok.io.formats.framing import bytes_and_offsets, joined_bytes, string_array
from arrowtok.io.formats.schemas import JSON_TEXT, MAX_KEYS
from arrowtok.kernels.arrays import as_bytes
from arrowtok.kernels.io.json_field import extract_field
from arrowtok.kernels.io.json_syntax import count_objects
from arrowtok.kernels.memory import BLOCK
from arrowtok.util.bisection import failing_rows

MAX_DEPTH = 16
MIN_KERNEL_BYTES = 256 << 10  # for less, the kernel saves too little
EXACT_IN_FLOAT = 2**53
_SCALARS = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
_ANNOTATIONS = {
    pa.null(): None,
    pa.string(): str | None,
    pa.bool_(): bool | None,
    pa.int64(): Annotated[int, msgspec.Meta(ge=1 - 2**63, le=2**63 - 1)] | None,
    pa.float64(): Annotated[float, msgspec.Meta(gt=-EXACT_IN_FLOAT, lt=EXACT_IN_FLOAT)] | None,
}
NULL = Raw(b"null")  # this very object stands for a missing key

_QUOTE, _NULL, _OPEN_OBJECT = b'"n{'
_decode_strings = msgspec.json.Decoder(list[str | None]).decode
_CONVERSION_ERRORS = (
    ValueError,
    OverflowError,
    RecursionError,
    msgspec.DecodeError,
    *BAD_DATA_ERRORS,
)


def infer_column_type(values: Sequence[Raw]) -> pa.DataType:
    """Infers a column's type. It is text if any value is a string, or no other type holds all."""
    if any(memoryview(value)[0] == _QUOTE for value in values):
        return pa.string()
    try:
        data_type = _infer_type(_decode(values))
    except _CONVERSION_ERRORS:
        data_type = None
    return pa.string() if data_type is None else data_type


def infer_text_type(values: Sequence[Raw]) -> pa.DataType:
    """Infers the type of a column whose lists and objects are parsed later, like a chat's."""
    firsts = {memoryview(value)[0] for value in values} - {_NULL}
    return JSON_TEXT if firsts - {_QUOTE} else pa.string() if firsts else pa.null()


def to_array(
    values: Sequence[Raw], data_type: pa.DataType, is_wanted: bool
) -> tuple[pa.Array, list[int]]:
    """Converts values to an array, and lists the rows that do not fit the type and became null."""
    takes_anything = data_type == JSON_TEXT or (is_text(data_type) and not is_wanted)

    def error_of(rows: Sequence[Raw]) -> Exception | None:
        try:
            _array(rows, data_type, takes_anything)
        except _CONVERSION_ERRORS as error:
            return error
        return None

    with suppress(*_CONVERSION_ERRORS):
        return _array(values, data_type, takes_anything), []
    mismatches, fitting = [row for row, _ in failing_rows(values, error_of)], list(values)
    for row in mismatches:
        fitting[row] = NULL
    return _array(fitting, data_type, takes_anything), mismatches


def _array(values: Sequence[Raw], data_type: pa.DataType, takes_anything: bool) -> pa.Array:
    if pa.types.is_null(data_type) or not is_text(data_type):
        decoded = _decode(values)
        if not _holds(data_type, _infer_type(decoded)):
            raise ValueError(data_type)
        return pa.array(decoded, data_type)
    try:
        return pa.array(_decode_strings(msgspec.json.encode(values)), pa.string())
    except msgspec.DecodeError:
        if not takes_anything:
            raise
    return pa.array(list(map(_as_text, values)), pa.string())


def _as_text(value: Raw) -> str | bytes | None:
    """Returns a string's content, or the JSON of any other value."""
    if memoryview(value)[0] in (_QUOTE, _NULL):
        return msgspec.json.decode(value)
    return bytes(value)


def _decode(values: Sequence[Raw]) -> list[Any]:
    text = msgspec.json.encode(values)
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return json.loads(text)  # it takes NaN


def _infer_type(values: Sequence[Any], depth: int = 0) -> pa.DataType | None:
    """Returns the Arrow type of decoded values, or None if no one type holds them all."""
    classes = set(map(type, values)) - {type(None)}
    if not classes:
        return pa.null()
    if int in classes:
        limit = EXACT_IN_FLOAT if float in classes else 2**63 - 1
        if max(abs(value) for value in values if type(value) is int) > limit:
            return None
        if float in classes:
            classes.remove(int)
    if len(classes) > 1 or depth > MAX_DEPTH:
        return None
    value_class = classes.pop()
    if value_class in _SCALARS:
        return _SCALARS[value_class]
    without_blanks = list(filter(None, values))
    items = itertools.chain.from_iterable(without_blanks)
    if value_class is list:
        item_type = _infer_type(list(items), depth + 1)
        return None if item_type is None else pa.list_(item_type)
    keys = dict.fromkeys(items)
    if len(keys) > MAX_KEYS:
        return None
    fields = [
        (key, _infer_type([value.get(key) for value in without_blanks], depth + 1)) for key in keys
    ]
    return None if any(data_type is None for _, data_type in fields) else pa.struct(fields)


def _holds(target: pa.DataType, data_type: pa.DataType | None) -> bool:
    """Whether values of an inferred type lose no key and keep their meaning in `target`."""
    if data_type is None or pa.types.is_null(data_type):
        return data_type is not None
    if pa.types.is_struct(data_type):
        return pa.types.is_struct(target) and all(
            target.get_field_index(field.name) >= 0
            and _holds(target.field(field.name).type, field.type)
            for field in data_type
        )
    if pa.types.is_list(data_type):
        return hasattr(target, "value_field") and _holds(target.value_type, data_type.value_type)
    wider = {pa.string(): pa.large_string(), pa.int64(): pa.float64()}
    return target in (data_type, wider.get(data_type, data_type))


def parse_with_arrow(
    records: pa.Array, selection: ColumnSelection, is_by_line: bool
) -> dict[str, Any] | None:
    """Parses records by Arrow's parser, which releases the GIL. Returns None at any doubt."""
    schema = pa.schema(
        field.with_nullable(True) for field in selection.schema if field.name != selection.extra
    )
    if JSON_TEXT in schema.types or any("." in name for name in selection.wanted):
        return None
    text, bounds = bytes_and_offsets(records)
    if (text[bounds[:-1]] != _OPEN_OBJECT).any():
        return None
    name = next((name for name in selection.wanted if name in schema.names), None)
    is_string = name is not None and schema.field(name).type == pa.string()
    content, extracted = extract_text(records, name if is_string else None)
    is_all = extracted and len(schema) == 1 and not selection.passthrough
    if is_all and count_objects(np.frombuffer(content, np.uint8)) == len(records):
        return extracted
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(content),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1),
            pyarrow.json.ParseOptions(
                explicit_schema=schema,
                newlines_in_values=not is_by_line,
                unexpected_field_behavior="error" if selection.passthrough else "ignore",
            ),
        )
        table.validate(full=True)  # half a surrogate pair can come out as invalid UTF-8
    except (pa.ArrowException, UnicodeError, OverflowError):
        return None
    columns = dict(zip(table.column_names, table.columns, strict=True)) | extracted
    # A row without a wanted key may spell it another way, or be a bad row.
    has_gaps = any(columns[name].null_count for name in selection.wanted if name in columns)
    if len(table) != len(records) or has_gaps or any(map(_may_be_rounded, table.columns)):
        return None
    return columns


def extract_text(records: pa.Array, name: str | None) -> tuple[pa.Buffer, dict[str, pa.Array]]:
    """Takes a text column out of the records if it can. Returns the remaining JSON, and it.

    The text is most of a row, and a kernel reads it several times as fast as Arrow's parser.
    """
    content = joined_bytes(records)
    if len(content) < MIN_KERNEL_BYTES or name is None:
        return content, {}
    (text, bounds), key = bytes_and_offsets(records), as_bytes(name.encode())
    values, rest = np.empty(len(text) + BLOCK, np.uint8), np.empty(len(text), np.uint8)
    offsets = np.empty(len(bounds), np.int64)
    if (size := extract_field(text, bounds, key, values, offsets, rest)) < 0:
        return content, {}
    if 2 * offsets[-1] < len(values):
        values = values[: offsets[-1]].copy()
    return pa.py_buffer(rest[:size]), {name: string_array(values, offsets)}


def matches_types(content: pa.Buffer, types: Mapping[str, pa.DataType | None]) -> bool:
    """Whether the rows have only these keys and types. A type of None allows any value."""
    try:
        schema_decoder(tuple(types.items())).decode_lines(content)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return False
    return True


def _may_be_rounded(column: pa.ChunkedArray) -> bool:
    if pa.types.is_struct(column.type):
        return any(map(_may_be_rounded, column.flatten()))
    if hasattr(column.type, "value_field"):
        return _may_be_rounded(pc.list_flatten(column))
    if not pa.types.is_floating(column.type):
        return False
    return (pc.max(pc.abs(column)).as_py() or 0) >= EXACT_IN_FLOAT


@functools.lru_cache(16)
def schema_decoder(
    fields: tuple[tuple[str, pa.DataType | None], ...], required: Collection[str] = ()
) -> msgspec.json.Decoder[Any]:
    """Builds a decoder that refuses rows with other keys or types, or without a `required` key."""
    return msgspec.json.Decoder(_struct_type(dict(fields), required))


def _struct_type(types: Mapping[str, pa.DataType | None], required: Collection[str] = ()) -> Any:
    keys = {f"field{index}": key for index, key in enumerate(types)}
    fields = [
        (name, _annotation(types[key]), msgspec.NODEFAULT if key in required else None)
        for name, key in keys.items()
    ]
    settings: dict[str, Any] = {"forbid_unknown_fields": True, "gc": False, "kw_only": True}
    return msgspec.defstruct("Row", fields, rename=keys, **settings)


def _annotation(data_type: pa.DataType | None) -> Any:
    if data_type is None:
        return msgspec.Raw
    if pa.types.is_struct(data_type):
        return _struct_type({field.name: field.type for field in data_type}) | None
    if pa.types.is_list(data_type):
        return list[_annotation(data_type.value_type)] | None  # type: ignore[misc]
    return _ANNOTATIONS[data_type]
