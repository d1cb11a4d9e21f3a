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
from arrowtok.core.jobs.cores import Backend, worker_count
from arrowtok.core.jobs.planner import Job, Part
from arrowtok.core.jobs.work import Tokens
from arrowtok.engine.pipeline import Pipeline
from arrowtok.engine.window import Texts
from arrowtok.engine.worker import Operation
from arrowtok.errors import RowError
from arrowtok.kernels.arrays import Int32s
from arrowtok.loading import Source

ROUND_BYTES = 128 << 20  # text that is planned at once; it bounds converted text
# Larger jobs run in waves, so that workers reuse their buffers and Ctrl-C is soon noticed.
WAVE_JOB_BYTES = 6 << 20
PARALLEL_COPY_IDS = 1 << 18


class Runner:
    """Holds what runs teach about one tokenizer. That changes the speed, never a result."""

    def __init__(self, source: Source, pipeline: Pipeline) -> None:
        self.source, self.pipeline = source, pipeline
        self._ids_per_byte = pipeline.ids_per_byte
        self._seconds_per_byte = 0.0

    def run(
        self, column: TextColumn, operation: Operation, n_jobs: int | None, backend: Backend
    ) -> Tokens:
        """The counts include null rows, as zeros."""
        out = work.buffer_for(operation, column.size, column.rows, self._ids_per_byte)
        try:
            workers = 1 if column.size < planner.INLINE_BYTES else worker_count(n_jobs)
            if workers == 1 and column.size <= planner.PART_BYTES and len(column.blocks) == 1:
                tokens = work.run_part(
                    self.pipeline, operation, Part(column.blocks[0].load(), 0), out
                )
            else:
                tokens = self._run_rounds(column, operation, workers, backend, out)
        except RowError as error:
            row = layout.row_among_all(error.row, column.valid)
            raise RowError(row, error.problem, error.place) from None
        if operation.kind == "encode" and column.size >= planner.INLINE_BYTES:
            framing = len(tokens.counts) * len(operation.before + operation.after)
            self._ids_per_byte = (out.used - framing) / max(column.size - out.bytes_later, 1)
        ids = out.finish() if operation.kind == "encode" else tokens.ids
        return Tokens(layout.spread(tokens.counts, column.valid), ids, *tokens[2:])

    def _run_rounds(
        self,
        column: TextColumn,
        operation: Operation,
        workers: int,
        backend: Backend,
        out: IdBuffer,
    ) -> Tokens:
        cutter = None if operation.kind == "trace" else self.pipeline
        pieces, rows = [], 0
        for blocks in _rounds(column.blocks):
            size = sum(Part(texts, 0).size for texts in blocks)
            waves = size // (workers * WAVE_JOB_BYTES) + 1
            jobs = planner.plan(blocks, workers * waves, cutter)
            try:
                done = [
                    self._run_jobs(jobs[first : first + workers], operation, backend, out)
                    for first in range(0, len(jobs), workers)
                ]
                pieces.append(_by_row(jobs, work.joined(done)))
            except RowError as error:
                raise error.moved(rows) from None
            rows += len(pieces[-1].counts)
        return work.joined(pieces)

    def _run_jobs(
        self, jobs: list[Job], operation: Operation, backend: Backend, out: IdBuffer
    ) -> Tokens:
        if len(jobs) == 1:
            return work.run_job(self.pipeline, operation, jobs[0], out)
        if backend == "processes" or (backend == "auto" and self._prefers_processes(jobs)):
            return self._on_processes(jobs, operation, out)
        # The first job writes in place. Where the others' ids go is known only when it ends.
        buffers = [out] * len(jobs)

        def run(number: int) -> Tokens:
            if number:
                buffers[number] = work.buffer_for_job(operation, jobs[number], self._ids_per_byte)
            return work.run_job(self.pipeline, operation, jobs[number], buffers[number])

        pieces = threads.run([functools.partial(run, number) for number in range(len(jobs))])
        if operation.kind == "encode":
            out.bytes_later -= sum(buffer.size for buffer in buffers[1:])
            _append(out, [buffer.array[: buffer.used] for buffer in buffers[1:]], len(jobs))
        return work.joined(pieces)

    def _prefers_processes(self, jobs: list[Job]) -> bool:
        """Threads share the text and the ids, so processes can win only if work holds the GIL."""
        if not self.pipeline.holds_gil:
            return False
        from arrowtok.core.jobs import pool, processes

        if not self._seconds_per_byte:
            self._seconds_per_byte = processes.seconds_per_byte(self.pipeline, jobs[0])
        sizes = [sum(part.size for part in job) for job in jobs]
        saving = (sum(sizes) - max(sizes)) * self._seconds_per_byte
        return pool.kept_pool().repays(saving - min(processes.overheads.copy()))

    def _on_processes(self, jobs: list[Job], operation: Operation, out: IdBuffer) -> Tokens:
        from arrowtok.core.jobs import processes

        with processes.run(self.source, operation, jobs, self._ids_per_byte) as pieces:
            if operation.kind == "encode":
                out.bytes_later -= sum(part.size for job in jobs for part in job)
                _append(out, [piece.ids for piece in pieces], len(jobs))
                pieces = [Tokens(piece.counts) for piece in pieces]
            return work.joined(pieces)  # a copy, since there are several


def _rounds(blocks: list[Block]) -> Iterator[list[Texts]]:
    pending: list[Texts] = []
    size = 0
    for block in blocks:
        data, offsets = block.load()
        for start, stop in layout.spans_within(offsets, ROUND_BYTES):
            pending.append(Texts(data, offsets[start : stop + 1]))
            size += offsets.item(stop) - offsets.item(start)
            if size >= ROUND_BYTES // 2:
                yield pending
                pending, size = [], 0
    if pending:
        yield pending


def _by_row(jobs: list[Job], tokens: Tokens) -> Tokens:
    """Adds up the counts of the fragments of each row."""
    parts = [part for job in jobs for part in job]
    if all(part.opens for part in parts):
        return tokens
    opens = np.repeat([part.opens for part in parts], [part.rows for part in parts])
    return tokens._replace(counts=np.add.reduceat(tokens.counts, np.flatnonzero(opens)))


def _append(out: IdBuffer, pieces: list[Int32s], workers: int) -> None:
    """Copies the ids of the jobs to the end of `out`, with every worker taking a share."""
    starts = [*itertools.accumulate(map(len, pieces), initial=0)]
    total = starts[-1]
    out.grow(out.used + total, 0)
    target = out.array[out.used : out.used + total]
    shares = max(min(workers, total // PARALLEL_COPY_IDS), 1)

    def copy(share: int) -> None:
        low, high = total * share // shares, total * (share + 1) // shares
        for index in range(bisect.bisect(starts, low) - 1, bisect.bisect_left(starts, high)):
            begin, end = max(low, starts[index]), min(high, starts[index + 1])
            target[begin:end] = pieces[index][begin - starts[index] : end - starts[index]]

    threads.run([functools.partial(copy, share) for share in range(shares)])
    out.used += total
