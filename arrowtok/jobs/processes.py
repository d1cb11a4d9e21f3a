"""The process backend: a private pool of joblib's workers, fed through memory maps."""

import collections
import contextlib
import functools
import gc
import os
import pickle
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, wait
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from joblib.externals.loky.process_executor import ShutdownExecutorError

from arrowtok.engine.compiled import pipeline_for
from arrowtok.engine.pipeline import Pipeline
from arrowtok.engine.window import Texts
from arrowtok.errors import RowError, StorageError, WorkerError
from arrowtok.jobs import shared_files, work
from arrowtok.jobs.kept_workers import KeptWorkers
from arrowtok.jobs.planner import Job, Part
from arrowtok.jobs.shared_files import SharedFile, Stored
from arrowtok.jobs.work import Task, Tokens
from arrowtok.kernels.arrays import as_bytes
from arrowtok.sources import Source

ATTEMPTS = 2
KEPT_TOKENIZERS = 8
KEPT_FILE_BYTES = 32 << 20

_Files = tuple[SharedFile, SharedFile]  # for a job's text, and for its result

_WARM_UP = as_bytes("Warm up: it's 12 Ünïcödé ａ é 漢字 🙂\n".encode())


class _Order(NamedTuple):
    """All that is pickled for a job."""

    task: Task
    ids_per_byte: float
    digest: str
    source_file: Path
    text_file: Path
    texts: list[Stored]  # the data and the offsets of each part
    parts: list[tuple[Any, ...]]  # the other fields of each part
    result_file: Path


class Pool(KeptWorkers):
    """Workers that stay alive between calls, and are replaced when one is killed."""

    def __init__(self) -> None:
        super().__init__()
        self._published = functools.lru_cache(KEPT_TOKENIZERS)(_publish)
        self._idle_files: list[_Files] = []
        self._overheads = collections.deque([0.0], maxlen=8)

    @property
    def overhead(self) -> float:
        """Seconds that a call costs beyond its work: the least of late, as starts inflate it."""
        return min(self._overheads.copy())

    @contextlib.contextmanager
    def run(
        self, source: Source, task: Task, jobs: list[Job], ids_per_byte: float
    ) -> Iterator[list[Tokens]]:
        """The results lie in shared files that the next call reuses: copy them before leaving."""
        for _ in range(ATTEMPTS):
            try:
                files = [self._borrow() for _ in jobs]
                results = self._attempt(source, task, jobs, files, ids_per_byte)
            except (BrokenExecutor, ShutdownExecutorError):  # or another thread discarded it
                continue
            except OSError as error:
                advice = 'free some memory or temporary space, or pass backend="threads"'
                raise StorageError(f"cannot hand text to workers ({error}); {advice}") from None
            yield results
            self._idle_files += [
                pair
                for pair in files
                if all(f.path.stat().st_size <= KEPT_FILE_BYTES for f in pair)
            ]
            return
        raise WorkerError(
            f"a worker process was killed on each of {ATTEMPTS} attempts, perhaps for lack of "
            'memory; pass a smaller batch, a lower n_jobs or backend="threads"'
        )

    def _borrow(self) -> _Files:
        """Filling a file's fresh pages costs several times more than overwriting them."""
        try:
            return self._idle_files.pop()
        except IndexError:
            return SharedFile(), SharedFile()

    def _attempt(
        self, source: Source, task: Task, jobs: list[Job], files: list[_Files], ids_per_byte: float
    ) -> list[Tokens]:
        started = time.perf_counter()
        source_file = self._published(source)
        common = task, ids_per_byte, source.digest, source_file.path
        orders = (
            _Order(*common, text.path, _store(job, text), [part[1:] for part in job], result.path)
            for job, (text, result) in zip(jobs, files, strict=True)
        )
        executor = None
        try:
            with self._lock:
                executor = self._executor_for(len(jobs))
                futures = [executor.submit(_serve, order) for order in orders]
            wait(futures)
            answers = [future.result() for future in futures]
        except BaseException as error:
            # A job that still ran could write to a path that has come to mean another file.
            if not isinstance(error, RowError):
                self.discard(executor)
            raise
        busiest = max(seconds for _, seconds in answers)
        self._overheads.append(time.perf_counter() - started - busiest)
        return [
            Tokens(*shared_files.read(result.path, stored))
            for (_, result), (stored, _) in zip(files, answers, strict=True)
        ]


_pools: dict[int, Pool] = {}


def pool() -> Pool:
    """Workers do not survive a fork, so each process has its own."""
    pid = os.getpid()
    return _pools.get(pid) or _pools.setdefault(pid, Pool())


def warm_up(pipeline: Pipeline, task: Task) -> None:
    """Puts the machine code on disk, so that workers do not all compile it at once."""
    job = [Part(Texts(_WARM_UP, np.array([0, len(_WARM_UP)], np.int64)), 0)]
    with contextlib.suppress(RowError):
        work.run_job(pipeline, task, job, work.buffer_for_job(task, job, 1))


def _publish(source: Source) -> SharedFile:
    file = SharedFile()
    file.path.write_bytes(pickle.dumps(source))
    return file


def _store(job: Job, file: SharedFile) -> list[Stored]:
    arrays = []
    for data, offsets in (part.texts for part in job):
        arrays += [data[offsets[0] : offsets[-1]], offsets - offsets[0]]
    return shared_files.write(file.path, arrays)


# What follows runs in the workers.


@functools.lru_cache(KEPT_TOKENIZERS)
def _pipeline(digest: str, source_file: Path) -> Pipeline:
    pipeline = pipeline_for(pickle.loads(source_file.read_bytes()))
    gc.freeze()  # loky collects garbage every second, and would walk all of Numba each time
    return pipeline


def _serve(order: _Order) -> tuple[list[Stored], float]:
    pipeline = _pipeline(order.digest, order.source_file)
    arrays = shared_files.read(order.text_file, order.texts)
    job = [
        Part(Texts(data, offsets.copy()), *fields)
        for data, offsets, fields in zip(arrays[::2], arrays[1::2], order.parts, strict=True)
    ]
    started = time.perf_counter()
    out = work.buffer_for_job(order.task, job, order.ids_per_byte)
    tokens = work.run_job(pipeline, order.task, job, out)
    if order.task.kind == "encode":
        tokens = tokens._replace(ids=out.array[: out.used])
    seconds = time.perf_counter() - started
    return shared_files.write(order.result_file, tokens), seconds
