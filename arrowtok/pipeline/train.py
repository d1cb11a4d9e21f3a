"""Counts the pieces of files or of columns in memory, to train a vocabulary."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pyarrow as pa

from arrowtok.core.columns import layout, texts
from arrowtok.core.encoder import Encoder
from arrowtok.core.jobs import threads
from arrowtok.core.jobs.cores import usable_memory, worker_count
from arrowtok.core.jobs.pool import SharedObject, get_global_pool
from arrowtok.core.jobs.processes import share_engine
from arrowtok.core.options.groups import ClusterOptions, Options
from arrowtok.engine.engine import Engine
from arrowtok.engine.interfaces import Texts
from arrowtok.engine.training.counts import PieceCounter, PieceCounts, count_pieces
from arrowtok.engine.training.merges import memory_needed
from arrowtok.errors import InputError, RowError
from arrowtok.io.inputs.corpus import Names
from arrowtok.kernels.arrays import frozen
from arrowtok.pipeline.conversions import Converted, TokenizerConversion
from arrowtok.pipeline.prepare import prepare_file_run
from arrowtok.pipeline.rows import TaskRows
from arrowtok.pipeline.run import MAX_TASK_BYTES, Output, Run, run_tasks, warn_of_bad_rows
from arrowtok.pipeline.sources import list_inputs
from arrowtok.shards.metadata import TokenizerChoice
from arrowtok.shards.summary import ProgressCallback, Summary, Totals, no_report, progress_bar
from arrowtok.util.messages import option, plural

MIN_JOB_BYTES, MAX_JOB_BYTES = 128 << 10, 16 << 20
TASKS_PER_WORKER = 6  # fewer than in other runs, since the counts of each have to be added up


def count_file_pieces(
    names: Names, encoder: Encoder, options: Options
) -> tuple[PieceCounts, Totals]:
    """Counts the pieces of each task of the files on a worker, and adds the counts up."""
    files, filter = list_inputs(names, options, passthrough=False)
    conversion = PieceCounting(encoder, options, files.schema, filter=filter)
    run = prepare_file_run(files, conversion, TokenizerChoice(encoder.source.name))
    counter, totals = PieceCounter(), Totals()
    share = files.size // (TASKS_PER_WORKER * worker_count(options["n_jobs"]))
    task_bytes = (
        run.task_bytes
        if options["backend"] == "ray"
        else max(run.task_bytes, min(share, MAX_TASK_BYTES))
    )
    with closing(run_tasks(run, dict(enumerate(files.plan(task_bytes))), _count_task)) as results:
        for counts, task_totals in results:
            counter.add(counts)
            check_memory(counter.counts(), options)
            totals.add(task_totals)
    warn_of_bad_rows(Summary.of(totals, {}))
    return counter.counts(), totals


def count_column_pieces(
    columns: Iterable[layout.Column], encoder: Encoder, options: Options
) -> tuple[PieceCounts, Totals]:
    """Counts the pieces of a stream of text columns."""
    counter, totals = PieceCounter(), Totals()
    with progress_bar(None, 0, options["progress"]) as report:
        for column in columns:
            try:
                totals.text_bytes += _count_column(column, encoder, options, counter, report)
            except RowError as error:
                raise error.moved(totals.rows) from None
            totals.rows += len(column)
    return counter.counts(), totals


@dataclass(frozen=True)
class PieceCounting(TokenizerConversion):
    """Makes no columns, and adds the pieces of each table to a counter."""

    counter: PieceCounter = field(default_factory=PieceCounter, kw_only=True)  # one for each task

    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        # The rows around a bad one are converted again, so they must not be counted yet.
        is_final = self.options["on_error"] == "fail"
        counter = self.counter if is_final else PieceCounter()
        with self._naming_column():
            size = _count_column(table[self.options["column"]], self.encoder, self.options, counter)
        if not is_final:
            self.counter.add(counter.counts())
            check_memory(self.counter.counts(), self.options)
        return Converted(table, Totals(len(table), text_bytes=size))


def _count_task(
    run: Run, number: int, rows: TaskRows, report: ProgressCallback
) -> tuple[PieceCounts, Totals]:
    counter = PieceCounter()
    run = replace(run, conversion=replace(run.conversion, counter=counter))
    totals = Output().write_task(run, number, rows, report)
    return counter.counts(), totals


def _count_column(
    column: layout.Column,
    encoder: Encoder,
    options: ClusterOptions,
    counter: PieceCounter,
    report: ProgressCallback = no_report,
) -> int:
    """Adds a column's pieces to `counter`, and returns its bytes."""
    text, workers = texts.read(column), worker_count(options["n_jobs"])
    jobs = _plan_jobs(text, workers)
    try:
        while wave := list(itertools.islice(jobs, workers)):
            if options["backend"] == "processes" and len(wave) > 1:
                work = functools.partial(_count_in_worker, share_engine(encoder.source))
                others = list(get_global_pool().map(work, wave, workers))
            else:
                calls = [functools.partial(_count_job, encoder.engine, job) for job in wave]
                _, *others = threads.run([functools.partial(calls[0], counter), *calls[1:]])
            for counts in others:
                counter.add(counts)
            check_memory(counter.counts(), options)
            report(Totals(input_bytes=sum(len(job.texts.data) for job in wave)))
    except RowError as error:
        raise RowError(layout.nth_valid_row(error.row, text.valid), error.problem) from None
    return text.size


class _Job(NamedTuple):
    texts: Texts  # with only its own bytes, so that its pickle is small
    first_row: int  # among the rows that are not null


def _plan_jobs(text: texts.TextColumn, workers: int) -> Iterator[_Job]:
    first_row = 0
    for block in text.blocks:
        data, offsets = block.load()
        job_bytes = min(block.size // workers + MIN_JOB_BYTES, MAX_JOB_BYTES)
        for start, stop in layout.split_by_size(offsets, job_bytes):
            job_data = data[offsets[start] : offsets[stop]]
            yield _Job(
                Texts(job_data, offsets[start : stop + 1] - offsets[start]), first_row + start
            )
        first_row += len(offsets) - 1


def _count_job(engine: Engine, job: _Job, counter: PieceCounter | None = None) -> PieceCounts:
    counter = counter or PieceCounter()
    try:
        count_pieces(engine, job.texts._replace(data=frozen(job.texts.data)), counter)
    except RowError as error:
        raise error.moved(job.first_row) from None
    return counter.counts()


def _count_in_worker(engine: SharedObject[Engine], job: _Job) -> PieceCounts:
    return _count_job(engine.get(), job)


@functools.cache
def _default_memory() -> float:
    return usable_memory() / 2


def check_memory(counts: PieceCounts, options: ClusterOptions, ids: int = 0) -> None:
    """Raises as soon as training on the counts so far could not fit in `max_memory`."""
    limit = options["max_memory"] or _default_memory()
    if (needed := memory_needed(counts, ids)) > limit:
        raise InputError(
            f"the {plural(counts.distinct, 'distinct piece')} so far need {needed >> 20:,} MiB to "
            f"train on, and the limit is {int(limit) >> 20:,} MiB; raise {option('max_memory')}, "
            "or choose less text or a smaller vocabulary"
        )
