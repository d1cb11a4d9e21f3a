"""Decides which columns and metadata go from the inputs to the output unchanged."""

import json
from collections.abc import Collection, Sequence

import pyarrow as pa

from arrowtok.corpus.failures import quoted
from arrowtok.corpus.reading import Input
from arrowtok.errors import InputError

DATASETS_KEY = b"huggingface"


def passing_schema(
    inputs: Sequence[Input], removed: Sequence[str], consumed: Sequence[str]
) -> pa.Schema:
    """The columns that the user has not `removed` and that are not `consumed`, in order."""
    first, left_out = inputs[0], {*removed, *consumed}
    for name in removed:
        if not any(name in source.schema.names for source in inputs):
            raise InputError(
                f"{quoted(first.path)} has no column {name!r} to remove; "
                f"it has {', '.join(map(repr, first.schema.names))}"
            )
    types = _types(first, left_out)
    for other in inputs[1:]:
        other_types = _types(other, left_out)
        for name in types | other_types:
            here, there = types.get(name, "missing"), other_types.get(name, "missing")
            if name not in types or name not in other_types or here != there:
                raise InputError(
                    f"column {name!r} is {here} in {quoted(first.path)} but {there} in "
                    f"{quoted(other.path)}; leave it out with --remove-column {name!r}"
                )
    fields = [
        first.schema.field(name).with_nullable(any(i.schema.field(name).nullable for i in inputs))
        for name in types
    ]
    return pa.schema(fields, _metadata(inputs, types))


def _types(source: Input, left_out: Collection[str]) -> dict[str, pa.DataType]:
    return {field.name: field.type for field in source.schema if field.name not in left_out}


def _metadata(inputs: Sequence[Input], names: Collection[str]) -> dict[bytes, str]:
    """Keeps what `datasets` knows of the passing columns, such as the names of labels.

    The rest goes: pandas and Spark describe the old columns there, and believe it when they read.
    """
    first, *others = (_features(source) for source in inputs)
    agreed = {
        name: feature
        for name, feature in first.items()
        if name in names and all(other.get(name) == feature for other in others)
    }
    return {DATASETS_KEY: json.dumps({"info": {"features": agreed}})} if agreed else {}


def _features(source: Input) -> dict[str, object]:
    try:
        return dict(json.loads(source.schema.metadata[DATASETS_KEY])["info"]["features"])
    except (KeyError, TypeError, ValueError, RecursionError):
        return {}
