"""Adds inputs to a finished folder, by a plan that begins with the old one.

The new tasks get a new id, so all that holds for a first run holds for them: a rerun makes the same
plan and resumes, and a run whose plan is replaced takes back what it wrote.
"""

import dataclasses
import hashlib
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import replace

from arrowtok.core.encoder import Encoder
from arrowtok.errors import InputError
from arrowtok.io import formats
from arrowtok.io.filesystem.errors import quoted
from arrowtok.io.filesystem.listing import Entry
from arrowtok.io.inputs.corpus import Inputs
from arrowtok.io.tasks import Task
from arrowtok.pipeline import duplicates
from arrowtok.pipeline.run import Run
from arrowtok.shards.folder import CARD, MOST_SORTED_TASKS, OURS, Folder
from arrowtok.shards.manifest import (
    APPENDED_VERSION,
    ID_DIGITS,
    RULES,
    Earlier,
    File,
    Plan,
    totals_of,
)
from arrowtok.shards.tokenizer_match import Recorded
from arrowtok.util.startup import let_pandas_in


class Appended(NamedTuple):
    stored: Plan  # as it was read
    base: Plan  # without an unfinished append
    plan: Plan
    places: list[int | None]  # among the plan's inputs, of each of the run's


def appended(run: Run, wanted: Plan, folder: Folder) -> Appended | None:
    """None unless the folder's first run is finished. `wanted` is the plan of the inputs alone."""
    stored = folder.plan()
    old = stored and folder.latest(stored)
    whole, manifest = folder.whole_tasks(old) if old else {}, folder.manifest()
    is_finished = old is not None and (
        (manifest is not None and manifest.id == old.id) or all(n in whole for n in old.own_tasks)
    )
    unfinished = old.id if old and old.earlier and not is_finished else None
    if run.options["overwrite"] and not unfinished:
        raise InputError(
            f"{quoted(folder)} has no unfinished append to drop; pass only one of append=True and "
            "overwrite=True"
        )
    if not stored or not old or not (is_finished or old.earlier):
        return None
    base = old if is_finished else old.before_last_append()
    sizes = {} if run.options["shard_bytes"] else {"shard_bytes": base.options.get("shard_bytes")}
    same_inputs = replace(wanted, inputs=base.inputs, options=wanted.options | sizes)
    base = folder.require_continued(same_inputs, base)
    known = {file.identity: index for index, file in enumerate(base.inputs)}
    fresh = [index for index, file in enumerate(wanted.inputs) if file.identity not in known]

    def is_begun() -> bool:
        begun = [file.identity for file in old.inputs[len(base.inputs) :]]
        return bool(fresh) and begun == [wanted.inputs[index].identity for index in fresh]

    if fresh and not is_begun():
        for lost in (number for number in range(len(base.tasks)) if number not in whole):
            raise InputError(
                f"{quoted(folder)} has lost shards of task {lost}; append its earlier inputs "
                "again to repair it, and then the new ones"
            )
        tasks = [whole[number] for number in range(len(base.tasks))]
        new = duplicates.new_inputs(run, _files(run).only(fresh), folder, base, tasks)
        fresh = [fresh[index] for index in new]
    plan = replace(old, options=base.options) if is_begun() else base
    if fresh and not is_begun():
        rows_before = totals_of(s for n in range(len(base.tasks)) for s in whole[n]).rows
        inputs = [wanted.inputs[index] for index in fresh]
        plan = _extended(base, inputs, _tasks(run, fresh, base, rows_before), run)
    if unfinished and unfinished != plan.id and not run.options["overwrite"]:
        raise folder.unfinished_append()
    numbers = {index: len(base.inputs) + rank for rank, index in enumerate(fresh)}
    places = [numbers.get(i, known.get(file.identity)) for i, file in enumerate(wanted.inputs)]
    return Appended(stored, base, plan, places)


def with_stored_tokenizer(run: Run, folder: Folder, plan: Plan) -> Run:
    """The run under the folder's own hash, if its tokenizer gives the same rows."""
    own = run.conversion.encoder.source
    source = Recorded(plan.record(), folder).continuing(own)
    if source is None or source is own:
        return run
    conversion = dataclasses.replace(run.conversion, encoder=Encoder(source))
    was, now = run.conversion.settings(), conversion.settings()  # a template's variables may differ
    options = {name: v for name, v in run.record.options.items() if name in now or name not in was}
    options |= {name: value for name, value in now.items() if was.get(name) != value}
    record = replace(run.record, tokenizer_hash=plan.tokenizer_hash, options=options)
    return dataclasses.replace(run, conversion=conversion, record=record)


def as_first_released(run: Run, folder: Folder, plan: Plan) -> Run:
    """Describes the run as 0.1.0 did, where the folder's rows are the same for it."""
    if plan.arrowtok_version != "0.1.0":
        return run
    # Its default was bfd, which differs from today's only where it cuts a row.
    if run.packing and not run.packing.strategy and plan.options.get("pack_strategy") == "bfd":
        shards = itertools.chain(*folder.finished_shards(plan).values())
        if not totals_of(shards).counts["tokens_dropped"]:
            run.record.options["pack_strategy"] = "bfd"
    return run


def with_stored_columns(run: Run, folder: Folder, plan: Plan) -> tuple[Run, bool, bool]:
    """The run with the folder's passthrough columns; whether it keeps them all, and adds any.

    The inputs may lack some, and what JSON alone shows of their types may be less than is known.
    """
    if (
        list(plan.columns.items()) == list(run.columns.items())
        or plan.format != run.options["format"]
    ):
        return run, False, False
    shards = (OURS.fullmatch(name) for name in folder.sizes())
    names = [name[0] for name in shards if name and not name["books"] and name["id"] in plan.ids]
    if not names or formats.writer_class(plan.format).id_types:
        return run, False, False
    with (folder.location / max(names)).open() as file:
        stored = pq.read_schema(file) if plan.format == "parquet" else pa.ipc.open_file(file).schema
    made, inputs = {*run.schema.names} - {*run.passing}, _files(run)
    passing = pa.schema([field for field in stored if field.name not in made], stored.metadata)
    inputs.fit(Entry(str(folder), folder.location), passing)
    conversion = dataclasses.replace(run.conversion, schema=inputs.schema)
    run = Run.of(inputs, conversion, run.record.tokenizer)
    old, new = ({*_leaves(pa.struct(schema))} for schema in (stored, run.schema))
    return run, old <= new and made <= {*stored.names}, old < new


def declare_columns(folder: Folder, schema: pa.Schema) -> None:
    """`datasets` takes the columns from a card, if there is one, and not from the first shard."""
    let_pandas_in()
    import yaml
    from datasets import DatasetInfo, Features
    from datasets.info import DatasetInfosDict

    card: Any = {}
    info = DatasetInfo(features=Features.from_arrow_schema(schema))
    DatasetInfosDict(default=info).to_dataset_card_data(card)
    with folder.file(CARD) as file:
        file.write(yaml.safe_dump(card, sort_keys=False).encode())


def _leaves(kind: pa.DataType, path: tuple[str, ...] = ()) -> Iterator[object]:
    """Each place that holds values, with their type."""
    if not kind.num_fields and not pa.types.is_null(kind):
        yield path, kind
    for child in map(kind.field, range(kind.num_fields)):
        yield from _leaves(child.type, (*path, child.name if pa.types.is_struct(kind) else ""))


def _files(run: Run) -> Inputs:
    assert isinstance(run.inputs, Inputs)
    return run.inputs


def _tasks(run: Run, fresh: list[int], base: Plan, rows_before: int) -> list[Task]:
    own = dataclasses.replace(run, inputs=_files(run).only(fresh))
    return [
        Task(
            tuple(replace(part, file=len(base.inputs) + part.file) for part in task.parts),
            task.size,
            None if task.first_row is None else rows_before + task.first_row,
        )
        for task in own.numbered(own.inputs.plan(base.task_bytes))
    ]


def _extended(base: Plan, inputs: list[File], tasks: list[Task], run: Run) -> Plan:
    if len(base.tasks) + len(tasks) > MOST_SORTED_TASKS:
        raise InputError("the folder has too many shards for more to sort after them; use another")
    deciding = msgspec.json.encode(
        [base.id, [file.identity for file in inputs], tasks, base.options["on_error"] == "null"]
    )
    before = Earlier(base.id, len(base.inputs), len(base.tasks), base.input_counts, base.columns)
    return replace(
        base,
        format_version=APPENDED_VERSION,
        id=hashlib.sha256(deciding).hexdigest()[:ID_DIGITS],
        rules=RULES,
        earlier=[*base.earlier, before],
        columns=run.columns,
        inputs=[*base.inputs, *inputs],
        tasks=[*base.tasks, *tasks],
        input_counts=dict(sorted((Counter(base.input_counts) + run.inputs.counts).items())),
    )
