"""Puts the results of jobs in order, while other jobs are still running."""

import threading

from arrowtok.core.columns.id_buffer import IdBuffer
from arrowtok.core.jobs import work
from arrowtok.core.jobs.planner import Job, job_size
from arrowtok.core.jobs.work import Tokens
from arrowtok.engine.engine import Engine
from arrowtok.engine.worker import Operation
from arrowtok.kernels.arrays import Int32s


class Collector:
    """Takes the results of jobs in any order, from any thread, and appends their ids to `out`.

    The place of a job's ids is known once all earlier jobs have ended. Whoever ends the last of
    those copies them, so no thread waits for another.
    """

    def __init__(
        self,
        engine: Engine,
        operation: Operation,
        jobs: list[Job],
        out: IdBuffer,
        ids_per_byte: float,
    ) -> None:
        self.engine, self.operation, self.jobs = engine, operation, jobs
        self.ids_per_byte, self._out = ids_per_byte, out
        self._results: dict[int, Tokens] = {}
        self._waiting: dict[int, Int32s] = {}  # the ids that have no place yet
        self._next = 0  # the first job that has no place yet
        self._copiers = 0
        self._lock = threading.Lock()

    def run(self, number: int) -> None:
        """Runs a job on this thread. The first job writes in place."""
        engine, operation, job = self.engine, self.operation, self.jobs[number]
        if number:
            out = work.make_job_buffer(operation, job, self.ids_per_byte)
            self.add(number, work.run_apart(engine, operation, job, out))
        else:
            tokens = work.run_job(engine, operation, job, self._out)
            self._out.bytes_later += job_size(job)  # `add` counts them
            self.add(0, tokens)

    def add(self, number: int, tokens: Tokens, is_borrowed: bool = False) -> None:
        """Takes a job's result. If it is borrowed, nothing refers to its arrays afterwards."""
        if self.operation.kind != "encode":
            self._results[number] = Tokens(*(a.copy() for a in tokens)) if is_borrowed else tokens
            return
        self._results[number] = Tokens(tokens.counts.copy() if is_borrowed else tokens.counts)
        self._waiting[number] = tokens.ids
        self._copy_ready_ids()
        if is_borrowed and number in self._waiting:
            self._waiting[number] = tokens.ids.copy()

    def finish(self) -> Tokens:
        """Returns the results of all the jobs, which must have ended."""
        self._copy_ready_ids()
        return work.concat([self._results[number] for number in range(len(self.jobs))])

    def _copy_ready_ids(self) -> None:
        out, copies = self._out, []
        with self._lock:
            while (ids := self._waiting.get(self._next)) is not None:
                end = out.used + len(ids)
                if end > len(out.array) and self._copiers:  # growing would lose what they write
                    break
                out.bytes_later -= job_size(self.jobs[self._next])
                out.grow(end, 0)
                copies.append((out.used, self._waiting.pop(self._next)))
                out.used, self._next = end, self._next + 1
            if not copies:
                return
            self._copiers += 1
        for start, ids in copies:
            out.array[start : start + len(ids)] = ids
        with self._lock:
            self._copiers -= 1
