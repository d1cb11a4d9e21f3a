"""Runs the jobs of one column on the pool. Text and ids pass through memory maps."""

import collections
import contextlib
import functools
import os
import time
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from arrowtok.core.jobs import shared_files, work
from arrowtok.core.jobs.collector import Collector
from arrowtok.core.jobs.planner import Job, TextRange
from arrowtok.core.jobs.pool import CACHED_OBJECTS, SharedObject, get_global_pool
from arrowtok.core.jobs.shared_files import MAX_REUSED_BYTES, ArrayLocation, SharedFile
from arrowtok.core.jobs.work import Tokens
from arrowtok.engine.engine import Engine
from arrowtok.engine.interfaces import Texts
from arrowtok.engine.table_cache import load_engine
from arrowtok.engine.worker import Operation
from arrowtok.errors import RowError, StorageError
from arrowtok.kernels.arrays import as_bytes
from arrowtok.loading import Source
from arrowtok.util.messages import option

PROBE_BYTES = 8 << 10

_WARM_UP = as_bytes("Warm up: it's 12 Ünïcödé ａ é 漢字 🙂\n".encode())

# Reusable files for a job's text and result, by pid. Fresh pages cost several times more to fill.
_idle_files: dict[int, list[tuple[SharedFile, SharedFile]]] = collections.defaultdict(list)
# Seconds that recent calls cost beyond their work. Use the least, as starting workers adds more.
overheads = collections.deque([0.0], maxlen=8)


class _Request(NamedTuple):
    """What is pickled and sent to a worker for one job."""

    operation: Operation
    ids_per_byte: float
    engine: SharedObject[Engine]
    text_file: Path
    texts: list[ArrayLocation]  # the data and the offsets of each range
    ranges: list[tuple[Any, ...]]  # the other fields of each range
    result_file: Path


def run(source: Source, collector: Collector, workers: int) -> None:
    """Runs the collector's jobs on the pool and in this process, which is one of the workers.

    If the engine holds the GIL, the pool does them all: its threads here could not feed it.
    """
    started, idle, jobs = time.perf_counter(), _idle_files[os.getpid()], collector.jobs
    shares_work = not collector.engine.holds_gil
    # The first job is kept for this process, since it writes in place.
    kept, pending = [0] * shares_work, collections.deque(range(shares_work, len(jobs)))
    sent: list[tuple[int, SharedFile, SharedFile]] = []
    errors: dict[int, RowError] = {}
    seconds = [0.0]

    def make_requests() -> Iterator[_Request]:
        common = collector.operation, collector.ids_per_byte, share_engine(source)
        while pending and not errors:
            text, result = _borrow_files(idle)
            sent.append((pending.popleft(), text, result))
            job = jobs[sent[-1][0]]
            texts, ranges = _write_texts(job, text), [text_range[1:] for text_range in job]
            yield _Request(*common, text.path, texts, ranges, result.path)

    def run_here() -> bool:
        if not kept and (errors or not pending or not shares_work):
            return False
        number = kept.pop() if kept else pending.popleft()
        try:
            collector.run(number)
        except RowError as error:
            errors[number] = error
        return True

    def collect(index: int, future: Future[tuple[list[ArrayLocation], float]]) -> None:
        number, text, result = sent[index]
        if isinstance(error := future.exception(), RowError):
            errors[number] = error
        else:
            locations, taken = future.result()
            seconds.append(taken)
            ids, counts, *others = shared_files.read(result.path, locations)
            collector.add(number, Tokens(counts, ids, *others), is_borrowed=True)
        if all(file.path.stat().st_size <= MAX_REUSED_BYTES for file in (text, result)):
            idle.append((text, result))

    pool, processes = get_global_pool(), workers - shares_work
    try:
        for ended in pool.completed(_run_in_worker, make_requests(), processes, on_idle=run_here):
            collect(*ended)
    except BaseException as error:
        pool.stop()  # a job that is left could write to a file whose path is reused
        if not isinstance(error, OSError):
            raise
        advice = f"free some memory or temporary space, or pass {option('backend', 'threads')}"
        raise StorageError(f"cannot send text to the workers ({error}); {advice}") from None
    run_here()  # the kept job, if this process was never idle
    if errors:
        raise errors[min(errors)]
    if not shares_work:
        overheads.append(time.perf_counter() - started - max(*seconds, sum(seconds) / workers))


def seconds_per_byte(engine: Engine, job: Job) -> float:
    """Measures the tokenizer's speed on the start of a job's text."""
    data, offsets = max(job, key=lambda text_range: text_range.size).texts
    start = data[offsets[0] : min(offsets[-1], offsets[0] + PROBE_BYTES)]
    sample = np.frombuffer(start.tobytes().decode(errors="ignore").encode(), np.uint8)
    with contextlib.suppress(RowError):  # loads the kernels
        engine.count(Texts(_WARM_UP, np.array([0, len(_WARM_UP)], np.int64)))
    started = time.perf_counter()
    with contextlib.suppress(RowError):
        engine.count(Texts(sample, np.array([0, len(sample)], np.int64)))
    return (time.perf_counter() - started) / max(len(sample), PROBE_BYTES // 2)


def _borrow_files(idle: list[tuple[SharedFile, SharedFile]]) -> tuple[SharedFile, SharedFile]:
    try:
        return idle.pop()
    except IndexError:
        return SharedFile(), SharedFile()


def share_engine(source: Source) -> SharedObject[Engine]:
    """Returns a handle by which each worker process loads this engine once."""
    return _share_engine(source, os.getpid())


@functools.lru_cache(CACHED_OBJECTS)
def _share_engine(source: Source, pid: int) -> SharedObject[Engine]:
    return SharedObject(load_engine, source)


def _write_texts(job: Job, file: SharedFile) -> list[ArrayLocation]:
    arrays = []
    for data, offsets in (text_range.texts for text_range in job):
        arrays += [data[offsets[0] : offsets[-1]], offsets - offsets[0]]
    return shared_files.write(file.path, arrays)


def _run_in_worker(request: _Request) -> tuple[list[ArrayLocation], float]:
    engine = request.engine.get()
    arrays = shared_files.read(request.text_file, request.texts)
    job = [
        TextRange(Texts(data, offsets.copy()), *fields)
        for data, offsets, fields in zip(arrays[::2], arrays[1::2], request.ranges, strict=True)
    ]
    started = time.perf_counter()
    out = work.make_job_buffer(request.operation, job, request.ids_per_byte)
    # The kernel writes ids straight into a reused file. If they outgrow it, `write` extends it.
    if request.result_file.stat().st_size:
        out.array = shared_files.map_file(request.result_file).view(np.int32)
    counts, ids, *others = work.run_apart(engine, request.operation, job, out)
    seconds = time.perf_counter() - started
    return shared_files.write(request.result_file, [ids, counts, *others]), seconds
