"""Runs an operation over a whole column, and gathers one result in the order of the rows."""

import functools
from collections.abc import Iterator

import numpy as np

from arrowtok.core.columns import layout
from arrowtok.core.columns.id_buffer import IdBuffer
from arrowtok.core.columns.texts import Block, TextColumn
from arrowtok.core.jobs import planner, threads, work
from arrowtok.core.jobs.collector import Collector
from arrowtok.core.jobs.cores import worker_count
from arrowtok.core.jobs.planner import Job, TextRange, job_size
from arrowtok.core.jobs.work import Tokens
from arrowtok.core.options.groups import Backend, WorkerOptions
from arrowtok.engine.engine import Engine
from arrowtok.engine.interfaces import Texts
from arrowtok.engine.worker import Operation
from arrowtok.errors import RowError
from arrowtok.kernels.arrays import Int32s, Int64s
from arrowtok.loading import Source

ROUND_BYTES = 128 << 20  # text that is planned at once; it bounds converted text
# A wrong rate of ids costs a copy of them all, so one is trusted only for this many times the
# text that it was measured on.
TRUSTED_GROWTH, MIN_TRUSTED_BYTES = 8, 1 << 20


class Runner:
    """Runs one tokenizer over columns. The rates that it measures affect speed, never a result."""

    def __init__(self, source: Source, engine: Engine) -> None:
        self.source, self.engine = source, engine
        self._ids_per_byte = engine.ids_per_byte
        self._trusted_bytes = MIN_TRUSTED_BYTES
        self._seconds_per_byte = 0.0

    def run(
        self, column: TextColumn, operation: Operation, n_jobs: int | None, backend: Backend
    ) -> Tokens:
        """Runs the operation on every row. A null row gets a count of 0.

        Only files are spread over Ray, so here the backend "ray" means threads, as in a Ray task.
        """
        out = work.make_buffer(
            operation, column.size, column.rows, self._ids_per_byte, self._trusted_bytes
        )
        try:
            workers = 1 if column.size < planner.INLINE_BYTES else worker_count(n_jobs)
            if workers == 1 and column.size <= planner.ONE_JOB_BYTES and len(column.blocks) == 1:
                all_rows = TextRange(column.blocks[0].load(), 0)
                tokens = work.run_range(self.engine, operation, all_rows, out)
            else:
                tokens = self._run_rounds(column, operation, workers, backend, out)
        except RowError as error:
            row = layout.nth_valid_row(error.row, column.valid)
            raise RowError(row, error.problem, error.place) from None
        is_encoding = operation.kind == "encode"
        ids = self._finish_ids(out, operation, len(tokens.counts)) if is_encoding else tokens.ids
        return Tokens(layout.fill_null_rows(tokens.counts, column.valid), ids, *tokens[2:])

    def encode_plain(
        self, texts: Texts, operation: Operation, options: WorkerOptions
    ) -> tuple[Int64s, Int32s]:
        """Returns the lengths and ids of rows without nulls. It spares one job the most Python."""
        offsets = texts.offsets
        size, rows = offsets.item(-1) - offsets.item(0), len(offsets) - 1
        if size >= planner.INLINE_BYTES and (
            size > planner.ONE_JOB_BYTES or worker_count(options["n_jobs"]) > 1
        ):
            column = TextColumn([Block.of(texts)], rows, None, size)
            return self.run(column, operation, options["n_jobs"], options["backend"])[:2]
        out = work.make_buffer(operation, size, rows, self._ids_per_byte, self._trusted_bytes)
        out.bytes_later = 0
        return self.engine.run(operation, texts, out), self._finish_ids(out, operation, rows)

    def _finish_ids(self, out: IdBuffer, operation: Operation, rows: int) -> Int32s:
        """Returns the ids, and keeps their rate to size the next buffer."""
        if out.size >= planner.INLINE_BYTES:
            special_ids = rows * len(operation.before + operation.after)
            self._ids_per_byte = (out.used - special_ids) / max(out.size - out.bytes_later, 1)
            self._trusted_bytes = max(TRUSTED_GROWTH * out.size, MIN_TRUSTED_BYTES)
        return out.finish()

    def _run_rounds(
        self,
        column: TextColumn,
        operation: Operation,
        workers: int,
        backend: Backend,
        out: IdBuffer,
    ) -> Tokens:
        cutter = None if operation.kind == "offsets" else self.engine
        results, rows = [], 0
        for blocks in _load_rounds(column.blocks):
            size = sum(TextRange(texts, 0).size for texts in blocks)
            useful = planner.useful_workers(size, workers)
            jobs = planner.plan(blocks, useful, cutter)
            try:
                done = self._run_jobs(jobs, operation, min(useful, len(jobs)), backend, out)
                results.append(_merge_fragments(jobs, done))
            except RowError as error:
                raise error.moved(rows) from None
            rows += len(results[-1].counts)
        return work.concat(results)

    def _run_jobs(
        self, jobs: list[Job], operation: Operation, workers: int, backend: Backend, out: IdBuffer
    ) -> Tokens:
        if workers <= 1:
            return work.run_job(self.engine, operation, [r for job in jobs for r in job], out)
        collector = Collector(self.engine, operation, jobs, out, self._ids_per_byte)
        if backend == "processes" or (backend == "auto" and self._prefers_processes(jobs, workers)):
            from arrowtok.core.jobs import processes

            processes.run(self.source, collector, workers)
        else:
            threads.run([functools.partial(collector.run, n) for n in range(len(jobs))], workers)
        return collector.finish()

    def _prefers_processes(self, jobs: list[Job], workers: int) -> bool:
        """Whether processes would be faster than threads, which needs work that holds the GIL."""
        if not self.engine.holds_gil:
            return False
        from arrowtok.core.jobs import pool, processes

        if not self._seconds_per_byte:
            self._seconds_per_byte = processes.seconds_per_byte(self.engine, jobs[0])
        sizes = [*map(job_size, jobs)]
        saving = (sum(sizes) - max(*sizes, sum(sizes) / workers)) * self._seconds_per_byte
        return pool.get_global_pool().is_worthwhile(saving - min(processes.overheads.copy()))


def _load_rounds(blocks: list[Block]) -> Iterator[list[Texts]]:
    """Loads the blocks, and regroups them into rounds of about ROUND_BYTES at most."""
    pending: list[Texts] = []
    size = 0
    for block in blocks:
        data, offsets = block.load()
        for start, stop in layout.split_by_size(offsets, ROUND_BYTES):
            pending.append(Texts(data, offsets[start : stop + 1]))
            size += offsets.item(stop) - offsets.item(start)
            if size >= ROUND_BYTES // 2:
                yield pending
                pending, size = [], 0
    if pending:
        yield pending


def _merge_fragments(jobs: list[Job], tokens: Tokens) -> Tokens:
    """Adds up the counts of the fragments of each row."""
    ranges = [r for job in jobs for r in job]
    if all(r.opens for r in ranges):
        return tokens
    opens = np.repeat([r.opens for r in ranges], [r.rows for r in ranges])
    return tokens._replace(counts=np.add.reduceat(tokens.counts, np.flatnonzero(opens)))
