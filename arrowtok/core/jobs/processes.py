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
from arrowtok.core.jobs.planner import Job, Part
from arrowtok.core.jobs.pool import KEPT_OBJECTS, Shared, kept_pool
from arrowtok.core.jobs.shared_files import SharedFile, Stored
from arrowtok.core.jobs.work import Tokens
from arrowtok.engine.pipeline import Pipeline
from arrowtok.engine.table_cache import pipeline_for
from arrowtok.engine.window import Texts
from arrowtok.engine.worker import Operation
from arrowtok.errors import RowError, StorageError
from arrowtok.kernels.arrays import as_bytes
from arrowtok.loading import Source

KEPT_FILE_BYTES = 32 << 20
PROBE_BYTES = 8 << 10

_WARM_UP = as_bytes("Warm up: it's 12 Ünïcödé ａ é 漢字 🙂\n".encode())

# Pairs for a job's text and its result, by process. Fresh pages cost several times more to fill.
_idle_files: dict[int, list[tuple[SharedFile, SharedFile]]] = collections.defaultdict(list)
# Seconds that recent calls cost beyond their work. The least counts, as starts inflate them.
overheads = collections.deque([0.0], maxlen=8)


class _Order(NamedTuple):
    """All that is pickled for a job."""

    operation: Operation
    ids_per_byte: float
    pipeline: Shared[Pipeline]
    text_file: Path
    texts: list[Stored]  # the data and the offsets of each part
    parts: list[tuple[Any, ...]]  # the other fields of each part
    result_file: Path


@contextlib.contextmanager
def run(
    source: Source, operation: Operation, jobs: list[Job], ids_per_byte: float
) -> Iterator[list[Tokens]]:
    """The results lie in shared files that the next call reuses: copy them before leaving."""
    started, idle = time.perf_counter(), _idle_files[os.getpid()]
    try:
        files = [_borrowed(idle) for _ in jobs]
        common = operation, ids_per_byte, _shared(source, os.getpid())
        orders = (
            _Order(*common, text.path, _store(job, text), [part[1:] for part in job], result.path)
            for job, (text, result) in zip(jobs, files, strict=True)
        )
        # An error is raised only when no job is left that could write to these files.
        futures = dict(kept_pool().completed(_serve, orders, len(jobs)))
        answers = [futures[index].result() for index in range(len(jobs))]
        overheads.append(time.perf_counter() - started - max(seconds for _, seconds in answers))
        results = [
            Tokens(*shared_files.read(result.path, stored))
            for (_, result), (stored, _) in zip(files, answers, strict=True)
        ]
    except OSError as error:
        advice = 'free some memory or temporary space, or pass backend="threads"'
        raise StorageError(f"cannot hand text to workers ({error}); {advice}") from None
    yield results
    idle += [pair for pair in files if all(f.path.stat().st_size <= KEPT_FILE_BYTES for f in pair)]


def seconds_per_byte(pipeline: Pipeline, job: Job) -> float:
    """Measured on the start of the job's text."""
    data, offsets = max(job, key=lambda part: part.size).texts
    start = data[offsets[0] : min(offsets[-1], offsets[0] + PROBE_BYTES)]
    sample = np.frombuffer(start.tobytes().decode(errors="ignore").encode(), np.uint8)
    with contextlib.suppress(RowError):  # loads the kernels
        pipeline.count(Texts(_WARM_UP, np.array([0, len(_WARM_UP)], np.int64)))
    started = time.perf_counter()
    with contextlib.suppress(RowError):
        pipeline.count(Texts(sample, np.array([0, len(sample)], np.int64)))
    return (time.perf_counter() - started) / max(len(sample), PROBE_BYTES // 2)


def _borrowed(idle: list[tuple[SharedFile, SharedFile]]) -> tuple[SharedFile, SharedFile]:
    try:
        return idle.pop()
    except IndexError:
        return SharedFile(), SharedFile()


@functools.lru_cache(KEPT_OBJECTS)
def _shared(source: Source, process: int) -> Shared[Pipeline]:
    return Shared(pipeline_for, source)


def _store(job: Job, file: SharedFile) -> list[Stored]:
    arrays = []
    for data, offsets in (part.texts for part in job):
        arrays += [data[offsets[0] : offsets[-1]], offsets - offsets[0]]
    return shared_files.write(file.path, arrays)


def _serve(order: _Order) -> tuple[list[Stored], float]:
    """Runs in a worker."""
    pipeline = order.pipeline.get()
    arrays = shared_files.read(order.text_file, order.texts)
    job = [
        Part(Texts(data, offsets.copy()), *fields)
        for data, offsets, fields in zip(arrays[::2], arrays[1::2], order.parts, strict=True)
    ]
    started = time.perf_counter()
    out = work.buffer_for_job(order.operation, job, order.ids_per_byte)
    tokens = work.run_job(pipeline, order.operation, job, out)
    if order.operation.kind == "encode":
        tokens = tokens._replace(ids=out.array[: out.used])
    seconds = time.perf_counter() - started
    return shared_files.write(order.result_file, tokens), seconds
