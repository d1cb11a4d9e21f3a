"""Quick ways through a block of JSON rows that holds no surprise.

Each gives up at the first doubt, and the block is then read row by row.
"""

import functools
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from arrowtok.corpus.inputs.json_types import EXACT_IN_FLOAT
from arrowtok.corpus.inputs.records import contents
from arrowtok.corpus.inputs.selection import Selection
from arrowtok.corpus.inputs.unifying import JSON_TEXT

_SCALARS = {
    pa.null(): None,
    pa.string(): str | None,
    pa.bool_(): bool | None,
    pa.int64(): Annotated[int, msgspec.Meta(ge=1 - 2**63, le=2**63 - 1)] | None,
    pa.float64(): Annotated[float, msgspec.Meta(gt=-EXACT_IN_FLOAT, lt=EXACT_IN_FLOAT)] | None,
}


def parsed(records: pa.Array, selection: Selection, is_by_line: bool) -> dict[str, Any] | None:
    """The columns, by Arrow's parser, which also lets other threads run."""
    schema = pa.schema(
        field.with_nullable(True) for field in selection.schema if field.name != selection.extra
    )
    if JSON_TEXT in schema.types or any("." in name for name in selection.wanted):
        return None
    if not pc.all(pc.starts_with(records, "{")).as_py():
        return None
    content = contents(records)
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
    columns = dict(zip(table.column_names, table.columns, strict=True))
    # A row without a wanted key may spell it another way.
    has_gaps = any(columns[name].null_count for name in selection.wanted if name in columns)
    if len(table) != len(records) or has_gaps or any(map(_may_be_rounded, table.columns)):
        return None
    return columns


def fits(content: pa.Buffer, types: Mapping[str, pa.DataType | None]) -> bool:
    """Whether the rows have no other keys or types. None is the type of a key that takes any."""
    try:
        _checker(tuple(types.items())).decode_lines(content)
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
def _checker(fields: tuple[tuple[str, pa.DataType | None], ...]) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(_struct(dict(fields)))


def _struct(types: Mapping[str, pa.DataType | None]) -> Any:
    keys = {f"field{index}": key for index, key in enumerate(types)}
    fields = [(name, _annotation(types[key]), None) for name, key in keys.items()]
    return msgspec.defstruct("Row", fields, rename=keys, forbid_unknown_fields=True, gc=False)


def _annotation(kind: pa.DataType | None) -> Any:
    if kind is None:
        return msgspec.Raw
    if pa.types.is_struct(kind):
        return _struct({field.name: field.type for field in kind}) | None
    if pa.types.is_list(kind):
        return list[_annotation(kind.value_type)] | None  # type: ignore[misc]
    return _SCALARS[kind]
