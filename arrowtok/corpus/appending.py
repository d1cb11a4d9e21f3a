"""Adds inputs to a finished folder, by a plan that begins with the old one.

The new tasks get a new id, so all that holds for a first run holds for them: a rerun makes the same
plan and resumes, and a run whose plan is replaced takes back what it wrote.
"""

import dataclasses
import hashlib
import os
from pathlib import PurePath
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from arrowtok.corpus.folder import MOST_SORTED_TASKS, Folder
from arrowtok.corpus.inputs import Inputs
from arrowtok.corpus.manifest import (
    APPENDED_VERSION,
    ID_DIGITS,
    Earlier,
    File,
    Plan,
    stamp_of,
    totals_of,
)
from arrowtok.corpus.run import Run
from arrowtok.corpus.tasks import Task
from arrowtok.errors import InputError
from arrowtok.notices import amount, warn
from arrowtok.storage.failures import quoted, storage_errors
from arrowtok.storage.listing import Entry


class Appended(NamedTuple):
    stored: Plan  # as it was read
    base: Plan  # without an unfinished append
    plan: Plan
    places: list[int]  # among the plan's inputs, of each of the run's


def appended(run: Run, wanted: Plan, folder: Folder) -> Appended | None:
    """None unless the folder's first run is finished. `wanted` is the plan of the inputs alone."""
    old = folder.plan()
    whole, manifest = folder.whole_tasks(old) if old else {}, folder.manifest()
    is_finished = old is not None and (
        (manifest is not None and manifest.id == old.id)
        or all(n in whole for n in range(len(old.tasks)) if old.id_of(n) == old.id)
    )
    unfinished = old and (folder.next_id(old) if is_finished else old.earlier and old.id)
    if run.options.overwrite and not unfinished:
        raise InputError(
            f"{quoted(folder)} has no unfinished append to drop; pass only one of append=True and "
            "overwrite=True"
        )
    if not old or not (is_finished or old.earlier):
        return None
    base = old if is_finished else old.before_last_append()
    sizes = {} if run.options.shard_bytes else {"shard_bytes": base.options.get("shard_bytes")}
    same_inputs = replace(wanted, inputs=base.inputs, options=wanted.options | sizes)
    base = folder.require_continued(same_inputs, base)
    known = {_content(file): index for index, file in enumerate(base.inputs)}
    fresh = [index for index, file in enumerate(wanted.inputs) if _place(file, known, base) is None]
    if repeated := len(wanted.inputs) - len(fresh):
        warn(f"passing over {amount(repeated, 'input')} that {quoted(folder)} has already")
    numbers = {index: len(base.inputs) + rank for rank, index in enumerate(fresh)}
    places = [
        numbers.get(i, _place(file, known, base) or 0) for i, file in enumerate(wanted.inputs)
    ]
    plan = base
    if fresh:
        if missing := [n for n in range(len(base.tasks)) if n not in whole]:
            raise InputError(
                f"{quoted(folder)} has lost shards of task {missing[0]}; append its earlier inputs "
                "again to repair it, and then the new ones"
            )
        _check_for_repeats([_files(run).entries[index] for index in fresh], base.inputs)
        rows_before = totals_of(s for n in range(len(base.tasks)) for s in whole[n]).rows
        plan = _extended(
            base, [wanted.inputs[i] for i in fresh], _tasks(run, fresh, base, rows_before), wanted
        )
    if unfinished and unfinished != plan.id and not run.options.overwrite:
        raise folder.unfinished_append()
    return Appended(old, base, plan, places)


def _files(run: Run) -> Inputs:
    assert isinstance(run.inputs, Inputs)
    return run.inputs


def _content(file: File) -> tuple[int, str, str | None]:
    return file.size, file.stamp, file.checksum


def _place(file: File, known: dict[tuple[int, str, str | None], int], plan: Plan) -> int | None:
    """A large file has a checksum only if few came before it, so one may have been left without."""
    if (found := known.get(_content(file), known.get((file.size, file.stamp, None)))) is not None:
        return found
    alike = (
        i for i, own in enumerate(plan.inputs) if (own.size, own.stamp) == (file.size, file.stamp)
    )
    return None if file.checksum else next(alike, None)


def _check_for_repeats(entries: list[Entry], earlier: list[File]) -> None:
    """An earlier input may come again under another spelling, or from another working folder."""
    by_path = {os.path.realpath(file.name): file for file in earlier}
    by_ending = {PurePath(file.name).name: file for file in earlier}
    for entry in entries:
        same = by_path.get(os.path.realpath(entry.name))
        if (before := same or by_ending.get(PurePath(entry.name).name)) and _starts_as(
            entry, before
        ):
            raise InputError(
                f"{entry} has grown since it was encoded, so appending it would repeat rows; put "
                "its new rows in a file of their own, or start again with overwrite=True"
            )
        if same:
            warn(
                f"{entry} was encoded before, with other content; all its rows are added, so any "
                "that it had then are there twice"
            )


def _starts_as(entry: Entry, before: File) -> bool:
    if not 0 < before.size < entry.size:
        return False
    with storage_errors(f"read {entry}"), entry.open() as file:
        return stamp_of(file, before.size) == before.stamp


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


def _extended(base: Plan, inputs: list[File], tasks: list[Task], wanted: Plan) -> Plan:
    if len(base.tasks) + len(tasks) > MOST_SORTED_TASKS:
        raise InputError("the folder has too many shards for more to sort after them; use another")
    deciding = msgspec.json.encode(
        [base.id, [*map(_content, inputs)], tasks, base.options["on_error"] == "null"]
    )
    counts = {
        n: base.input_counts.get(n, 0) + wanted.input_counts.get(n, 0)
        for n in base.input_counts | wanted.input_counts
    }
    return replace(
        base,
        format_version=APPENDED_VERSION,
        id=hashlib.sha256(deciding).hexdigest()[:ID_DIGITS],
        earlier=[
            *base.earlier,
            Earlier(base.id, len(base.inputs), len(base.tasks), base.input_counts),
        ],
        inputs=[*base.inputs, *inputs],
        tasks=[*base.tasks, *tasks],
        input_counts=counts,
    )
