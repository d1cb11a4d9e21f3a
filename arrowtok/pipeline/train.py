"""Counts the pieces of files or of columns in memory, to train a vocabulary."""

import functools
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace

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
from arrowtok.pipeline.run import Output, Run, run_tasks, warn_of_bad_rows
from arrowtok.pipeline.sources import list_inputs
from arrowtok.shards.metadata import TokenizerChoice
from arrowtok.shards.summary import ProgressCallback, Summary, Totals, progress_bar
from arrowtok.util.messages import option, plural

JOB_BYTES = 8 << 20


def count_file_pieces(
    names: Names, encoder: Encoder, options: Options
) -> tuple[PieceCounts, Totals]:
    """Counts the pieces of each task of the files on a worker, and adds the counts up."""
    files, filter = list_inputs(names, options, passthrough=False)
    conversion = PieceCounting(encoder, options, files.schema, filter=filter)
    run = prepare_file_run(files, conversion, TokenizerChoice(encoder.source.name))
    counter, totals = PieceCounter(), Totals()
    with closing(run_tasks(run, dict(enumerate(run.plan_tasks())), _count_task)) as results:
        for counts, task_totals in results:
            _add_within_limit(counter, counts, options)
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
                for counts, size in _count_column(column, encoder, options):
                    _add_within_limit(counter, counts, options)
                    totals.text_bytes += size
                    report(Totals(input_bytes=size))
            except RowError as error:
                raise error.moved(totals.rows) from None
            totals.rows += len(column)
    return counter.counts(), totals


@dataclass(frozen=True)
class PieceCounting(TokenizerConversion):
    """Makes no columns, and adds the pieces of each table to a counter."""

    counter: PieceCounter | None = field(default=None, kw_only=True)  # each task has its own

    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        with self._naming_column():
            # Nothing is added until all has succeeded, since rows around a bad one come again.
            results = list(_count_column(table[self.options["column"]], self.encoder, self.options))
        if self.counter:
            for counts, _ in results:
                _add_within_limit(self.counter, counts, self.options)
        return Converted(table, Totals(len(table), text_bytes=sum(size for _, size in results)))


def _count_task(
    run: Run, number: int, rows: TaskRows, report: ProgressCallback
) -> tuple[PieceCounts, Totals]:
    counter = PieceCounter()
    run = replace(run, conversion=replace(run.conversion, counter=counter))
    totals = Output().write_task(run, number, rows, report)
    return counter.counts(), totals


def _count_column(
    column: layout.Column, encoder: Encoder, options: ClusterOptions
) -> Iterator[tuple[PieceCounts, int]]:
    """Yields the counts and the bytes of each job of a column."""
    text, workers, first_row = texts.read(column), worker_count(options["n_jobs"]), 0
    try:
        for block in text.blocks:
            data, offsets = block.load()
            job_bytes = min(max(block.size // workers + (1 << 16), 1 << 18), JOB_BYTES)
            jobs = [
                (
                    Texts(data[offsets[a] : offsets[b]], offsets[a : b + 1] - offsets[a]),
                    first_row + a,
                )
                for a, b in layout.split_by_size(offsets, job_bytes)
            ]
            for start in range(0, len(jobs), workers):
                wave = jobs[start : start + workers]
                if options["backend"] == "processes" and len(wave) > 1:
                    work = functools.partial(_count_in_worker, share_engine(encoder.source))
                    yield from get_global_pool().map(work, wave, workers)
                else:
                    yield from threads.run(
                        [functools.partial(_count_job, encoder.engine, job) for job in wave]
                    )
            first_row += len(offsets) - 1
    except RowError as error:
        raise RowError(layout.nth_valid_row(error.row, text.valid), error.problem) from None


def _count_job(engine: Engine, job: tuple[Texts, int]) -> tuple[PieceCounts, int]:
    (data, offsets), first_row = job
    try:
        return count_pieces(engine, Texts(frozen(data), offsets)), len(data)
    except RowError as error:
        raise error.moved(first_row) from None


def _count_in_worker(
    engine: SharedObject[Engine], job: tuple[Texts, int]
) -> tuple[PieceCounts, int]:
    return _count_job(engine.get(), job)


def _add_within_limit(counter: PieceCounter, counts: PieceCounts, options: ClusterOptions) -> None:
    """Adds counts, and raises as soon as training on them could not fit in `max_memory`."""
    counter.add(counts)
    limit, total = options["max_memory"] or usable_memory() / 2, counter.counts()
    if (needed := memory_needed(total)) > limit:
        raise InputError(
            f"the {plural(total.distinct, 'distinct piece')} so far need {needed >> 20:,} MiB to "
            f"train on, and the limit is {int(limit) >> 20:,} MiB; raise {option('max_memory')}, "
            "or train on less text"
        )
