"""The inputs of a mixture: checked against each other, and copied if they cannot be mapped."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from arrowtok.core.columns import layout
from arrowtok.core.columns.id_lists import is_ids
from arrowtok.core.columns.tables import IDS
from arrowtok.core.jobs.cores import worker_count
from arrowtok.core.options.groups import JobOptions, MixFileOptions, MixOptions
from arrowtok.errors import InputError, InputTypeError
from arrowtok.io import formats
from arrowtok.io.filesystem.errors import storage_errors
from arrowtok.io.filesystem.location import Location
from arrowtok.io.formats.schemas import common_metadata
from arrowtok.io.shard_names import SHARD_NAME
from arrowtok.shards.folder import MANIFEST, plan_of_shard
from arrowtok.shards.id_file import IdFile
from arrowtok.shards.reader import StoredIds
from arrowtok.transforms.packing.tables import SEQ_LENGTHS
from arrowtok.util.executor import Executor
from arrowtok.util.logging import warn
from arrowtok.util.messages import option, plural

TABLE_ROWS = 4096
TOKEN_COLUMNS = (
    "labels",
    "attention_mask",
    "token_type_ids",
    "special_tokens_mask",
    "word_ids",
    "sequence_ids",
    "offset_mapping",
    "assistant_masks",
    "completion_mask",
)


def open_sources(inputs: Any, spool: Path, tokenizer: Any = None) -> list[StoredIds]:
    """Opens each input of a mixture. A table or a dataset is first written to the spool."""
    is_one = isinstance(inputs, str | os.PathLike) or hasattr(inputs, "column_names")
    if not is_one and not (isinstance(inputs, Sequence) and inputs):
        raise InputTypeError(
            f"inputs must be outputs of encode, tables or datasets, not {inputs!r:.60}"
        )
    sources = [
        _spool_table(item, number, spool)
        if hasattr(item, "column_names")
        else StoredIds(item, tokenizer)
        for number, item in enumerate([inputs] if is_one else inputs)
    ]
    by_path: dict[str, StoredIds] = {}
    for source in sources:
        for path in dict.fromkeys(part.file.location.resolved() for part in source.parts):
            if (other := by_path.setdefault(path, source)) is not source:
                raise InputError(
                    f"the rows of {source} are named twice, also as {other}; name them once, and "
                    f"to repeat them, use {option('weights')}"
                )
        _require_finished(source)
    return sources


def _require_finished(source: StoredIds) -> None:
    """Refuses a shard of an unfinished folder, of which a shell's glob would find only some."""
    if source.manifest or not SHARD_NAME.fullmatch(source.location.name):
        return
    with storage_errors(f"read {source}"):
        if not (source.location.ancestor(1) / MANIFEST).exists() and plan_of_shard(source.location):
            raise InputError(
                f"{source} is a shard of an unfinished folder; repeat the command that wrote it"
            )


def order_weights(sources: list[StoredIds], weights: Any) -> tuple[float, ...] | None:
    """Puts named weights in the order of the sources, and checks that each source has one."""
    if weights and isinstance(weights[0], tuple):
        by_source = {_find_source(sources, name): weight for name, weight in weights}
        if missing := [source for source in sources if source not in by_source]:
            raise InputError(f"{option('weights')} has none for {missing[0]}; give it one, or 0")
        if len(weights) == len(sources):
            weights = [by_source[source] for source in sources]
    if weights and len(weights) != len(sources):
        raise InputError(
            f"got {plural(len(sources), 'input')} and {plural(len(weights), 'weight')}; "
            f"give {option('weights')} one for each input"
        )
    return weights and tuple(weights)


def weights_of(options: MixOptions) -> list[float]:
    """The weight of each source, once they are in order. Empty if the caller gave none."""
    return [float(weight) for weight in options["weights"] or ()]


def _find_source(sources: list[StoredIds], name: str) -> StoredIds:
    """The source with this path, or else the one whose last part or stem is this name."""
    path = Location.of(name).resolved() if name else ""
    found = [s for s in sources if s.name == name or s.location.resolved() == path] or [
        s for s in sources if name in (s.location.name, Path(s.location.name).stem)
    ]
    if len(found) != 1:
        raise InputError(
            f"{option('weights')} names {name!r}, which is {'ambiguous' if found else 'no input'}; "
            f"the inputs are {', '.join(map(str, sources))}"
        )
    return found[0]


def _spool_table(data: Any, number: int, spool: Path) -> StoredIds:
    name = f"input {number}"
    if isinstance(data, pa.Table | pa.RecordBatch):
        schema, tables = (
            data.schema,
            (data[i : i + TABLE_ROWS] for i in range(0, len(data), TABLE_ROWS)),
        )
    elif hasattr(data, "__len__") and hasattr(data, "features"):
        schema, tables = data.data.schema, data.with_format("arrow").iter(TABLE_ROWS)
    else:
        raise InputTypeError(f"{name} is a {type(data).__name__}; pass a Dataset or a Table")
    if IDS not in schema.names or not is_ids(schema.field(IDS).type):
        raise InputError(f"{name} has no column {IDS}; tokenize it first")
    whole = (pa.table(table).combine_chunks() for table in tables)
    stored = StoredIds(_write_arrow(whole, schema, spool / f"table-{number}.arrow").path)
    stored.name = name
    return stored


def _write_arrow(tables: Iterable[pa.Table], schema: pa.Schema, path: Path) -> Location:
    with storage_errors(f"write {str(path)!r}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as sink:
            formats.writer_class("arrow")().write(tables, [sink], schema, ())
    return Location.of(path)


def common_schema(sources: list[StoredIds], options: MixFileOptions) -> pa.Schema:
    """The ids, and the other columns that all sources have with the same type."""
    # An append may have added columns, so each source's first and last shard both count.
    files = [part.file for source in sources for part in (source.parts[0], source.parts[-1])]
    stored, sources = [file.schema for file in files], [s for s in sources for _ in range(2)]
    for name in options["remove_columns"]:
        if all(name not in schema.names for schema in stored):
            raise InputError(f"no input has a column {name!r}; correct {option('remove_columns')}")
    schemas = _unify_widths([list(_other_fields(file, options)) for file in files])
    shared = [field for field in schemas[0] if all(field in other for other in schemas[1:])]
    unshared = {
        f.name: s
        for s, fields in zip(sources, schemas, strict=True)
        for f in fields
        if f not in shared
    }
    if (lost := unshared.keys() & {*TOKEN_COLUMNS, SEQ_LENGTHS}) and not options["ids_only"]:
        name = min(lost)
        raise InputError(
            f"{unshared[name]} has {name!r}, which another input lacks or has in another type; "
            f"to mix without it, pass {option('remove_columns', name)}"
        )
    if unshared:
        warn(f"leaving out the columns that not all inputs have: {list(unshared)}")
    features = common_metadata([field.name for field in shared], stored)
    return pa.schema([*shared, pa.field(IDS, pa.list_(pa.int32()))], features)


def _unify_widths(schemas: list[list[pa.Field]]) -> list[list[pa.Field]]:
    """Widens lists of integers to int64 where sources differ, as `datasets` and arrowtok do."""
    lists = {field for fields in schemas for field in fields if is_ids(field.type)}
    widths = Counter(field.name for field in lists)
    return [
        [
            f.with_type(pa.list_(pa.int64())) if f in lists and widths[f.name] > 1 else f
            for f in fields
        ]
        for fields in schemas
    ]


def _other_fields(file: IdFile, options: MixFileOptions) -> Iterator[pa.Field]:
    for field in file.schema:
        if field.name not in (file.column, IDS, *options["remove_columns"]):
            data_type = formats.load_module("arrow").without_dictionaries(field).type
            is_plain_list = pa.types.is_list(data_type) and layout.is_list(data_type)
            yield pa.field(
                field.name, pa.list_(data_type.value_type) if is_plain_list else data_type
            )


def make_mappable(
    sources: list[StoredIds], others: list[str], spool: Path, options: JobOptions
) -> list[list[IdFile]]:
    """The files of each source, with Parquet and remote ones replaced by copies in the spool.

    A copy of a Parquet file has only the ids and the `others` columns.
    """

    def copy(number: int, file: IdFile) -> IdFile:
        if file.is_mapped:
            return file
        if not formats.is_mappable(file.format):
            names = [file.column, *(name for name in others if name in file.schema.names)]
            blocks = (file.block(n, bool(names[1:])) for n in range(len(file.first_rows) - 1))
            tables = (pa.table(block.table).select(names) for block in blocks)
            schema = pa.schema(map(file.schema.field, names))
            return IdFile(
                _write_arrow(tables, schema, spool / f"{number}.arrow"), "arrow", file.column
            )
        return file.copy_to(spool / str(number))

    files = [part.file for source in sources for part in source.parts]
    with Executor(worker_count(options["n_jobs"]), "arrowtok-spool") as threads:
        copies = iter(threads.map(lambda pair: copy(*pair), enumerate(files)))
        return [[next(copies) for _ in source.parts] for source in sources]
