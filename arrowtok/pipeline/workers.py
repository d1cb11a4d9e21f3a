"""Spreads a run's tasks over threads, the pool of processes or a Ray cluster."""

import functools
import struct
import threading
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import CancelledError, as_completed
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from arrowtok.core.jobs.cores import usable_memory, worker_count
from arrowtok.core.jobs.pool import Pool, Shared
from arrowtok.core.jobs.shared_files import SharedFile
from arrowtok.core.jobs.threads import taking_turns
from arrowtok.core.options.values import has_labels
from arrowtok.engine.piece_cache import cache_budget
from arrowtok.io.tasks import Task
from arrowtok.pipeline.run import Run
from arrowtok.shards.summary import Report, Totals, ignore
from arrowtok.util.logging import warn_once
from arrowtok.util.messages import plural

# A pool needs two seconds to start. Work that holds the GIL soon earns that back. Other work holds
# it about a tenth of the time, so threads are faster until so many run that they queue for it.
POOL_BYTES_FOR_PYTHON = 4 << 20
POOL_BYTES, POOL_WORKERS = 4 << 30, 12
# What a busy thread holds, and a process besides its threads and its cache of pieces.
THREAD_BYTES, PROCESS_BYTES = 64 << 20, 200 << 20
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
    size, totals = sum(task.size for task in tasks.values()), Totals()
    backend, count = _workers(run, size)
    # A task that is most of the work, such as one large .gz, is given several threads.
    shares = {n: max(round(count * task.size / max(size, 1)), 1) for n, task in tasks.items()}
    # A task on its own stays in this process, and may hand its batches to the pool.
    inner = run.options["backend"] if len(tasks) == 1 and backend != "ray" else "threads"
    largest_first = sorted(tasks, key=shares.__getitem__, reverse=True)
    assignments = [Assignment(n, tasks[n], shares[n], inner) for n in largest_first]
    if backend == "ray":
        results = _on_ray(work, run, assignments, report)
    elif min(count, len(tasks)) <= 1:
        results = (work(run, report, assignment) for assignment in assignments)
    elif backend == "processes":
        results = _on_processes(work, run, assignments, report, min(count, len(tasks)))
    else:
        results = _on_threads(work, run, assignments, report, count)
    with closing(results):  # which stops the workers
        for done in results:
            totals.add(done)
    return totals


def _workers(run: Run, size: int) -> tuple[str, int]:
    """Their backend, and how many of those that are wanted fit in memory."""
    options, wanted = run.options, worker_count(run.options["n_jobs"])
    if options["backend"] == "ray":
        return "ray", 1
    process = PROCESS_BYTES + cache_budget()
    room = (options["max_memory"] or usable_memory() / 2) - process
    fitting = {"threads": room / THREAD_BYTES, "processes": room / (THREAD_BYTES + process)}
    if (run.conversion.encoder and run.conversion.encoder.pipeline.holds_gil) or has_labels(
        options
    ):
        pool_pays = size >= POOL_BYTES_FOR_PYTHON and fitting["processes"] >= 2
    else:
        pool_pays = size >= POOL_BYTES and min(wanted, fitting["processes"]) >= POOL_WORKERS
    backend = options["backend"].replace("auto", "processes" if pool_pays else "threads")
    if (count := int(max(min(wanted, fitting[backend]), 1))) < wanted:
        warn_once(f"using {plural(count, 'worker')} of {wanted}, to fit in memory")
    return backend, count


def _on_threads(
    work: Work, run: Run, assignments: list[Assignment], report: Report, count: int
) -> Results:
    lock, stopping = threading.Lock(), threading.Event()

    def report_or_stop(done: Totals) -> None:
        if stopping.is_set():
            raise CancelledError
        with lock:
            report(done)

    # Spare threads keep the cores busy while shards are synced. But in a file that cannot be
    # entered midway, each thread reads past the rows of all others.
    parts = (part for each in assignments for part in each.task.parts)
    with taking_turns(count * (1 + all(p.origin == p.start for p in parts)), count) as threads:
        try:
            futures = [threads.submit(work, run, report_or_stop, each) for each in assignments]
            yield from (future.result() for future in as_completed(futures))
        finally:
            stopping.set()


def _on_processes(
    work: Work, run: Run, assignments: list[Assignment], report: Report, count: int
) -> Results:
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
    from arrowtok.pipeline import ray_backend

    results = ray_backend.run(
        functools.partial(work, run, ignore), assignments, run.options["n_jobs"]
    )
    with closing(results):
        for done in results:
            report(done)
            yield done


def _serve(shared: Shared[Any], assignment: Assignment) -> Totals:
    return shared.get()(assignment)


def _log(path: Path, done: Totals) -> None:
    with suppress(OSError), path.open("ab") as log:
        log.write(_ENTRY.pack(*(getattr(done, name) for name in _PROGRESS)))
