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
from arrowtok.core.options.groups import Options
from arrowtok.errors import InputError, InputTypeError
from arrowtok.io import formats
from arrowtok.io.filesystem.errors import storage_errors
from arrowtok.io.filesystem.location import Location
from arrowtok.io.formats.schemas import agreed_metadata
from arrowtok.shards.blocks import IdFile
from arrowtok.shards.folder import MANIFEST, OURS, Folder
from arrowtok.shards.metadata import Record, TokenizerChoice
from arrowtok.shards.reader import Stored
from arrowtok.transforms.packing.tables import SEQ_LENGTHS
from arrowtok.util.executor import Executor
from arrowtok.util.logging import warn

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


def opened(inputs: Any, spool: Path, tokenizer: Any = None) -> list[Stored]:
    """A table or a dataset is first written to the spool."""
    is_one = isinstance(inputs, str | os.PathLike) or hasattr(inputs, "column_names")
    if not is_one and not (isinstance(inputs, Sequence) and inputs):
        raise InputTypeError(
            f"inputs must be outputs of encode, tables or datasets, not {inputs!r:.60}"
        )
    sources = [
        _of_table(each, number, spool) if hasattr(each, "column_names") else Stored(each, tokenizer)
        for number, each in enumerate([inputs] if is_one else inputs)
    ]
    holders: dict[str, Stored] = {}
    for source in sources:
        for place in dict.fromkeys(part.file.location.resolved() for part in source.parts):
            if (other := holders.setdefault(place, source)) is not source:
                raise InputError(
                    f"the rows of {source} are named twice, also as {other}; name them once, and "
                    "to repeat them, use weights=..."
                )
        _require_finished(source)
    return sources


def _require_finished(source: Stored) -> None:
    """The shards that a shell's glob finds in an unfinished folder are not all of it."""
    if not source.manifest and (name := OURS.fullmatch(source.location.name)):
        folder = Folder(source.location.ancestor(1))
        with storage_errors(f"read {source}"):
            plan = None if (folder.location / MANIFEST).exists() else folder.plan()
        if plan and name["id"] in plan.ids:
            raise InputError(
                f"{source} is a shard of an unfinished folder; run the command that began it again"
            )


def weights_for(sources: list[Stored], weights: Any) -> tuple[float, ...] | None:
    """In the order of the sources. A name may be one's whole path, its last part, or its stem."""
    if weights and isinstance(weights[0], tuple):
        by_source = {_named(sources, name): weight for name, weight in weights}
        if missing := [source for source in sources if source not in by_source]:
            raise InputError(f"weights=... has none for {missing[0]}; give it one, or 0")
        weights = (
            [by_source[source] for source in sources] if len(weights) == len(sources) else weights
        )
    if weights and len(weights) != len(sources):
        raise InputError(
            f"there are {len(sources)} inputs and {len(weights)} weights=...; give one for each"
        )
    return weights and tuple(weights)


def _named(sources: list[Stored], name: str) -> Stored:
    place = Location.of(name).resolved() if name else ""
    found = [s for s in sources if s.name == name or s.location.resolved() == place] or [
        s for s in sources if name in (s.location.name, Path(s.location.name).stem)
    ]
    if len(found) != 1:
        raise InputError(
            f"weights=... names {name!r}, which is {'ambiguous' if found else 'no input'}; the "
            f"inputs are {', '.join(map(str, sources))}"
        )
    return found[0]


def _of_table(data: Any, number: int, spool: Path) -> Stored:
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
    stored = Stored(_written(whole, schema, spool / f"table-{number}.arrow").path)
    stored.name = name
    return stored


def _written(tables: Iterable[pa.Table], schema: pa.Schema, path: Path) -> Location:
    with storage_errors(f"write {str(path)!r}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as sink:
            formats.writer_class("arrow")().write(tables, [sink], schema, ())
    return Location.of(path)


def agreed_record(sources: list[Stored], is_vouched: bool) -> Record:
    """What the mixture says of its tokenizer. `is_vouched` if the user named that of all."""
    known = [(s, s.record) for s in sources if s.record and s.record.tokenizer_hash]
    for source, record in known[1:]:
        if not source.recorded.is_same(known[0][0].recorded):
            first = known[0][1]
            raise InputError(
                f"{known[0][0]} was encoded with {first.tokenizer.name!r} (hash "
                f"{first.tokenizer_hash[:12]}), and {source} with {record.tokenizer.name!r} (hash "
                f"{record.tokenizer_hash[:12]}); encode them with one tokenizer"
            )
    if not known:
        return Record(tokenizer=TokenizerChoice(""), tokenizer_hash="", options={})
    for source in (source for source in sources if not source.tokenizer_hash and not is_vouched):
        raise InputError(
            f"{source} records no tokenizer; if it was encoded like {known[0][0]}, say so with "
            f"tokenizer={known[0][1].tokenizer.name!r}"
        )
    first = known[0][1]
    return Record(
        tokenizer=first.tokenizer,
        tokenizer_hash=first.tokenizer_hash,
        tokenizer_identity=first.tokenizer_identity,
        options={},
    )


def agreed_schema(sources: list[Stored], options: Options) -> pa.Schema:
    """The ids, and the other columns that all sources have alike."""
    # An append may have added columns, so each source's first and last shard both count.
    files = [part.file for source in sources for part in (source.parts[0], source.parts[-1])]
    stored, sources = [file.schema for file in files], [s for s in sources for _ in range(2)]
    for name in (n for n in options["remove_columns"] if all(n not in s.names for s in stored)):
        raise InputError(f"no input has a column {name!r}; correct remove_columns=...")
    schemas = _with_one_width([list(_others(file, options)) for file in files])
    shared = [field for field in schemas[0] if all(field in other for other in schemas[1:])]
    unshared = {
        f.name: s for s, own in zip(sources, schemas, strict=True) for f in own if f not in shared
    }
    for name in unshared.keys() & {*TOKEN_COLUMNS, SEQ_LENGTHS} if not options["ids_only"] else ():
        raise InputError(
            f"{unshared[name]} has {name!r}, which another input lacks or has in another type; "
            f"to mix without it, pass remove_columns={name!r}"
        )
    if unshared:
        warn(f"leaving out the columns that not all inputs have: {list(unshared)}")
    features = agreed_metadata([field.name for field in shared], stored)
    return pa.schema([*shared, pa.field(IDS, pa.list_(pa.int32()))], features)


def _with_one_width(schemas: list[list[pa.Field]]) -> list[list[pa.Field]]:
    """`datasets` makes labels and masks of 64 bits, and arrowtok narrower ones."""
    lists = {field for own in schemas for field in own if is_ids(field.type)}
    widths = Counter(field.name for field in lists)
    return [
        [f.with_type(pa.list_(pa.int64())) if f in lists and widths[f.name] > 1 else f for f in own]
        for own in schemas
    ]


def _others(file: IdFile, options: Options) -> Iterator[pa.Field]:
    for field in file.schema:
        if field.name not in (file.column, IDS, *options["remove_columns"]):
            kind = formats.module_of("arrow").spelled_out(field).type
            is_plain_list = pa.types.is_list(kind) and layout.is_list(kind)
            yield pa.field(field.name, pa.list_(kind.value_type) if is_plain_list else kind)


def mappable(files: list[IdFile], others: list[str], spool: Path, options: Options) -> list[IdFile]:
    """Parquet cannot be read row by row, nor can a remote file, so those go to the spool."""

    def copied(number: int, file: IdFile) -> IdFile:
        if file.is_mapped:
            return file
        if file.format == "parquet":
            names = [file.column, *(name for name in others if name in file.schema.names)]
            blocks = (file.block(n, bool(names[1:])) for n in range(len(file.first_rows) - 1))
            tables = (pa.table(block.table).select(names) for block in blocks)
            schema = pa.schema(map(file.schema.field, names))
            return IdFile(_written(tables, schema, spool / f"{number}.arrow"), "arrow", file.column)
        return file.copied_to(spool / str(number))

    with Executor(worker_count(options["n_jobs"]), "arrowtok-spool") as threads:
        return list(threads.map(lambda pair: copied(*pair), enumerate(files)))
