"""Makes the plan of a run, and adapts a run to the plan that a folder has already."""

import dataclasses
import itertools
import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from arrowtok.core.columns.tables import IDS
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.groups import Options, ReadOptions
from arrowtok.core.options.values import select
from arrowtok.io import formats
from arrowtok.io.filesystem.listing import FileEntry
from arrowtok.io.shard_names import SHARD_NAME
from arrowtok.pipeline.prepare import prepare_file_run
from arrowtok.pipeline.run import FileRun, Run
from arrowtok.shards.folder import Folder
from arrowtok.shards.id_file import IdFile
from arrowtok.shards.manifest import RULES, Plan, sum_shards
from arrowtok.shards.tokenizer_match import RecordedTokenizer


def make_plan(run: Run) -> Plan:
    """Describes all that decides the shards of a run. It reads the inputs, to fingerprint them."""
    options, record = run.options, run.record
    settings = record.options | run.conversion.plan_options() | _read_settings(options)
    return Plan(
        tokenizer=record.tokenizer,
        tokenizer_hash=record.tokenizer_hash,
        tokenizer_identity=record.tokenizer_identity,
        eos_token_id=record.eos_token_id,
        rules=RULES,
        input_counts=dict(sorted(run.inputs.counts.items())),
        format=options["format"],
        format_settings=vars(run.writer),
        options=json.loads(json.dumps(settings | {"shard_bytes": options["shard_bytes"]})),
        columns=run.columns,
        task_bytes=run.task_bytes,
        tasks=run.plan_tasks(),
        **run.inputs.plan_fields(),
    ).with_id()


def with_stored_tokenizer(run: FileRun, folder: Folder, plan: Plan) -> FileRun:
    """Gives the run the folder's tokenizer and hash, if its own would give the same rows."""
    current = run.conversion.encoder.source
    source = RecordedTokenizer(str(folder), plan.record(), folder).for_resuming(current)
    if source is None or source is current:
        return run
    conversion = dataclasses.replace(run.conversion, encoder=Encoder(source))
    was, now = run.conversion.settings(), conversion.settings()  # a template's variables may differ
    options = {name: v for name, v in run.record.options.items() if name in now or name not in was}
    options |= {name: value for name, value in now.items() if was.get(name) != value}
    record = replace(run.record, tokenizer_hash=plan.tokenizer_hash, options=options)
    return dataclasses.replace(run, conversion=conversion, record=record)


def with_stored_packing(run: FileRun, folder: Folder, plan: Plan) -> FileRun:
    """Names the default packing "bfd", as 0.1.0 did, if that gave the folder the same rows.

    The two differ only where "bfd" cuts a row.
    """
    is_default = run.packing is not None and run.packing.strategy is None
    if (
        is_default
        and plan.arrowtok_version == "0.1.0"
        and plan.options.get("pack_strategy") == "bfd"
    ):
        shards = itertools.chain(*folder.finished_shards(plan).values())
        if not sum_shards(shards).counts["tokens_dropped"]:
            record = replace(run.record, options=run.record.options | {"pack_strategy": "bfd"})
            return dataclasses.replace(run, record=record)
    return run


def with_stored_columns(run: FileRun, folder: Folder, plan: Plan) -> tuple[FileRun, bool, bool]:
    """Gives the run the folder's passthrough columns. Also says if it keeps all, and adds any.

    The inputs may lack some columns, and JSON may show less of their types than the folder knows.
    """
    is_same = list(plan.columns.items()) == list(run.columns.items())
    if is_same or plan.format != run.options["format"]:
        return run, False, False
    shards = map(SHARD_NAME.fullmatch, folder.sizes())
    names = [name[0] for name in shards if name and name["id"] in plan.ids]
    if not names or formats.writer_class(plan.format).id_types:
        return run, False, False
    stored = IdFile(folder.location / max(names), plan.format, IDS).stored_schema
    new = {*run.schema.names} - {*run.passthrough}
    passthrough = pa.schema([field for field in stored if field.name not in new], stored.metadata)
    run.inputs.merge_schema(FileEntry(str(folder), folder.location), passthrough)
    conversion = dataclasses.replace(run.conversion, schema=run.inputs.schema)
    run = prepare_file_run(run.inputs, conversion, run.record.tokenizer)
    before, after = ({*_leaf_types(pa.struct(schema))} for schema in (stored, run.schema))
    return run, before <= after and new <= {*stored.names}, before < after


def _read_settings(options: Options) -> dict[str, Any]:
    """The read options that were set, and that decide the rows."""
    values = select(options, ReadOptions)
    del values["split"], values["config"]  # the inputs show what these chose
    del values["max_expansion"]  # a limit that can only end a run may change between runs
    if options["on_error"] == "fail":
        del values["max_row_bytes"]
    values["no_quoting"] = values.pop("quoting") is False or None  # a missing one counts as false
    changed = {name: value for name, value in values.items() if value is not None}
    return {"on_error": options["on_error"]} | changed


def _leaf_types(data_type: pa.DataType, path: tuple[str, ...] = ()) -> Iterator[object]:
    """Yields the path and the type of each place in a nested type that holds values."""
    if not data_type.num_fields and not pa.types.is_null(data_type):
        yield path, data_type
    for child in map(data_type.field, range(data_type.num_fields)):
        name = child.name if pa.types.is_struct(data_type) else ""
        yield from _leaf_types(child.type, (*path, name))
