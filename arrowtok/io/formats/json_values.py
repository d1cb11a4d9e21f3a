"""JSON values as Arrow columns, with types that are chosen so that no value changes.

`quick_columns` and `fits` take a whole block of rows. Each gives up at the first doubt, and the
block is then read row by row.
"""

import functools
import itertools
import json
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.json
from msgspec import Raw

from arrowtok.core.columns import compute as pc
from arrowtok.core.columns.layout import BAD_DATA
from arrowtok.core.columns.texts import is_text
from arrowtok.io.formats.records import buffers_of, contents, strings_of
from arrowtok.io.formats.schemas import JSON_TEXT, MOST_KEYS
from arrowtok.io.formats.selection import Selection
from arrowtok.kernels.arrays import as_bytes
from arrowtok.kernels.io.json_field import take_field
from arrowtok.kernels.memory import BLOCK

DEEPEST = 16
KERNEL_BYTES = 256 << 10  # for less, the kernel saves too little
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

_QUOTE, _NULL = b'"n'
_decode_strings = msgspec.json.Decoder(list[str | None]).decode
_UNFIT = (ValueError, OverflowError, RecursionError, msgspec.DecodeError, *BAD_DATA)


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
        return pa.array(_decode_strings(msgspec.json.encode(values)), pa.string())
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
    text = msgspec.json.encode(values)
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return json.loads(text)  # it takes NaN


def type_of(values: Sequence[Any], depth: int = 0) -> pa.DataType | None:
    """None if no one type holds them all."""
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return pa.null()
    if int in kinds:
        limit = EXACT_IN_FLOAT if float in kinds else 2**63 - 1
        if max(abs(value) for value in values if type(value) is int) > limit:
            return None
        kinds -= {int} if float in kinds else set()
    if len(kinds) > 1 or depth > DEEPEST:
        return None
    kind = kinds.pop()
    if kind in _SCALARS:
        return _SCALARS[kind]
    filled = list(filter(None, values))
    items = itertools.chain.from_iterable(filled)
    if kind is list:
        item_type = type_of(list(items), depth + 1)
        return None if item_type is None else pa.list_(item_type)
    keys = dict.fromkeys(items)
    if len(keys) > MOST_KEYS:
        return None
    fields = [(key, type_of([value.get(key) for value in filled], depth + 1)) for key in keys]
    return None if any(kind is None for _, kind in fields) else pa.struct(fields)


def holds(target: pa.DataType, kind: pa.DataType | None) -> bool:
    """Whether values of an inferred type lose no key and keep their kind in the target."""
    if kind is None or pa.types.is_null(kind):
        return kind is not None
    if pa.types.is_struct(kind):
        return pa.types.is_struct(target) and all(
            target.get_field_index(field.name) >= 0
            and holds(target.field(field.name).type, field.type)
            for field in kind
        )
    if pa.types.is_list(kind):
        return hasattr(target, "value_field") and holds(target.value_type, kind.value_type)
    wider = {pa.string(): pa.large_string(), pa.int64(): pa.float64()}
    return target in (kind, wider.get(kind, kind))


def quick_columns(
    records: pa.Array, selection: Selection, is_by_line: bool
) -> dict[str, Any] | None:
    """The columns, by Arrow's parser, which also lets other threads run."""
    schema = pa.schema(
        field.with_nullable(True) for field in selection.schema if field.name != selection.extra
    )
    if JSON_TEXT in schema.types or any("." in name for name in selection.wanted):
        return None
    if not pc.all(pc.starts_with(records, "{")).as_py():
        return None
    content, taken = _without_text(records, selection)
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(content),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1),
            pyarrow.json.ParseOptions(
                explicit_schema=schema,
                newlines_in_values=not is_by_line,
                unexpected_field_behavior="error" if selection.passing else "ignore",
            ),
        )
        table.validate(full=True)  # half a surrogate pair can come out as invalid UTF-8
    except (pa.ArrowException, UnicodeError, OverflowError):
        return None
    columns = dict(zip(table.column_names, table.columns, strict=True)) | taken
    # A row without a wanted key may spell it another way, or be a bad row.
    has_gaps = any(columns[name].null_count for name in selection.wanted if name in columns)
    if len(table) != len(records) or has_gaps or any(map(_may_be_rounded, table.columns)):
        return None
    return columns


def _without_text(records: pa.Array, selection: Selection) -> tuple[pa.Buffer, dict[str, pa.Array]]:
    """The text is most of a row, and a kernel reads it several times as fast as Arrow's parser."""
    content, schema = contents(records), selection.schema
    names = [name for name in selection.wanted if name in schema.names]
    if len(content) < KERNEL_BYTES or not names or schema.field(names[0]).type != pa.string():
        return content, {}
    (text, bounds), key = buffers_of(records), as_bytes(names[0].encode())
    values, rest = np.empty(len(text) + BLOCK, np.uint8), np.empty(len(text), np.uint8)
    offsets = np.empty(len(bounds), np.int64)
    if b"\\" in key.tobytes() or (size := take_field(text, bounds, key, values, offsets, rest)) < 0:
        return content, {}
    if 2 * offsets[-1] < len(values):
        values = values[: offsets[-1]].copy()
    return pa.py_buffer(rest[:size]), {names[0]: strings_of(values, offsets)}


def fits(content: pa.Buffer, types: Mapping[str, pa.DataType | None]) -> bool:
    """Whether the rows have no other keys or types. None is the type of a key that takes any."""
    try:
        checker(tuple(types.items())).decode_lines(content)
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
def checker(
    fields: tuple[tuple[str, pa.DataType | None], ...], required: Collection[str] = ()
) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(_struct(dict(fields), required))


def _struct(types: Mapping[str, pa.DataType | None], required: Collection[str] = ()) -> Any:
    keys = {f"field{index}": key for index, key in enumerate(types)}
    fields = [
        (name, _annotation(types[key]), msgspec.NODEFAULT if key in required else None)
        for name, key in keys.items()
    ]
    settings: dict[str, Any] = {"forbid_unknown_fields": True, "gc": False, "kw_only": True}
    return msgspec.defstruct("Row", fields, rename=keys, **settings)


def _annotation(kind: pa.DataType | None) -> Any:
    if kind is None:
        return msgspec.Raw
    if pa.types.is_struct(kind):
        return _struct({field.name: field.type for field in kind}) | None
    if pa.types.is_list(kind):
        return list[_annotation(kind.value_type)] | None  # type: ignore[misc]
    return _ANNOTATIONS[kind]
