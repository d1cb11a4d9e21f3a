"""One schema for files whose columns differ."""

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from arrowtok.core.columns.finder import folded
from arrowtok.core.columns.layout import BAD_DATA, leaves
from arrowtok.core.columns.texts import is_text
from arrowtok.errors import InputError
from arrowtok.io.filesystem.listing import Entry
from arrowtok.io.formats.base import Survey
from arrowtok.io.formats.selection import TEXT_OPTIONS, Selection, is_list_view

DATASETS_KEY = b"huggingface"
EXTRA_COLUMN = "extra_json"  # keys and values that first appear beyond the scanned rows
JSON_TEXT = pa.json_()
MOST_KEYS = 1000  # of JSON that get columns, nested ones included; more are data, as in a map

Surveys = Sequence[tuple[Entry, Survey]]


def merged(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    """A type that holds the values of both, if there is one."""
    if first == second or pa.types.is_null(second):
        return first
    if pa.types.is_null(first):
        return second
    if JSON_TEXT in (first, second) and is_text(first) and is_text(second):
        return JSON_TEXT
    try:
        schemas = [pa.schema([("", _plain(kind))]) for kind in (first, second)]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except BAD_DATA:
        return None


def limited(types: Mapping[str, pa.DataType]) -> dict[str, pa.DataType]:
    """The columns with the most nested keys become JSON text, until the rest are within bounds."""
    own, counts = dict(types), Counter({name: leaves(kind) for name, kind in types.items()})
    total = counts.total()
    for name, count in counts.most_common():
        if total > MOST_KEYS and count > 1:
            own[name], total = pa.string(), total - count + 1
    return own


def unified(selection: Selection, surveys: Surveys) -> Selection:
    """The selection, with the schema of the corpus."""
    selection = replace(selection, removed=_removed(surveys, selection.removed))
    spellings = _spellings(surveys, selection.wanted)
    holders: dict[str, list[tuple[Entry, Survey, pa.Field]]] = {}
    for entry, survey in surveys:
        for field in survey.schema:
            if field.name in selection.wanted or selection.passes(field.name):
                name = spellings.get(field.name, field.name)
                holders.setdefault(name, []).append((entry, survey, field))
    is_complete = all(survey.is_complete for _, survey in surveys)
    keys = [name for name, held in holders.items() if all(s.has_keys for _, s, _ in held)]
    keys = [name for name in keys if name not in selection.wanted]
    if len(keys) > MOST_KEYS:  # only those of the first file keep their columns
        first, is_complete = holders[keys[0]][0][1], False
        for name in [name for name in keys if holders[name][0][1] is not first]:
            del holders[name]
    types = {name: _common_type(name, h, name in selection.wanted) for name, h in holders.items()}
    types |= limited({name: types[name] for name in keys if name in types})
    fields = []
    for name, held in holders.items():
        kind = types[name]
        if not any(survey.is_typed for _, survey, _ in held):
            kind = _storable(kind)
        nullable = len(held) < len(surveys) or any(field.nullable for *_, field in held)
        fields.append(held[0][2].with_name(name).with_type(kind).with_nullable(nullable))
    is_empty = not any(survey.columns for _, survey in surveys)
    if is_empty or not is_complete:  # a wanted column may yet appear
        for name, option in selection.wanted.items():
            if name not in holders:
                fields.append(pa.field(name, pa.string() if option in TEXT_OPTIONS else JSON_TEXT))
    has_extra = not is_complete and selection.passes(EXTRA_COLUMN)
    extra = EXTRA_COLUMN if has_extra else None
    while extra in holders:
        extra = f"{extra}_"
    if extra:
        fields.append(pa.field(extra, pa.string()))
    schemas = [survey.schema for _, survey in surveys]
    schema = pa.schema(fields, agreed_metadata([field.name for field in fields], schemas))
    return replace(selection, schema=schema, spellings=spellings, extra=extra)


def _plain(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    if is_list_view(kind):
        return pa.large_list(kind.value_field)
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(kind, kind)


def _removed(surveys: Surveys, removed: Sequence[str]) -> list[str]:
    """With their other spellings, except those that some file has as a column apart."""
    files = [{name for name, _ in survey.columns} for _, survey in surveys]
    spellings = list(removed)
    for gone in removed:
        apart = set().union(*(names for names in files if gone in names))
        others = set().union(*files) - apart
        spellings += sorted(name for name in others if folded(name) == folded(gone))
    return spellings


def _spellings(surveys: Surveys, wanted: Collection[str]) -> dict[str, str]:
    """Names that differ only in case or padding become the first, unless a file has both."""
    distinct = {
        name
        for _, survey in surveys
        for name, count in Counter(map(folded, survey.schema.names)).items()
        if count > 1
    }
    first: dict[str, str] = {}
    names = (name for _, survey in surveys for name in survey.schema.names if name not in wanted)
    return {
        name: first[folded(name)]
        for name in names
        if folded(name) not in distinct and first.setdefault(folded(name), name) != name
    }


def _common_type(
    name: str, held: Sequence[tuple[Entry, Survey, pa.Field]], is_wanted: bool
) -> pa.DataType:
    declared = [(entry, field.type) for entry, survey, field in held if survey.is_typed]
    inferred = [(entry, field.type) for entry, survey, field in held if not survey.is_typed]
    kind, origin = pa.null(), held[0][0]
    for index, (entry, other) in enumerate(declared + inferred):
        common = merged(kind, other)
        if common is not None and not declared and leaves(common) > MOST_KEYS:
            common = pa.string()
        # Any value from a text file can be kept as text, and so can a plain one from elsewhere.
        if common is None and index >= len(declared):
            common = None if any(pa.types.is_nested(k) for _, k in declared) else pa.string()
        if common is None:
            advice = f"leave it out with --remove-column {name!r}"
            raise InputError(
                f"column {name!r} is {kind} in {origin} but {other} in {entry}; "
                f"{'read them in separate runs' if is_wanted else advice}"
            )
        if common != kind:
            kind, origin = common, entry
    return kind


def _storable(kind: pa.DataType) -> pa.DataType:
    """Text stands in for what Parquet cannot hold, and for a type that only later rows can show."""
    if pa.types.is_null(kind) or _has_empty_struct(kind):
        return pa.string()
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_storable(field.type)) for field in kind])
    return pa.list_(_storable(kind.value_type)) if pa.types.is_list(kind) else kind


def _has_empty_struct(kind: pa.DataType) -> bool:
    children = [kind.field(index).type for index in range(kind.num_fields)]
    return any(map(_has_empty_struct, children)) if children else pa.types.is_struct(kind)


def agreed_metadata(
    names: Collection[str], schemas: Sequence[pa.Schema]
) -> dict[bytes, str] | None:
    """Keeps what `datasets` knows of the columns, such as the names of labels.

    The rest goes: pandas and Spark describe the old columns there, and believe it when they read.
    """
    every = list(map(_features, schemas))
    agreed = {
        name: feature
        for name, feature in (every[0] if every else {}).items()
        if name in names and all(other.get(name) == feature for other in every)
    }
    return {DATASETS_KEY: json.dumps({"info": {"features": agreed}})} if agreed else None


def _features(schema: pa.Schema) -> dict[str, object]:
    try:
        return dict(json.loads(schema.metadata[DATASETS_KEY])["info"]["features"])
    except (KeyError, TypeError, ValueError, RecursionError):
        return {}
