"""Writes a run to a folder of shards, or finishes a folder that an earlier run began.

Each shard is a checkpoint: the rows of a committed one are skipped, and not converted again.
"""

import dataclasses
import functools
import io
import itertools
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePath

import numpy as np
from msgspec.structs import replace

from arrowtok.core.options.groups import OutputOptions, ShardOptions
from arrowtok.core.options.values import ids_column
from arrowtok.errors import InputError, StorageError
from arrowtok.io.filesystem.errors import quoted, storage_errors
from arrowtok.io.filesystem.listing import FileEntry
from arrowtok.io.filesystem.location import Location
from arrowtok.io.tasks import Task
from arrowtok.loading import Source
from arrowtok.pipeline import row_hashes
from arrowtok.pipeline.outputs import plans
from arrowtok.pipeline.outputs.base import StoredOutput
from arrowtok.pipeline.rows import RowRange, TaskRows
from arrowtok.pipeline.run import FileRun, Run
from arrowtok.shards.folder import MANIFEST, REJECTED, Folder, complete_task
from arrowtok.shards.manifest import RULES, Plan, Shard, sum_shards
from arrowtok.shards.origins import OriginTracker
from arrowtok.shards.summary import ProgressCallback, Summary, Totals, no_report
from arrowtok.shards.tokenizer_copy import remove_tokenizer, save_tokenizer
from arrowtok.shards.writer import OpenRejected, ShardContents, ShardWriter, Sinks
from arrowtok.util.executor import Executor
from arrowtok.util.messages import option

# Text grows as it is decompressed. Only a task that could not be split should reach this limit.
SHARD_TO_TASK_BYTES = 2
# Whoever ends the output's name in one of these expects a file of that format.
FILE_SUFFIXES = ".arrow", ".bin", ".csv", ".gz", ".json", ".jsonl", ".npy", ".tsv", ".txt", ".zst"


class FolderOptions(OutputOptions, ShardOptions):
    """The options that a folder of shards reads."""


class FolderOutput(StoredOutput):
    """A folder of shards. With the option `shard`, this run does only its share of the tasks."""

    is_folder = True
    _plan: Plan  # set by claim_tasks, as is the next
    _finished_before: dict[int, list[Shard]]

    def __init__(self, name: str, location: Location, options: FolderOptions) -> None:
        self.name, self.location, self._folder = name, location, Folder(location)
        self._share, self._shares = options["shard"] or (0, 1)
        self._overwrite = options["overwrite"]
        self._stored_columns: dict[str, str] = {}  # if the run's are known to fit them
        self._adds_columns = False
        suffix = PurePath(location.name).suffix.lower()
        if suffix in FILE_SUFFIXES and suffix != f".{options['format']}":
            raise InputError(
                f"{quoted(name)} would be a folder of {options['format']} shards, not a {suffix} "
                "file; name a folder without that ending, or one file that ends in .parquet"
            )

    def check_writable(self, inputs: list[FileEntry]) -> None:
        folder = self.location.resolved().rstrip("/") + "/"
        if self.location.is_local and not os.path.isdir(folder):  # noqa: PTH112 (never raises)
            return
        for entry in inputs:
            if entry.location.resolved().startswith(folder):
                raise StorageError(
                    f"the input {quoted(entry.location)} is inside the output {quoted(self.name)}; "
                    "choose another output"
                )

    def template_date(self) -> str | None:
        # Shares that overwrite must agree too, or each would remove the others' shards.
        plan = self._stored_plan() if not self._overwrite or self._shares > 1 else None
        return plan.options.get("template_date") if plan else None

    def resume(self, run: FileRun) -> FileRun | None:
        if self._overwrite or (plan := self._stored_plan()) is None:
            return None
        run, appends = plans.with_stored_tokenizer(run, self._folder, plan), run.options["append"]
        if not (appends or plan.earlier or plan.rules != RULES):
            return run
        with storage_errors(f"read {quoted(self.name)}"):
            is_finished = (self.location / MANIFEST).exists()
            if is_finished or plan.earlier:
                run = plans.with_stored_packing(run, self._folder, plan)
            base = plan if is_finished or not plan.earlier else plan.before_last_append()
            run, fits, self._adds_columns = plans.with_stored_columns(run, self._folder, base)
        if fits:
            self._stored_columns = (base if appends else plan).columns
        return run

    def count_tasks(self, run: Run) -> tuple[int, int]:
        with storage_errors(f"read {quoted(self.name)}"):
            plan = self._choose_plan(run)
            return len(plan.tasks), 0 if self._overwrite else len(self._folder.finished_tasks(plan))

    @contextmanager
    def claim_tasks(self, run: Run) -> Iterator[dict[int, Task]]:
        folder = self._folder
        with storage_errors(f"write to {quoted(self.name)}"):
            # Under older rules, not even the shards of other shares may stay.
            replaced = self._stored_plan() if self._overwrite else None
            is_outdated = replaced is not None and replaced.rules != RULES
            self._plan = plan = self._claim_plan(run)
            folder.remove_temp_files(self._shares > 1)
            if self._overwrite:
                mine = self._my_tasks
                folder.remove_shards(plan, lambda name: is_outdated or int(name["task"]) in mine)
            self._finished_before = finished = folder.finished_shards(plan)
            if not (left := [n for n in self._my_tasks if not complete_task(finished.get(n, []))]):
                yield {}
                return
            if plan.is_outdated([*finished.values()]):
                raise InputError(
                    f"cannot resume {quoted(self.name)}: an earlier release began it, and gave "
                    f"other rows for such inputs; start again with {option('overwrite', True)}"
                )
            tasks = self._readable_tasks(left)
            (self.location / MANIFEST).remove()
            try:
                with Executor(1, "arrowtok-copy") as background:
                    saved = background.submit(save_tokenizer, folder, _tokenizer_of(run))
                    tasks = tasks if plan.earlier else run.number_rows(tasks)
                    yield {number: tasks[number] for number in left}
                    saved.result()
            except InputError:
                # Unless all tasks were left to this run, other shares may be at work.
                is_released = left == [*plan.latest_tasks] and folder.release_if_unused(plan)
                if is_released and not plan.earlier:
                    remove_tokenizer(folder)
                raise
            finally:
                folder.remove_temp_files(self._shares > 1)  # of workers that were killed

    def write_task(self, run: Run, number: int, rows: TaskRows, report: ProgressCallback) -> Totals:
        """Commits a task's shards in turn. It returns no totals, as their records hold them."""
        folder, writer = self._folder, ShardWriter(self._folder, self._plan)
        fill = functools.partial(self._fill_shard, self._with_stored_record(run), rows, report)
        with storage_errors(f"write to {quoted(folder)}", "the format cannot store this data"):
            folder.require_plan(self._plan)
            for part in itertools.count():
                shard = writer.find_committed(number, part)
                if shard is None or shard.first_row != rows.position:
                    shard = writer.commit_shard(number, part, fill)
                elif not shard.is_last:
                    for skipped in rows.take(rows=shard.rows_in):
                        report(Totals(skipped.rows, input_bytes=skipped.input_bytes))
                    rows.checkpoint()  # its counts are in the record already
                if shard.is_last:
                    break
        return Totals()

    def finish(self, run: Run, totals: Totals) -> Summary:
        """Writes the manifest if all tasks are done, and sums the records of this run's tasks."""
        folder, plan = self._folder, self._plan
        with storage_errors(f"write to {quoted(self.name)}"):
            done = folder.finished_tasks(plan)
            folder.require_plan(plan)
            if lost := [number for number in self._my_tasks if number not in done]:
                raise StorageError(
                    f"{plan.shard_stem(lost[0], 0)!r} was written but is not in "
                    f"{quoted(self.name)}; check that all workers share that folder, and run the "
                    "same command again"
                )
            if len(done) == len(plan.tasks):
                folder.remove_temp_files()  # no share is writing a shard any more
                self._commit_manifest(run, [shard for task in done.values() for shard in task])
        shards = [shard for number in self._my_tasks for shard in done[number]]
        totals, stored = sum_shards(shards), [shard for shard in shards if shard.files]
        return Summary.of(
            totals,
            plan.options,
            output=self.name,
            rejected=f"{self.name}/{REJECTED}" if totals.rows_rejected else None,
            shards=len(stored),
            shards_kept=sum(shard in self._finished_before.get(shard.task, []) for shard in stored),
            tasks_left=len(plan.tasks) - len(done),
            sources=plan.sources,
        )

    @property
    def _my_tasks(self) -> range:
        return range(len(self._plan.tasks))[self._share :: self._shares]

    def _stored_plan(self) -> Plan | None:
        with suppress(InputError):  # a damaged plan is refused or replaced later
            return self._folder.plan()
        return None

    def _wanted_plan(self, run: Run) -> Plan:
        """The run's own plan, spelled like the stored one wherever both mean the same."""
        plan = plans.make_plan(run)  # which is slow, so the folder is read after it
        if self._overwrite or (stored := self._stored_plan()) is None:
            return plan
        inputs = run.inputs.match_inputs(plan, stored)
        return replace(plan, inputs=inputs, columns=self._stored_columns or plan.columns)

    # An append overrides the next four methods.

    def _choose_plan(self, run: Run) -> Plan:
        return self._folder.choose_plan(self._wanted_plan(run), self._overwrite)

    def _claim_plan(self, run: Run) -> Plan:
        return self._folder.claim(self._choose_plan(run), self._overwrite)

    def _readable_tasks(self, left: list[int]) -> list[Task]:
        """The plan's tasks, with the files of those that are `left` numbered as in the run."""
        return self._plan.tasks

    def _index_in_plan(self, file: int) -> int:
        """The number that the plan has for one of the run's input files."""
        return file

    def _with_stored_record(self, run: Run) -> Run:
        """Gives every shard the metadata of the first, however a rerun names the tokenizer."""
        plan, options = self._plan, run.record.options
        record = replace(
            run.record,
            tokenizer=plan.tokenizer,
            tokenizer_identity=plan.tokenizer_identity,
            arrowtok_version=plan.arrowtok_version,
            eos_token_id=plan.eos_token_id,
            options={name: options[name] for name in plan.options if name in options},
        )
        return dataclasses.replace(run, record=record)

    def _fill_shard(
        self,
        run: Run,
        rows: TaskRows,
        report: ProgressCallback,
        sinks: Sinks,
        open_rejected: OpenRejected,
    ) -> ShardContents:
        """Writes as many of a task's next rows as make one shard."""
        first_row, first_number = rows.position, rows.next_number
        has_ids = ids_column(run.options) in run.row_schema.names
        keeps_hashes, hashes, tracker = has_ids and run.conversion.hashes_rows, [], OriginTracker()

        def hash_rows(row_range: RowRange) -> RowRange:
            hashes.append(row_hashes.hash_texts(row_range, run.conversion.columns))
            return row_range

        limit = SHARD_TO_TASK_BYTES * self._plan.task_bytes
        ranges = rows.take(size=math.inf if run.inputs.is_one_shard_per_task else limit)
        if keeps_hashes:
            ranges = map(hash_rows, ranges)
        totals = run.write(
            ranges, sinks, open_rejected, report, run.options["n_jobs"] != 1, tracker
        )
        totals.counts.update(rows.checkpoint())
        is_last = not rows.has_more()
        file_rows = [(self._index_in_plan(file), n) for file, n in rows.file_rows.items()]
        has_origins = has_ids and totals.rows_written
        return ShardContents(
            totals,
            first_row,
            is_last,
            file_rows if is_last else [],
            _serialize_origins(run, tracker, first_number, totals.rows) if has_origins else None,
            row_hashes.to_bytes(hashes) if keeps_hashes else None,
        )

    def _commit_manifest(self, run: Run, shards: list[Shard]) -> None:
        writer = ShardWriter(self._folder, self._plan)
        if not any(shard.files for shard in shards):
            write = self._with_stored_record(run).write
            files = writer.write_empty_shard(lambda s: write(iter(()), s, io.BytesIO, no_report))
            shards = [replace(shards[0], files=files), *shards[1:]]
        writer.commit_manifest(shards, _tokenizer_of(run))


def _serialize_origins(run: Run, tracker: OriginTracker, first: int, rows_in: int) -> bytes | None:
    """Serializes a shard's origins. None if its rows are those of the inputs, one for one."""
    numbers = np.concatenate(tracker.numbers)
    keeps_order = run.inputs.is_in_input_order and not (run.packing or run.conversion.numbers_rows)
    if keeps_order and len(numbers) == rows_in:
        return None
    origins = run.inputs.origins(numbers, first)
    return (tracker.after_packing(origins) if run.packing else origins).to_bytes()


def _tokenizer_of(run: Run) -> Source | None:
    return run.conversion.encoder.source if run.conversion.encoder else None
