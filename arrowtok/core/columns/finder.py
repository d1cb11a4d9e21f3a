"""Finds the column that a user's name means, in memory and in files alike.

An exact name wins. Otherwise letter case and surrounding spaces do not matter, and dots lead into
nested fields. As in SQL, "meta.text" in double quotes is one column, and "meta"."text" is nested.
"""

import csv
import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from arrowtok.core.columns import compute as pc
from arrowtok.core.columns.layout import import_column
from arrowtok.errors import InputError, InputTypeError
from arrowtok.util import messages

FieldPath = tuple[str, ...]  # the keys that lead to a column, or to a field nested in one
Children = Callable[[Any], Mapping[str, Any]]


def fold_name(name: object) -> str:
    """Normalizes a name for matching: lower case, without surrounding spaces."""
    return str(name).strip().casefold()


def resolve_field_path(
    name: str, option: str, columns: Mapping[str, Any], children: Children
) -> FieldPath | None:
    """Resolves a column's name to a path of keys, or None. An ambiguous name is an error.

    `option` is the option that gave the name. `children` returns the fields of a column.
    """
    paths = list(_matching_paths(_fold_dotted_name(name), columns, children))
    if keys := _quoted_keys(name):
        paths = [path for path in paths if path == keys]
        if not paths and name in columns:
            return (name,)
    paths = [path for path in paths if ".".join(map(str, path)) == name] or paths
    if len(paths) > 1:
        choices = " or ".join(messages.option(option, _format_path(path, name)) for path in paths)
        raise InputError(f"{len(paths)} columns match {name!r}; pass {choices}")
    return paths[0] if paths else None


def find_root_columns(name: str, names: Iterable[str]) -> list[str]:
    """Returns the top-level columns that may be the named one, or may hold it as a field."""
    target = f"{_fold_dotted_name(name)}."
    return [key for key in names if key == name or target.startswith(f"{fold_name(key)}.")]


def get_column_names(data: Any) -> list[str]:
    """Returns the column names of a table, a data frame or a dict."""
    if isinstance(data, pa.Table | pa.RecordBatch):
        return data.schema.names
    return list(data if isinstance(data, Mapping) else data.columns)


def require_root_columns(
    name: str, option: str, names: Collection[str], fields: Any = None
) -> list[str]:
    """Returns the top-level columns to read for a name, and raises if there is none.

    The error lists `fields` with their types if they are passed, or else `names`.
    """
    keys = [key for key in names if key == name] or find_root_columns(name, names)
    for key in keys:
        if keys.count(key) > 1:
            raise InputError(f"there is more than one column {key!r}; rename or drop one")
    if not keys:
        raise _missing_column_error(name, option, fields or names)
    return keys


def find_table_column(data: Any, name: str, option: str) -> Any:
    """Finds the named column or nested field in a table, a data frame or a dict, even of a row."""
    if type(data) is dict and name in data:
        return data[name]
    names, fields = get_column_names(data), data.schema if hasattr(data, "column_names") else None
    columns = {key: data[key] for key in require_root_columns(name, option, names, fields)}
    if path := (name,) if name in columns else resolve_field_path(name, option, columns, _fields):
        return functools.reduce(lambda node, key: _fields(node)[key], path[1:], columns[path[0]])
    raise _missing_column_error(name, option, fields or names)


def not_text_error(name: str, option: str, present: Iterable[str | pa.Field]) -> InputTypeError:
    """Makes the error for a column that does not hold text, listing the columns `present`."""
    return InputTypeError(f"column {name!r:.80} is not text; {_advice(option, present)}")


def _missing_column_error(name: str, option: str, present: Iterable[str | pa.Field]) -> InputError:
    return InputError(f"there is no column {name!r:.80}; {_advice(option, present)}")


def _advice(option: str, present: Iterable[str | pa.Field]) -> str:
    listed = ", ".join(
        f"{c.name!r} ({repr(str(c.type))[1:-1]})" if isinstance(c, pa.Field) else repr(c)
        for c in present
    )
    advice = f"choose one with {messages.option(option)} from: {listed or 'no columns':.2000}"
    if option == "messages_column":
        prompt, completion = map(messages.option, ("prompt_column", "completion_column"))
        advice += f"; or set {prompt} and {completion}"
    return advice


def _fields(column: Any) -> Mapping[str, Any]:
    """Returns the nested fields of a column by name, whether it is Arrow or Python data."""
    if isinstance(column, Mapping):
        return column
    if (arrow := import_column(column)) is not None:
        fields = arrow.type if pa.types.is_struct(arrow.type) else ()
        return {field.name: pc.struct_field(arrow, [i]) for i, field in enumerate(fields)}
    values = column if isinstance(column, Iterable) and not isinstance(column, str) else ()
    rows = [row if isinstance(row, Mapping) else {} for row in values]
    return {key: [row.get(key) for row in rows] for key in {k: None for r in rows for k in r}}


def _matching_paths(name: str, nodes: Mapping[str, Any], children: Children) -> Iterator[FieldPath]:
    for key, node in nodes.items():
        if (head := fold_name(key)) == name:
            yield (key,)
        elif name.startswith(f"{head}."):
            for rest in _matching_paths(name[len(head) + 1 :], children(node), children):
                yield (key, *rest)


@functools.lru_cache(256)
def _quoted_keys(name: str) -> FieldPath:
    return tuple(next(csv.reader([name], delimiter="."))) if name.startswith('"') else ()


@functools.lru_cache(256)
def _fold_dotted_name(name: str) -> str:
    return ".".join(map(fold_name, _quoted_keys(name) or [name]))


def _format_path(path: FieldPath, name: str) -> str:
    return ".".join(f'"{key}"' for key in path) if "." in name else path[0]
