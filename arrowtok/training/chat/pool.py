"""Templates hold the GIL, so they run on processes once that pays for starting them."""

import collections
import os
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Future

import pyarrow as pa
from joblib.externals.loky import ProcessPoolExecutor
from joblib.externals.loky.process_executor import ShutdownExecutorError

from arrowtok.errors import WorkerError
from arrowtok.jobs.choice import START_SECONDS
from arrowtok.jobs.cores import worker_count
from arrowtok.jobs.kept_workers import KeptWorkers
from arrowtok.jobs.processes import ATTEMPTS
from arrowtok.options import Backend
from arrowtok.training.chat.rendering import Renderer, Spanned, start_worker

_BATCHES_AHEAD = 2  # for each worker


class _Pool(KeptWorkers):
    def __init__(self) -> None:
        super().__init__()
        self._started: Future[None] = Future()
        self.inline_seconds = 0.0  # of rendering that workers could have shared

    def executor(self, workers: int) -> ProcessPoolExecutor:
        with self._lock:
            before, executor = self._executor, self._executor_for(workers)
            if executor is not before:
                self._started = executor.submit(start_worker)
            return executor

    def is_ready(self, workers: int) -> bool:
        """The caller goes on rendering while the workers start."""
        if not self.is_started and self.inline_seconds < START_SECONDS:
            return False
        self.executor(workers)
        return self._started.done()


_pools: dict[int, _Pool] = collections.defaultdict(_Pool)  # workers do not survive a fork


def rendered(
    renderer: Renderer, batches: list[pa.RecordBatch], n_jobs: int | None, backend: Backend
) -> Iterator[Spanned]:
    """A result for each batch, in order."""
    pool, pending = _pools[os.getpid()], collections.deque(batches)
    workers = 1 if backend == "threads" or len(batches) == 1 else worker_count(n_jobs)
    while pending and (workers == 1 or (backend == "auto" and not pool.is_ready(workers))):
        started = time.perf_counter()
        result = renderer(pending.popleft())
        pool.inline_seconds += (time.perf_counter() - started) * (workers > 1)
        yield result
    for _ in range(ATTEMPTS):
        if not pending:
            return
        executor = pool.executor(workers)
        try:
            yield from _on_workers(executor, renderer, pending, workers * _BATCHES_AHEAD)
        except (BrokenExecutor, ShutdownExecutorError):
            pool.discard(executor)
        except KeyboardInterrupt:  # a template may never end
            pool.discard(executor)
            raise
    if pending:
        raise WorkerError(
            f"a worker process was killed on each of {ATTEMPTS} attempts, perhaps for lack of "
            'memory; pass a lower n_jobs or backend="threads"'
        )


def _on_workers(
    executor: ProcessPoolExecutor,
    renderer: Renderer,
    pending: collections.deque[pa.RecordBatch],
    ahead: int,
) -> Iterator[Spanned]:
    """Takes a batch off `pending` only when its result is in."""
    running: collections.deque[Future[Spanned]] = collections.deque()
    while pending:
        while len(running) < min(ahead, len(pending)):
            running.append(executor.submit(renderer.render_packed, _packed(pending[len(running)])))
        result = running.popleft().result()
        pending.popleft()
        yield result


def _packed(batch: pa.RecordBatch) -> pa.Buffer:
    """The pickle of a slice would hold all that it was cut from."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()
