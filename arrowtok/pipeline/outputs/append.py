"""Adds inputs to a finished folder, by a plan that begins with the old one.

The new tasks get a new id, so all that holds for a first run holds for them: a rerun makes the same
plan and resumes, and a run whose plan is replaced removes what it wrote.
"""

import dataclasses
import hashlib
from collections import Counter
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from arrowtok.errors import InputError
from arrowtok.io.filesystem.errors import quoted
from arrowtok.io.filesystem.location import Location
from arrowtok.io.shard_names import MAX_SORTED_TASKS, PLAN_ID_DIGITS
from arrowtok.io.tasks import Task
from arrowtok.pipeline.outputs.duplicates import find_new_inputs
from arrowtok.pipeline.outputs.folder import FolderOptions, FolderOutput
from arrowtok.pipeline.run import FileRun
from arrowtok.shards.folder import CARD, Folder
from arrowtok.shards.manifest import (
    APPENDED_VERSION,
    RULES,
    EarlierPlan,
    InputFile,
    Plan,
    sum_shards,
)
from arrowtok.util.messages import option
from arrowtok.util.startup import unblock_pandas


class AppendOutput(FolderOutput):
    """A folder that gains the inputs it does not have yet. An unfinished first run just resumes."""

    def __init__(self, name: str, location: Location, options: FolderOptions) -> None:
        # Here, overwriting only drops an unfinished append.
        super().__init__(name, location, options | {"overwrite": False})
        self._plan_indexes: list[int | None] | None = None

    def _choose_plan(self, run: FileRun) -> Plan:
        wanted = self._wanted_plan(run)
        append = _plan_append(run, wanted, self._folder)
        return append.plan if append else self._folder.choose_plan(wanted, overwrite=False)

    def _claim_plan(self, run: FileRun) -> Plan:
        folder, wanted, drops = self._folder, self._wanted_plan(run), run.options["overwrite"]
        if (append := _plan_append(run, wanted, folder)) is None:
            return folder.claim(folder.choose_plan(wanted, overwrite=False), False, drops)
        self._plan_indexes = append.plan_indexes
        if drops or append.plan.id != append.stored.id:
            folder.replace_plan(append.stored, append.base, append.plan, drops)
        plan = folder.claim(append.plan, False, drops)
        if self._adds_columns and plan.id != append.base.id:
            _write_card(folder, run.schema)
        return plan

    def _readable_tasks(self, left: list[int]) -> list[Task]:
        tasks = list(self._plan.tasks)
        if self._plan_indexes is None:
            return tasks
        in_run = {in_plan: index for index, in_plan in enumerate(self._plan_indexes)}
        for number in left:
            ranges = tasks[number].parts
            if missing := [self._plan.inputs[r.file].name for r in ranges if r.file not in in_run]:
                raise InputError(
                    f"{quoted(self.name)} lacks shards of {missing[0]!r}; name that input too"
                )
            ranges = tuple(replace(r, file=in_run[r.file]) for r in ranges)
            tasks[number] = replace(tasks[number], parts=ranges)
        return tasks

    def _index_in_plan(self, file: int) -> int:
        return (self._plan_indexes[file] or 0) if self._plan_indexes else file


class _Append(NamedTuple):
    stored: Plan  # as it was read
    base: Plan  # without an unfinished append
    plan: Plan
    plan_indexes: list[int | None]  # of each of the run's inputs. None if it is skipped.


def _plan_append(run: FileRun, wanted: Plan[InputFile], folder: Folder) -> _Append | None:
    """Extends the folder's plan by the new inputs of `wanted`. None if no run has finished it."""
    stored = folder.plan()
    old = stored and folder.latest_plan(stored)
    done, manifest = folder.finished_tasks(old) if old else {}, folder.manifest()
    is_finished = old is not None and (
        (manifest is not None and manifest.id == old.id) or all(n in done for n in old.latest_tasks)
    )
    unfinished_id = old.id if old and old.earlier and not is_finished else None
    if run.options["overwrite"] and not unfinished_id:
        raise InputError(
            f"{quoted(folder)} has no unfinished append to drop; pass only one of "
            f"{option('append', True)} and {option('overwrite', True)}"
        )
    if not stored or not old or not (is_finished or old.earlier):
        return None

    base = old if is_finished else old.before_last_append()
    options = wanted.options
    if not run.options["shard_bytes"]:
        options = options | {"shard_bytes": base.options.get("shard_bytes")}
    base = folder.require_resumable(replace(wanted, inputs=base.inputs, options=options), base)
    known = {file.identity: index for index, file in enumerate(base.inputs)}
    new = [index for index, file in enumerate(wanted.inputs) if file.identity not in known]
    begun = [file.identity for file in old.inputs[len(base.inputs) :]]

    def is_begun(indexes: list[int]) -> bool:
        return begun == [wanted.inputs[index].identity for index in indexes]

    if new and not is_begun(new):
        if lost := [number for number in range(len(base.tasks)) if number not in done]:
            raise InputError(
                f"{quoted(folder)} has lost shards of task {lost[0]}; append its earlier inputs "
                "again to repair it, and then the new ones"
            )
        shards = [done[number] for number in range(len(base.tasks))]
        new = [new[index] for index in find_new_inputs(_subset(run, new), folder, base, shards)]
    if not new:
        plan = base
    elif is_begun(new):
        plan = replace(old, options=base.options)
    else:
        rows_before = sum_shards(s for n in range(len(base.tasks)) for s in done[n]).rows
        files = [wanted.inputs[index] for index in new]
        plan = _extend_plan(base, _subset(run, new), files, rows_before)
    if unfinished_id and unfinished_id != plan.id and not run.options["overwrite"]:
        raise folder.unfinished_append_error()
    added = {index: len(base.inputs) + rank for rank, index in enumerate(new)}
    indexes = [added.get(i, known.get(file.identity)) for i, file in enumerate(wanted.inputs)]
    return _Append(stored, base, plan, indexes)


def _subset(run: FileRun, indexes: list[int]) -> FileRun:
    return dataclasses.replace(run, inputs=run.inputs.subset(indexes))


def _extend_plan(base: Plan, run: FileRun, files: list[InputFile], rows_before: int) -> Plan:
    """Adds a run's inputs, whose fingerprints are `files`, and their tasks to a plan."""
    tasks = [
        Task(
            tuple(replace(r, file=len(base.inputs) + r.file) for r in task.parts),
            task.size,
            None if task.first_row is None else rows_before + task.first_row,
        )
        for task in run.number_rows(run.inputs.plan(base.task_bytes))
    ]
    if len(base.tasks) + len(tasks) > MAX_SORTED_TASKS:
        raise InputError("the folder has too many shards for more to sort after them; use another")
    deciding = msgspec.json.encode(
        [base.id, [file.identity for file in files], tasks, base.options["on_error"] == "null"]
    )
    before = EarlierPlan(
        base.id, len(base.inputs), len(base.tasks), base.input_counts, base.columns
    )
    return replace(
        base,
        format_version=max(base.format_version, APPENDED_VERSION),
        id=hashlib.sha256(deciding).hexdigest()[:PLAN_ID_DIGITS],
        rules=RULES,
        earlier=[*base.earlier, before],
        columns=run.columns,
        inputs=[*base.inputs, *files],
        tasks=[*base.tasks, *tasks],
        input_counts=dict(sorted((Counter(base.input_counts) + run.inputs.counts).items())),
    )


def _write_card(folder: Folder, schema: pa.Schema) -> None:
    """Declares the columns in a dataset card, or `datasets` would take the first shard's."""
    unblock_pandas()
    import yaml
    from datasets import DatasetInfo, Features
    from datasets.info import DatasetInfosDict

    card: Any = {}
    info = DatasetInfo(features=Features.from_arrow_schema(schema))
    DatasetInfosDict(default=info).to_dataset_card_data(card)
    with folder.create(CARD) as file:
        file.write(yaml.safe_dump(card, sort_keys=False).encode())
