"""Runs tasks on threads, on a pool of processes, or on a Ray cluster."""

import functools
import struct
import threading
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import CancelledError, as_completed
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from arrowtok.core.jobs.cores import usable_memory, worker_count
from arrowtok.core.jobs.pool import Pool, SharedObject
from arrowtok.core.jobs.shared_files import SharedFile
from arrowtok.core.jobs.threads import core_limited_executor
from arrowtok.core.options.groups import ClusterOptions
from arrowtok.engine.piece_cache import cache_budget
from arrowtok.io.tasks import Task
from arrowtok.shards.summary import ProgressCallback, Totals
from arrowtok.util.logging import warn_once
from arrowtok.util.messages import plural

# A pool needs two seconds to start. Work that holds the GIL soon earns that back. Other work holds
# it about a tenth of the time, so threads are faster until so many run that they queue for it.
POOL_BYTES_FOR_PYTHON = 4 << 20
POOL_BYTES, POOL_WORKERS = 4 << 30, 12
# The memory of a busy thread, and that of a process besides its threads and its cache of pieces.
THREAD_BYTES, PROCESS_BYTES = 64 << 20, 200 << 20
# Processes append their progress to a shared file as they make it: one large .gz can take an hour.
_PROGRESS_FIELDS = "rows", "tokens", "rows_rejected", "input_bytes"
_PROGRESS_ENTRY = struct.Struct(f"<{len(_PROGRESS_FIELDS)}q")


class Assignment(NamedTuple):
    """A task, with the workers that it may use for its own batches."""

    number: int  # in the plan
    task: Task
    n_jobs: int
    backend: str


Result = TypeVar("Result")
# It must be picklable and safe to repeat, and must not catch what its Report raises.
Work = Callable[[ProgressCallback, Assignment], Result]
Results = Generator[Result, None, None]


def run_on_workers(
    work: Work[Result],
    tasks: Mapping[int, Task],
    options: ClusterOptions,
    holds_gil: bool,
    report: ProgressCallback,
) -> Results[Result]:
    """Yields the result of `work` for each task, in any order. Closing it stops the workers."""
    size = sum(task.size for task in tasks.values())
    backend, count = _choose_workers(options, size, holds_gil)
    # A task that is most of the work, such as one large .gz, is given several threads.
    shares = {n: max(round(count * task.size / max(size, 1)), 1) for n, task in tasks.items()}
    # A task on its own stays in this process, and may hand its batches to the pool.
    inner = options["backend"] if len(tasks) == 1 and backend != "ray" else "threads"
    largest_first = sorted(tasks, key=shares.__getitem__, reverse=True)
    assignments = [Assignment(n, tasks[n], shares[n], inner) for n in largest_first]
    if backend == "ray":
        return _on_ray(work, assignments, report, options["n_jobs"])
    if len(tasks) <= 1 or (count == 1 and options["n_jobs"] == 1):
        return (work(report, assignment) for assignment in assignments)
    if backend == "processes" and count > 1:
        return _on_processes(work, assignments, report, min(count, len(tasks)))
    return _on_threads(work, assignments, report, count)


def _choose_workers(options: ClusterOptions, size: int, holds_gil: bool) -> tuple[str, int]:
    """Resolves the backend, and how many of the wanted workers fit in memory."""
    if options["backend"] == "ray":
        return "ray", 1
    wanted, process = worker_count(options["n_jobs"]), PROCESS_BYTES + cache_budget()
    room = (options["max_memory"] or usable_memory() / 2) - process
    fitting = {"threads": room / THREAD_BYTES, "processes": room / (THREAD_BYTES + process)}
    if holds_gil:
        pool_pays = size >= POOL_BYTES_FOR_PYTHON and fitting["processes"] >= 2
    else:
        pool_pays = size >= POOL_BYTES and min(wanted, fitting["processes"]) >= POOL_WORKERS
    backend = options["backend"].replace("auto", "processes" if pool_pays else "threads")
    if (count := int(max(min(wanted, fitting[backend]), 1))) < wanted:
        warn_once(f"using {plural(count, 'worker')} of {wanted}, to fit in memory")
    return backend, count


def _on_threads(
    work: Work[Result], assignments: list[Assignment], report: ProgressCallback, count: int
) -> Results[Result]:
    lock, stopping = threading.Lock(), threading.Event()

    def report_or_stop(done: Totals) -> None:
        if stopping.is_set():
            raise CancelledError
        with lock:
            report(done)

    # Spare threads keep the cores busy while shards are synced. But in a file that is not
    # seekable, each thread reads past the rows of all others.
    is_seekable = all(r.origin == r.start for a in assignments for r in a.task.parts)
    with core_limited_executor(2 * count if is_seekable else count, count) as threads:
        try:
            # No list of the futures is kept, or their results would all stay in memory.
            for future in as_completed(
                threads.submit(work, report_or_stop, a) for a in assignments
            ):
                yield future.result()
        finally:
            stopping.set()


def _on_processes(
    work: Work[Result], assignments: list[Assignment], report: ProgressCallback, count: int
) -> Results[Result]:
    # The run has a pool to itself, so that its workers start where it does, and end with it.
    pool, log = Pool(), SharedFile()
    shared = SharedObject(functools.partial, work, functools.partial(_log_progress, log.path))
    with log.path.open("rb") as entries:

        def read_progress() -> None:
            unread = log.path.stat().st_size - entries.tell()
            content = entries.read(unread - unread % _PROGRESS_ENTRY.size)
            for values in _PROGRESS_ENTRY.iter_unpack(content):
                report(Totals(**dict(zip(_PROGRESS_FIELDS, values, strict=True))))

        try:
            call = functools.partial(_call_shared, shared)
            for _, future in pool.completed(call, assignments, count, read_progress):
                yield future.result()
        finally:
            pool.stop()


def _on_ray(
    work: Work[Result], assignments: list[Assignment], report: ProgressCallback, n_jobs: int | None
) -> Results[Result]:
    from arrowtok.pipeline import ray_backend

    call = functools.partial(_call_with_progress, work)
    with closing(ray_backend.run(call, assignments, n_jobs)) as results:
        for result, progress in results:
            report(progress)
            yield result


def _call_shared(shared: SharedObject[Any], assignment: Assignment) -> Any:
    return shared.get()(assignment)


def _call_with_progress(work: Work[Result], assignment: Assignment) -> tuple[Result, Totals]:
    progress = Totals()
    return work(progress.add, assignment), progress


def _log_progress(path: Path, done: Totals) -> None:
    with suppress(OSError), path.open("ab") as log:
        log.write(_PROGRESS_ENTRY.pack(*(getattr(done, name) for name in _PROGRESS_FIELDS)))
