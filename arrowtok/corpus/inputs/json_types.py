"""Arrow types for JSON values, chosen so that no value changes."""

import itertools
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

MOST_KEYS = 1000
DEEPEST = 16
EXACT_IN_FLOAT = 2**53
_SCALARS = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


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
