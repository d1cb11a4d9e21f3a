"""Unifies the schemas of files whose columns differ."""

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from arrowtok.core.columns.finder import fold_name
from arrowtok.core.columns.layout import BAD_DATA_ERRORS, count_leaves
from arrowtok.core.columns.texts import is_text
from arrowtok.errors import InputError
from arrowtok.io.filesystem.listing import FileEntry
from arrowtok.io.formats.column_selection import TEXT_OPTIONS, ColumnSelection, is_list_view
from arrowtok.io.formats.interfaces import InferredSchema
from arrowtok.util.messages import option

DATASETS_KEY = b"huggingface"
EXTRA_COLUMN = "extra_json"  # keys and values that first appear beyond the scanned rows
JSON_TEXT = pa.json_()
MAX_KEYS = 1000  # JSON keys that get columns, nested ones included; more are data, as in a map

FileSchemas = Sequence[tuple[FileEntry, InferredSchema]]
Occurrences = list[
    tuple[FileEntry, InferredSchema, pa.Field]
]  # of one column, in the files that have it


def merge_types(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    """Returns a type that holds the values of both types, or None if there is none."""
    if first == second or pa.types.is_null(second):
        return first
    if pa.types.is_null(first):
        return second
    if JSON_TEXT in (first, second) and is_text(first) and is_text(second):
        return JSON_TEXT
    try:
        schemas = [pa.schema([("", _plain_type(data_type))]) for data_type in (first, second)]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except BAD_DATA_ERRORS:
        return None


def limit_nested_keys(types: Mapping[str, pa.DataType]) -> dict[str, pa.DataType]:
    """Turns the columns with the most nested keys into JSON text, until MAX_KEYS are left."""
    limited, counts = (
        dict(types),
        Counter({name: count_leaves(data_type) for name, data_type in types.items()}),
    )
    total = counts.total()
    for name, count in counts.most_common():
        if total > MAX_KEYS and count > 1:
            limited[name], total = pa.string(), total - count + 1
    return limited


def unify_schemas(selection: ColumnSelection, file_schemas: FileSchemas) -> ColumnSelection:
    """Returns the selection with one schema that holds the selected columns of every file."""
    selection = replace(selection, removed=_removed_spellings(file_schemas, selection.removed))
    spellings = _canonical_spellings(file_schemas, selection.wanted)
    occurrences: dict[str, Occurrences] = {}
    for entry, inferred in file_schemas:
        for field in inferred.schema:
            if field.name in selection.wanted or selection.is_passthrough(field.name):
                name = spellings.get(field.name, field.name)
                occurrences.setdefault(name, []).append((entry, inferred, field))
    is_complete = all(inferred.is_complete for _, inferred in file_schemas)
    keys = [name for name, found in occurrences.items() if all(s.has_keys for _, s, _ in found)]
    keys = [name for name in keys if name not in selection.wanted]
    if len(keys) > MAX_KEYS:  # only those of the first file keep their columns
        first, is_complete = occurrences[keys[0]][0][1], False
        for name in [name for name in keys if occurrences[name][0][1] is not first]:
            del occurrences[name]
    types = {
        name: _common_type(name, found, name in selection.wanted)
        for name, found in occurrences.items()
    }
    types |= limit_nested_keys({name: types[name] for name in keys if name in types})
    fields = []
    for name, found in occurrences.items():
        data_type = types[name]
        if not any(inferred.is_typed for _, inferred, _ in found):
            data_type = _storable_type(data_type)
        nullable = len(found) < len(file_schemas) or any(field.nullable for *_, field in found)
        fields.append(found[0][2].with_name(name).with_type(data_type).with_nullable(nullable))
    is_empty = not any(inferred.columns for _, inferred in file_schemas)
    if is_empty or not is_complete:  # a wanted column may yet appear
        for name, keyword in selection.wanted.items():
            if name not in occurrences:
                fields.append(pa.field(name, pa.string() if keyword in TEXT_OPTIONS else JSON_TEXT))
    extra = EXTRA_COLUMN if not is_complete and selection.is_passthrough(EXTRA_COLUMN) else None
    while extra in occurrences:
        extra = f"{extra}_"
    if extra:
        fields.append(pa.field(extra, pa.string()))
    schemas = [inferred.schema for _, inferred in file_schemas]
    schema = pa.schema(fields, common_metadata([field.name for field in fields], schemas))
    return replace(selection, schema=schema, spellings=spellings, extra=extra)


def _plain_type(data_type: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(data_type):
        return _plain_type(data_type.value_type)
    if is_list_view(data_type):
        return pa.large_list(data_type.value_field)
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(data_type, data_type)


def _removed_spellings(file_schemas: FileSchemas, removed: Sequence[str]) -> list[str]:
    """Adds other spellings of the removed names, unless a file has both as separate columns."""
    files = [{name for name, _ in inferred.columns} for _, inferred in file_schemas]
    spellings = list(removed)
    for gone in removed:
        apart = set().union(*(names for names in files if gone in names))
        others = set().union(*files) - apart
        spellings += sorted(name for name in others if fold_name(name) == fold_name(gone))
    return spellings


def _canonical_spellings(file_schemas: FileSchemas, wanted: Collection[str]) -> dict[str, str]:
    """Maps names that differ only in case or padding to the first, unless a file has both."""
    distinct = {
        name
        for _, inferred in file_schemas
        for name, count in Counter(map(fold_name, inferred.schema.names)).items()
        if count > 1
    }
    first: dict[str, str] = {}
    names = (
        name for _, inferred in file_schemas for name in inferred.schema.names if name not in wanted
    )
    return {
        name: first[fold_name(name)]
        for name in names
        if fold_name(name) not in distinct and first.setdefault(fold_name(name), name) != name
    }


def _common_type(name: str, found: Occurrences, is_wanted: bool) -> pa.DataType:
    """Returns the type that a column gets in the corpus, and raises if the files conflict."""
    declared = [(entry, field.type) for entry, inferred, field in found if inferred.is_typed]
    inferred = [(entry, field.type) for entry, inferred, field in found if not inferred.is_typed]
    data_type, origin = pa.null(), found[0][0]
    for index, (entry, other) in enumerate(declared + inferred):
        common = merge_types(data_type, other)
        if common is not None and not declared and count_leaves(common) > MAX_KEYS:
            common = pa.string()
        # Any value from a text file can be kept as text, and so can a plain one from elsewhere.
        if common is None and index >= len(declared):
            common = None if any(pa.types.is_nested(k) for _, k in declared) else pa.string()
        if common is None:
            advice = f"leave it out with {option('remove_columns', name)}"
            raise InputError(
                f"column {name!r} is {data_type} in {origin} but {other} in {entry}; "
                f"{'read them in separate runs' if is_wanted else advice}"
            )
        if common != data_type:
            data_type, origin = common, entry
    return data_type


def _storable_type(data_type: pa.DataType) -> pa.DataType:
    """Puts text in place of what Parquet cannot store, and of types that are still unknown."""
    if pa.types.is_null(data_type) or _has_empty_struct(data_type):
        return pa.string()
    if pa.types.is_struct(data_type):
        return pa.struct([field.with_type(_storable_type(field.type)) for field in data_type])
    return (
        pa.list_(_storable_type(data_type.value_type)) if pa.types.is_list(data_type) else data_type
    )


def _has_empty_struct(data_type: pa.DataType) -> bool:
    children = [data_type.field(index).type for index in range(data_type.num_fields)]
    return any(map(_has_empty_struct, children)) if children else pa.types.is_struct(data_type)


def common_metadata(
    names: Collection[str], schemas: Sequence[pa.Schema]
) -> dict[bytes, str] | None:
    """Returns the `datasets` features, such as label names, on which all the schemas agree.

    Other metadata is dropped: pandas and Spark describe the old columns there, and trust it.
    """
    features = list(map(_features, schemas))
    agreed = {
        name: feature
        for name, feature in (features[0] if features else {}).items()
        if name in names and all(other.get(name) == feature for other in features)
    }
    return {DATASETS_KEY: json.dumps({"info": {"features": agreed}})} if agreed else None


def _features(schema: pa.Schema) -> dict[str, object]:
    try:
        return dict(json.loads(schema.metadata[DATASETS_KEY])["info"]["features"])
    except (KeyError, TypeError, ValueError, RecursionError):
        return {}
