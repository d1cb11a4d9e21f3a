"""Writes a corpus to a folder of shards, or finishes one that was begun."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from arrowtok.corpus import stored
from arrowtok.corpus.atomic import remove_stale_drafts
from arrowtok.corpus.conversion import Report
from arrowtok.corpus.failures import quoted, storage_errors
from arrowtok.corpus.folder import BOOKS, DONE, MANIFEST, REJECTED, Folder, stem, whole_task
from arrowtok.corpus.inputs import Task
from arrowtok.corpus.manifest import Manifest, Plan, Shard, totals_of
from arrowtok.corpus.order import Order
from arrowtok.corpus.progress import progress_bar
from arrowtok.corpus.running import Workers, first_rows, run_tasks
from arrowtok.corpus.shard_writing import ShardWriter
from arrowtok.corpus.storage import Location
from arrowtok.corpus.summary import Summary
from arrowtok.corpus.target import Target
from arrowtok.errors import InputError, StorageError

# Text grows as it is decompressed. Only a task that could not be split should reach this limit.
SHARD_TO_TASK_BYTES = 2


def check_folder(target: Target, inputs: Iterable[Location]) -> None:
    folder = _resolved(target.location).rstrip("/") + "/"
    for location in inputs:
        if _resolved(location).startswith(folder):
            raise StorageError(
                f"the input {quoted(location)} is inside the output {quoted(target)}; "
                "choose another output"
            )


def write_folder(
    order: Order, target: Target, workers: Workers, share: tuple[int, int], progress: bool
) -> Summary:
    """`share` is (I, N): this run takes every Nth task, from the Ith."""
    started, folder = time.perf_counter(), Folder(target.location)
    with storage_errors(f"write to {quoted(target)}"):
        plan = folder.claim(order.plan(), target.overwrite)
        drafts, is_shared = folder.location / BOOKS, share[1] > 1
        remove_stale_drafts(drafts, is_shared)
        writer = _writer(order, folder, plan)
        mine = range(len(plan.tasks))[share[0] :: share[1]]
        if target.overwrite:
            folder.sweep(plan, lambda name: int(name["task"]) in mine)
        before = folder.finished_shards(plan)
        tasks = {n: plan.tasks[n] for n in mine if not whole_task(before.get(n, []))}
        if tasks:
            stored.remove(folder.location / MANIFEST)
            rows = order.corpus.rows if len(tasks) == len(plan.tasks) else None
            try:
                with progress_bar(rows, sum(t.size for t in tasks.values()), progress) as report:
                    _run(writer, tasks, workers, report)
            finally:
                remove_stale_drafts(drafts, is_shared)  # of workers that were killed
            _require_unchanged(order.corpus.locations, plan)
        after = folder.finished_shards(plan) if tasks else before
        done = {n: whole for n, shards in after.items() if (whole := whole_task(shards))}
        folder.confirm(plan)
        if lost := [n for n in mine if n not in done]:
            raise StorageError(
                f"{stem(plan, lost[0], 0)!r} was written but is not in {quoted(target)}; check "
                "that all workers share that folder, and run the same command again"
            )
        if len(done) == len(plan.tasks):
            remove_stale_drafts(drafts)  # no share is writing a shard any more
            _complete(writer, [shard for n in sorted(done) for shard in done[n]])
    shards = [shard for n in mine for shard in done[n]]
    totals = totals_of(shards)
    return replace(
        Summary.of(totals, time.perf_counter() - started, plan.options),
        output=str(target),
        rejected=f"{target}/{REJECTED}" if totals.rows_rejected else None,
        shards=sum(bool(shard.files) for shard in shards),
        shards_kept=sum(bool(s.files) and s in before.get(s.task, []) for s in shards),
        tasks_left=len(plan.tasks) - len(done),
    )


def _writer(order: Order, folder: Folder, plan: Plan) -> ShardWriter:
    # Every shard names the tokenizer as the first run did, however a rerun came to it.
    record = replace(order.record, tokenizer=plan.tokenizer, arrowtok_version=plan.arrowtok_version)
    schema, most_bytes = order.labelled_schema(record), SHARD_TO_TASK_BYTES * plan.task_bytes
    return ShardWriter(order.job, folder, plan, order.format, schema, most_bytes)


def _run(writer: ShardWriter, tasks: dict[int, Task], workers: Workers, report: Report) -> None:
    job = writer.job
    rows_before = first_rows(job, writer.plan.tasks) if job.numbers_rows else ()
    try:
        run_tasks(writer, job, tasks, workers, report, rows_before)
    except InputError:
        if len(tasks) == len(writer.plan.tasks):  # else other shares may be at work
            writer.folder.release_if_unused(writer.plan)
        raise


def _require_unchanged(inputs: list[Location], plan: Plan) -> None:
    """A file that was still being written must not pass for a whole one. It may be gone by now."""
    for location, file in zip(inputs, plan.inputs, strict=True):
        if location.is_local and (size := stored.size_of(location)) not in (None, file.size):
            raise InputError(
                f"{quoted(location)} went from {file.size:,} to {size:,} bytes during the run; "
                "once it is complete, start again with overwrite=True"
            )


def _complete(writer: ShardWriter, shards: list[Shard]) -> None:
    """Any number of runs may do this, at any time: the result is the same."""
    folder, plan = writer.folder, writer.plan
    if not any(shard.files for shard in shards):
        shards = [replace(shards[0], files=writer.empty_shard()), *shards[1:]]
    manifest = Manifest.of(plan, shards)
    listed = {file.name for shard in shards for file in shard.all_files}
    listed |= {f"{DONE}/{stem(plan, shard.task, shard.part)}.json" for shard in shards}
    folder.sweep(plan, lambda name: name["id"] == plan.id and name[0] not in listed)
    with suppress(InputError):  # a damaged one is written again
        if folder.manifest() == manifest:
            return
    folder.write(MANIFEST, manifest)
    folder.confirm(plan, [MANIFEST])


def _resolved(location: Location) -> str:
    return Path(os.path.realpath(location.path)).as_posix() if location.is_local else str(location)
