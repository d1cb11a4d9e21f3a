"""Spreads a run's tasks over threads, the pool of processes or a Ray cluster."""

import functools
import struct
import threading
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from arrowtok.corpus.run import Run
from arrowtok.corpus.summary import Report, Totals, ignore
from arrowtok.corpus.tasks import Task
from arrowtok.errors import ArrowtokError
from arrowtok.jobs.cores import worker_count
from arrowtok.jobs.pool import Pool, Shared
from arrowtok.jobs.shared_files import SharedFile

# The input from which a run earns back the two seconds that a pool needs to start. The more of
# its work holds the GIL, the sooner it does.
POOL_BYTES_FOR_PARQUET = 1 << 30
POOL_BYTES_FOR_PARSING = 256 << 20
POOL_BYTES_FOR_PYTHON = 4 << 20
WARM_UP_BYTES = 256 << 10
# Processes append their progress to a shared file as they make it: one large .gz can take an hour.
_PROGRESS = "rows", "tokens", "rows_rejected", "input_bytes"
_ENTRY = struct.Struct(f"<{len(_PROGRESS)}q")


class Assignment(NamedTuple):
    number: int  # in the plan
    task: Task
    n_jobs: int  # for this task alone
    backend: str


# It may be repeated, and it lets through what its Report raises.
Work = Callable[[Run, Report, Assignment], Totals]
Results = Generator[Totals, None, None]


def spread(work: Work, run: Run, tasks: Mapping[int, Task], report: Report) -> Totals:
    backend, totals = run.options.backend, Totals()
    count = 1 if backend == "ray" else worker_count(run.options.n_jobs)
    size = sum(task.size for task in tasks.values())
    # A task that is most of the work, such as one large .gz, is given several threads.
    shares = {n: max(round(count * task.size / max(size, 1)), 1) for n, task in tasks.items()}
    # A task on its own stays in this process, and may hand its batches to the pool.
    inner = backend if len(tasks) == 1 and backend != "ray" else "threads"
    largest_first = sorted(tasks, key=shares.__getitem__, reverse=True)
    assignments = [Assignment(n, tasks[n], shares[n], inner) for n in largest_first]
    if backend == "ray":
        results = _on_ray(work, run, assignments, report)
    elif min(count, len(tasks)) <= 1:
        results = (work(run, report, assignment) for assignment in assignments)
    elif backend == "processes" or (backend == "auto" and size >= _pool_bytes(run)):
        results = _on_processes(work, run, assignments, report, min(count, len(tasks)))
    else:
        results = _on_threads(work, run, assignments, report, count)
    with closing(results):  # which stops the workers
        for done in results:
            totals.add(done)
    return totals


def _pool_bytes(run: Run) -> int:
    if run.conversion.encoder.pipeline.holds_gil or run.options.has_labels:
        return POOL_BYTES_FOR_PYTHON
    # Only Parquet states its rows.
    return POOL_BYTES_FOR_PARSING if run.inputs.rows is None else POOL_BYTES_FOR_PARQUET


def _on_threads(
    work: Work, run: Run, assignments: list[Assignment], report: Report, count: int
) -> Results:
    lock, stopping = threading.Lock(), threading.Event()

    def report_or_stop(done: Totals) -> None:
        if stopping.is_set():
            raise CancelledError
        with lock:
            report(done)

    threads = ThreadPoolExecutor(count, "arrowtok-task")
    try:
        futures = [threads.submit(work, run, report_or_stop, each) for each in assignments]
        yield from (future.result() for future in as_completed(futures))
    finally:
        stopping.set()
        threads.shutdown(cancel_futures=True)


def _on_processes(
    work: Work, run: Run, assignments: list[Assignment], report: Report, count: int
) -> Results:
    # Puts the machine code on disk, so that workers do not all compile it at once.
    with suppress(ArrowtokError):
        for rows in run.sample(assignments[0].task, WARM_UP_BYTES):
            run.with_options(n_jobs=1).convert(rows)
    # The run has workers of its own, so that they start where it does, and end with it.
    pool, log = Pool(), SharedFile()
    shared = Shared(functools.partial, work, run, functools.partial(_log, log.path))
    with log.path.open("rb") as entries:

        def follow() -> None:
            unread = log.path.stat().st_size - entries.tell()
            for values in _ENTRY.iter_unpack(entries.read(unread - unread % _ENTRY.size)):
                report(Totals(**dict(zip(_PROGRESS, values, strict=True))))

        try:
            done = pool.completed(functools.partial(_serve, shared), assignments, count, follow)
            yield from (future.result() for _, future in done)
        finally:
            pool.stop()


def _on_ray(work: Work, run: Run, assignments: list[Assignment], report: Report) -> Results:
    from arrowtok.corpus import ray_backend

    results = ray_backend.run(functools.partial(work, run, ignore), assignments, run.options.n_jobs)
    with closing(results):
        for done in results:
            report(done)
            yield done


def _serve(shared: Shared[Any], assignment: Assignment) -> Totals:
    return shared.get()(assignment)


def _log(path: Path, done: Totals) -> None:
    with suppress(OSError), path.open("ab") as log:
        log.write(_ENTRY.pack(*(getattr(done, name) for name in _PROGRESS)))
