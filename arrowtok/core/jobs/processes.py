"""Runs the jobs of one column on the pool. Text and ids pass through memory maps."""

import collections
import contextlib
import functools
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from arrowtok.core.jobs import shared_files, work
from arrowtok.core.jobs.planner import Job, TextRange
from arrowtok.core.jobs.pool import CACHED_OBJECTS, SharedObject, get_global_pool
from arrowtok.core.jobs.shared_files import ArrayLocation, SharedFile
from arrowtok.core.jobs.work import Tokens
from arrowtok.engine.engine import Engine
from arrowtok.engine.interfaces import Texts
from arrowtok.engine.table_cache import load_engine
from arrowtok.engine.worker import Operation
from arrowtok.errors import RowError, StorageError
from arrowtok.kernels.arrays import as_bytes
from arrowtok.loading import Source
from arrowtok.util.messages import option

MAX_REUSED_FILE_BYTES = 32 << 20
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


@contextlib.contextmanager
def run(
    source: Source, operation: Operation, jobs: list[Job], ids_per_byte: float
) -> Iterator[list[Tokens]]:
    """Runs the jobs on the pool, and yields their results.

    The results lie in shared files that the next call reuses: copy them inside the `with` block.
    """
    started, idle = time.perf_counter(), _idle_files[os.getpid()]
    try:
        files = [_borrow_files(idle) for _ in jobs]
        common = operation, ids_per_byte, share_engine(source)
        requests = (
            _Request(*common, text.path, _write_texts(job, text), [r[1:] for r in job], result.path)
            for job, (text, result) in zip(jobs, files, strict=True)
        )
        # An error is raised only when no job is left that could write to these files.
        futures = dict(get_global_pool().completed(_run_in_worker, requests, len(jobs)))
        answers = [futures[index].result() for index in range(len(jobs))]
        overheads.append(time.perf_counter() - started - max(seconds for _, seconds in answers))
        results = [
            Tokens(*shared_files.read(result.path, locations))
            for (_, result), (locations, _) in zip(files, answers, strict=True)
        ]
    except OSError as error:
        advice = f"free some memory or temporary space, or pass {option('backend', 'threads')}"
        raise StorageError(f"cannot send text to the workers ({error}); {advice}") from None
    yield results
    idle += [
        pair for pair in files if all(f.path.stat().st_size <= MAX_REUSED_FILE_BYTES for f in pair)
    ]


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
    tokens = work.run_job(engine, request.operation, job, out)
    if request.operation.kind == "encode":
        tokens = tokens._replace(ids=out.array[: out.used])
    seconds = time.perf_counter() - started
    return shared_files.write(request.result_file, tokens), seconds
