"""Spreads a corpus's tasks over threads, processes or a Ray cluster."""

import functools
import threading
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from itertools import accumulate
from typing import NamedTuple, Protocol, cast, get_args

from arrowtok.corpus import process_backend
from arrowtok.corpus.conversion import Report, Totals, ignore
from arrowtok.corpus.inputs import Task
from arrowtok.corpus.job import Job
from arrowtok.corpus.keywords import one_of
from arrowtok.corpus.relay import relayed
from arrowtok.errors import ArrowtokError
from arrowtok.jobs.cores import worker_count
from arrowtok.options import Backend, Options

WARM_UP_BYTES = 256 << 10


class Workers(NamedTuple):
    n_jobs: int | None
    local_backend: Backend
    on_ray: bool

    @classmethod
    def of(cls, n_jobs: int | None, backend: str) -> "Workers":
        one_of("backend", backend, [*get_args(Backend), "ray"])
        checked = Options.of(n_jobs=n_jobs, backend="threads" if backend == "ray" else backend)
        return cls(checked.n_jobs, checked.backend, backend == "ray")


class Assignment(NamedTuple):
    number: int
    task: Task
    rows_before: int  # through all inputs, if the job numbers rows
    n_jobs: int  # for this task alone
    backend: Backend


class Work(Protocol):
    def __call__(self, assignment: Assignment, report: Report = ignore) -> Totals:
        """It may be repeated, and it lets through what `report` raises."""


def first_rows(job: Job, tasks: Sequence[Task]) -> list[int]:
    """The rows before each task. Unless every input says how many it has, they are read."""
    known = [task.first_row for task in tasks if task.first_row is not None]
    if len(known) == len(tasks):
        return known

    def rows(task: Task) -> int:
        with job.cutter([task]) as cutter:
            return sum(span.rows for span in cutter.take())

    return [0, *accumulate(map(rows, tasks[:-1]))]


def run_tasks(
    work: Work,
    job: Job,
    tasks: Mapping[int, Task],
    workers: Workers,
    report: Report,
    rows_before: Sequence[int] = (),
) -> Totals:
    """`tasks` and `rows_before` are indexed by a task's number in the plan."""
    count, backend = 1 if workers.on_ray else worker_count(workers.n_jobs), workers.local_backend
    size = sum(task.size for task in tasks.values())
    # A task that is most of the work, such as one large .gz, is given several threads.
    shares = {n: max(round(count * task.size / max(size, 1)), 1) for n, task in tasks.items()}
    # A task on its own stays in this process, and may hand its batches to the library's pool.
    inner = backend if len(tasks) == 1 else "threads"
    assignments = [
        Assignment(n, tasks[n], rows_before[n] if rows_before else 0, shares[n], inner)
        for n in sorted(tasks, key=shares.__getitem__, reverse=True)
    ]
    if workers.on_ray:
        from arrowtok.corpus import ray_backend

        return _summed(ray_backend.run(work, assignments, workers.n_jobs), report)
    wants_pool = backend == "processes" or (backend == "auto" and size >= job.pool_bytes)
    if min(count, len(tasks)) <= 1 or not wants_pool:
        return _on_threads(work, assignments, count, report)
    # Puts the machine code on disk, so that workers do not all compile it at once.
    with suppress(ArrowtokError):
        job.sample([assignments[0].task], WARM_UP_BYTES)
    with relayed(work, report) as reporting:
        return _summed(process_backend.run(reporting, assignments, count), ignore)


def _summed(results: Iterator[Totals], report: Report) -> Totals:
    totals = Totals()
    with closing(cast(Generator[Totals, None, None], results)):  # which stops the workers
        for done in results:
            totals.add(done)
            report(done)
    return totals


def _on_threads(work: Work, assignments: list[Assignment], count: int, report: Report) -> Totals:
    totals, lock, stopping = Totals(), threading.Lock(), threading.Event()

    def report_or_stop(done: Totals) -> None:
        if stopping.is_set():
            raise CancelledError
        with lock:
            report(done)

    run = functools.partial(work, report=report_or_stop)
    threads = ThreadPoolExecutor(count, "arrowtok-task")
    try:
        if min(count, len(assignments)) <= 1:
            for assignment in assignments:
                totals.add(run(assignment))
        else:
            for future in as_completed([threads.submit(run, each) for each in assignments]):
                totals.add(future.result())
    finally:
        stopping.set()
        threads.shutdown(cancel_futures=True)
    return totals
