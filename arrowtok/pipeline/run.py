"""The one loop of every command that goes through files. `execute` is this line:

    list inputs -> plan tasks -> for each task: read -> convert -> write -> record -> manifest

A Run says what to do: a source of rows (sources.py), a conversion (conversions.py) and a format.
An Output says where the rows go (outputs/). Shards are committed in shards/writer.py.
"""

import functools
import json
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Generic, Self, TypeVar

import msgspec
import pyarrow as pa

from arrowtok.core.columns.tables import count_table_ids
from arrowtok.core.jobs.threads import cores_for_task, hold_core, prefetch_items
from arrowtok.core.options.groups import Options
from arrowtok.core.options.values import ids_column, updated
from arrowtok.io.formats.interfaces import BaseWriter
from arrowtok.io.tasks import Task
from arrowtok.pipeline.bad_rows import ConvertedRange, convert_range
from arrowtok.pipeline.conversions import Conversion, TokenizerConversion
from arrowtok.pipeline.rows import RowRange, TaskRows, read_task
from arrowtok.pipeline.sources import FileSource, RowSource
from arrowtok.pipeline.workers import Assignment, Result, run_on_workers
from arrowtok.shards.metadata import Record
from arrowtok.shards.origins import OriginTracker
from arrowtok.shards.summary import ProgressCallback, Summary, Totals, progress_bar
from arrowtok.shards.writer import OpenRejected, Sinks
from arrowtok.transforms.packing.stream import pack_stream
from arrowtok.transforms.packing.tables import Packing, token_counts
from arrowtok.util.logging import warn
from arrowtok.util.messages import plural

# Unless the user gives a size, it depends on the inputs alone, so that any machine plans alike.
DEFAULT_TASKS = 64
MIN_TASK_BYTES = 16 << 20
MAX_TASK_BYTES = 256 << 20

SourceT = TypeVar("SourceT", bound=RowSource)
ConversionT = TypeVar("ConversionT", bound=Conversion)


def execute(run: "Run", output: "Output") -> Summary:
    """Does a whole run. Its inputs are listed already, in `run.inputs`."""
    started, totals = time.perf_counter(), Totals()
    # Plan the tasks, and leave out those that an earlier run finished.
    with (
        output.claim_tasks(run) as tasks,
        # For each task, on a worker: read, convert, write, record.
        closing(run_tasks(run, tasks, output.write_task)) as results,
    ):
        for task_totals in results:
            totals.add(task_totals)
    # Add up the records, and write the manifest.
    summary = output.finish(run, totals)

    warn_of_bad_rows(summary)
    return msgspec.structs.replace(
        summary,
        counts=dict(run.inputs.counts) | summary.counts,
        seconds=time.perf_counter() - started,
        eos_token_id=run.record.eos_token_id,
    )


def warn_of_bad_rows(summary: Summary) -> None:
    """Warns of the rows that were rejected, and of those with an empty loss mask."""
    rows = plural(summary.rows_in, "row")
    if summary.rows_rejected:
        see = f"; see {summary.rejected}" if summary.rejected else ""
        warn(f"rejected {summary.rows_rejected:,} of {rows}{see}")
    if unlabeled := summary.counts.get("rows_without_labels"):
        warn(f"nothing to train on in {unlabeled:,} of {rows}")


# It gets a task's number and rows. It must be picklable, and safe to repeat.
TaskWork = Callable[["Run", int, TaskRows, ProgressCallback], Result]


def run_tasks(
    run: "Run", tasks: Mapping[int, Task], work: TaskWork[Result]
) -> Generator[Result, None, None]:
    """Calls `work` for each task on the run's workers, with a progress bar, and yields its results.

    They come in any order. Closing the generator stops the workers.
    """
    size = sum(task.size for task in tasks.values())
    rows = run.inputs.rows if size == run.inputs.size else None
    do_task = functools.partial(_do_task, run, work)
    with progress_bar(rows, size, run.options["progress"]) as report:
        yield from run_on_workers(do_task, tasks, run.options, run.conversion.holds_gil, report)


def _do_task(
    run: "Run", work: TaskWork[Result], report: ProgressCallback, assignment: Assignment
) -> Result:
    run = run.with_options(n_jobs=assignment.n_jobs, backend=assignment.backend)
    with run.read(assignment.task) as rows:
        return work(run, assignment.number, rows, report)


class Output:
    """The steps in which outputs differ. This base class stores nothing, and so only counts."""

    @contextmanager
    def claim_tasks(self, run: "Run") -> Iterator[dict[int, Task]]:
        """Prepares the output, and yields the tasks that are left to do, by their numbers."""
        yield dict(enumerate(run.plan_tasks()))

    def write_task(
        self, run: "Run", number: int, rows: TaskRows, report: ProgressCallback
    ) -> Totals:
        """Converts and writes all the rows of one task. It runs on a worker."""
        totals = Totals()
        with hold_core():
            for converted in map(run.convert, rows.take()):
                totals.add(converted.totals)
                report(converted.totals)
        totals.counts.update(rows.checkpoint())
        return totals

    def finish(self, run: "Run", totals: Totals) -> Summary:
        """Completes the output after the last task, and summarizes it."""
        return Summary.of(totals, {})


@dataclass(frozen=True)
class Run(Generic[SourceT, ConversionT]):
    """All that a run is to do, settled before it writes anything. Workers get its pickle."""

    inputs: SourceT
    conversion: ConversionT
    row_schema: pa.Schema  # of the converted rows, before any packing
    passthrough: list[str]  # the columns of `row_schema` that come from the inputs
    new_columns: list[str]  # those that the conversion makes, whether or not they are written
    packing: Packing | None
    writer: BaseWriter
    record: Record

    @property
    def options(self) -> Options:
        return self.conversion.options

    @property
    def schema(self) -> pa.Schema:
        """The schema of the output."""
        schema = self.packing.schema(self.row_schema) if self.packing else self.row_schema
        if not self.conversion.records_tokenizer:
            return schema
        return schema.with_metadata((schema.metadata or {}) | self.record.to_metadata())

    @property
    def columns(self) -> dict[str, str]:
        """The type of each output column, as a plan stores it."""
        return {f.name: f"{f.type}{'' if f.nullable else ' not null'}" for f in self.schema}

    @property
    def task_bytes(self) -> int:
        default = min(max(self.inputs.size // DEFAULT_TASKS, MIN_TASK_BYTES), MAX_TASK_BYTES)
        return self.options["shard_bytes"] or default

    def with_options(self, **values: Any) -> Self:
        conversion = replace(self.conversion, options=updated(self.options, values))
        return replace(self, conversion=conversion)

    def plan_tasks(self) -> list[Task]:
        return self.inputs.plan(self.task_bytes)

    def number_rows(self, tasks: list[Task]) -> list[Task]:
        """Gives each task its `first_row` if the output needs it. That may read the inputs."""
        if not self.conversion.numbers_rows or tasks[0].first_row is not None:
            return tasks

        def count_rows(task: Task) -> int:
            with self.read(task) as rows:
                count = sum(row_range.rows for row_range in rows.take())
                rows.checkpoint()
                return count

        firsts = accumulate(map(count_rows, tasks[:-1]), initial=0)
        return [Task(t.parts, t.size, first) for t, first in zip(tasks, firsts, strict=True)]

    def read(self, task: Task) -> AbstractContextManager[TaskRows]:
        """Opens the rows of a task."""
        return read_task(self.inputs, task, self.conversion.added_row_bytes)

    def convert(self, rows: RowRange) -> ConvertedRange:
        """Converts a range of rows, and applies `on_error` to the bad ones."""
        share = cores_for_task()
        run = self.with_options(n_jobs=share) if share > 1 and self.options["n_jobs"] == 1 else self
        return convert_range(
            rows, run.conversion, self.row_schema, self._find_unpackable, self.inputs.can_skip_rows
        )

    def write(
        self,
        rows: Iterator[RowRange],
        sinks: Sinks,
        open_rejected: OpenRejected,
        report: ProgressCallback,
        is_threaded: bool = False,
        origins: OriginTracker | None = None,
    ) -> Totals:
        """Reads, converts and packs rows, and writes them to the open files of one shard.

        If `is_threaded`, reading and converting take a thread each.
        """
        totals = Totals()

        def track(results: Iterator[ConvertedRange]) -> Iterator[pa.Table]:
            rejected = None
            for table, done, rejections, numbers in results:
                if origins:
                    origins.numbers += numbers
                    if self.packing:
                        origins.lengths.append(token_counts(table))
                for rejection in rejections:
                    rejected = rejected or open_rejected()
                    fields = msgspec.to_builtins(rejection.place) | {"problem": rejection.problem}
                    rejected.write(json.dumps(fields).encode() + b"\n")
                totals.add(done)
                report(done)
                yield table

        def count_written(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
            for table in filter(len, tables):  # `datasets` cannot read past an empty row group
                totals.rows_written += len(table)
                totals.ids += count_table_ids(table, ids_column(self.options))
                yield table

        ahead: Any = prefetch_items if is_threaded else nullcontext
        with hold_core(), ExitStack() as threads:
            rows = threads.enter_context(ahead(rows))
            tables = track(threads.enter_context(ahead(map(self.convert, rows))))
            if self.packing:
                segments = origins.segments if origins else None
                tables = pack_stream(tables, self.packing, totals.counts, segments)
            schema = self.schema
            new_columns = {*schema.names} - {*self.passthrough}
            self.writer.write(count_written(tables), sinks, schema, new_columns)
        return totals

    def _find_unpackable(self, table: pa.Table) -> dict[int, str]:
        if self.packing is None:
            return {}
        return self.packing.find_unpackable(table, self.new_columns, "pack_strategy")


FileRun = Run[FileSource, TokenizerConversion]  # any run but a mixture
