"""Runs an operation over a whole column, and gathers one result in the order of the rows."""

import bisect
import functools
import itertools
from collections.abc import Iterator

import numpy as np

from arrowtok.core.columns import layout
from arrowtok.core.columns.id_buffer import IdBuffer
from arrowtok.core.columns.texts import Block, TextColumn
from arrowtok.core.jobs import planner, threads, work
from arrowtok.core.jobs.cores import worker_count
from arrowtok.core.jobs.planner import Job, TextRange, job_size
from arrowtok.core.jobs.work import Tokens
from arrowtok.core.options.groups import Backend
from arrowtok.engine.engine import Engine
from arrowtok.engine.interfaces import Texts
from arrowtok.engine.worker import Operation
from arrowtok.errors import RowError
from arrowtok.kernels.arrays import Int32s
from arrowtok.loading import Source

ROUND_BYTES = 128 << 20  # text that is planned at once; it bounds converted text
# Larger jobs run in waves, so that workers reuse their buffers and Ctrl-C is noticed soon.
WAVE_JOB_BYTES = 6 << 20
PARALLEL_COPY_IDS = 1 << 18


class Runner:
    """Runs one tokenizer over columns. The rates that it measures affect speed, never a result."""

    def __init__(self, source: Source, engine: Engine) -> None:
        self.source, self.engine = source, engine
        self._ids_per_byte = engine.ids_per_byte
        self._seconds_per_byte = 0.0

    def run(
        self, column: TextColumn, operation: Operation, n_jobs: int | None, backend: Backend
    ) -> Tokens:
        """Runs the operation on every row. A null row gets a count of 0.

        Only files are spread over Ray, so here the backend "ray" means threads, as in a Ray task.
        """
        out = work.make_buffer(operation, column.size, column.rows, self._ids_per_byte)
        try:
            workers = 1 if column.size < planner.INLINE_BYTES else worker_count(n_jobs)
            if workers == 1 and column.size <= planner.LONG_ROW_BYTES and len(column.blocks) == 1:
                all_rows = TextRange(column.blocks[0].load(), 0)
                tokens = work.run_range(self.engine, operation, all_rows, out)
            else:
                tokens = self._run_rounds(column, operation, workers, backend, out)
        except RowError as error:
            row = layout.nth_valid_row(error.row, column.valid)
            raise RowError(row, error.problem, error.place) from None
        if operation.kind == "encode" and column.size >= planner.INLINE_BYTES:
            special_ids = len(tokens.counts) * len(operation.before + operation.after)
            self._ids_per_byte = (out.used - special_ids) / max(column.size - out.bytes_later, 1)
        ids = out.finish() if operation.kind == "encode" else tokens.ids
        return Tokens(layout.fill_null_rows(tokens.counts, column.valid), ids, *tokens[2:])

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
            waves = size // (workers * WAVE_JOB_BYTES) + 1
            jobs = planner.plan(blocks, workers * waves, cutter)
            try:
                done = [
                    self._run_jobs(jobs[first : first + workers], operation, backend, out)
                    for first in range(0, len(jobs), workers)
                ]
                results.append(_merge_fragments(jobs, work.concat(done)))
            except RowError as error:
                raise error.moved(rows) from None
            rows += len(results[-1].counts)
        return work.concat(results)

    def _run_jobs(
        self, jobs: list[Job], operation: Operation, backend: Backend, out: IdBuffer
    ) -> Tokens:
        if len(jobs) == 1:
            return work.run_job(self.engine, operation, jobs[0], out)
        if backend == "processes" or (backend == "auto" and self._prefers_processes(jobs)):
            return self._run_on_processes(jobs, operation, out)
        # The first job writes in place. Where the others' ids go is known only when it ends.
        buffers = [out] * len(jobs)

        def run(number: int) -> Tokens:
            if number:
                buffers[number] = work.make_job_buffer(operation, jobs[number], self._ids_per_byte)
            return work.run_job(self.engine, operation, jobs[number], buffers[number])

        results = threads.run([functools.partial(run, number) for number in range(len(jobs))])
        if operation.kind == "encode":
            out.bytes_later -= sum(buffer.size for buffer in buffers[1:])
            _append_ids(out, [buffer.array[: buffer.used] for buffer in buffers[1:]], len(jobs))
        return work.concat(results)

    def _prefers_processes(self, jobs: list[Job]) -> bool:
        """Whether processes would be faster than threads, which needs work that holds the GIL."""
        if not self.engine.holds_gil:
            return False
        from arrowtok.core.jobs import pool, processes

        if not self._seconds_per_byte:
            self._seconds_per_byte = processes.seconds_per_byte(self.engine, jobs[0])
        sizes = [*map(job_size, jobs)]
        saving = (sum(sizes) - max(sizes)) * self._seconds_per_byte
        return pool.get_global_pool().is_worthwhile(saving - min(processes.overheads.copy()))

    def _run_on_processes(self, jobs: list[Job], operation: Operation, out: IdBuffer) -> Tokens:
        from arrowtok.core.jobs import processes

        with processes.run(self.source, operation, jobs, self._ids_per_byte) as results:
            if operation.kind == "encode":
                out.bytes_later -= sum(map(job_size, jobs))
                _append_ids(out, [result.ids for result in results], len(jobs))
                results = [Tokens(result.counts) for result in results]
            return work.concat(results)  # a copy, since there are several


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


def _append_ids(out: IdBuffer, arrays: list[Int32s], workers: int) -> None:
    """Copies the ids of the jobs to the end of `out`, with every worker taking a share."""
    starts = [*itertools.accumulate(map(len, arrays), initial=0)]
    total = starts[-1]
    out.grow(out.used + total, 0)
    target = out.array[out.used : out.used + total]
    shares = max(min(workers, total // PARALLEL_COPY_IDS), 1)

    def copy(share: int) -> None:
        low, high = total * share // shares, total * (share + 1) // shares
        for index in range(bisect.bisect(starts, low) - 1, bisect.bisect_left(starts, high)):
            begin, end = max(low, starts[index]), min(high, starts[index + 1])
            target[begin:end] = arrays[index][begin - starts[index] : end - starts[index]]

    threads.run([functools.partial(copy, share) for share in range(shares)])
    out.used += total
