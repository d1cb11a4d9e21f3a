"""The pool of worker processes. joblib is slow to import, so that waits until one is needed."""

from __future__ import annotations

import contextlib
import functools
import gc
import itertools
import os
import pickle
import secrets
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from arrowtok.core.jobs.shared_files import SharedFile
from arrowtok.errors import WorkerError, exhausted
from arrowtok.util.logging import warn_once
from arrowtok.util.messages import call_with_flags, current_flags
from arrowtok.util.startup import keep_freed_memory, keep_pandas_out

if TYPE_CHECKING:
    from joblib.externals.loky import ProcessPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")

ATTEMPTS = 3  # of one item
QUEUED_PER_WORKER = 2
POLL_SECONDS = 0.2
START_SECONDS = 0.5  # about what a new worker needs for its imports, and to load a tokenizer
KEPT_OBJECTS = 8


class Pool:
    """Workers that stay until `stop`, and are replaced when one is killed.

    joblib's shared executor is not used: resizing it breaks the user's next Parallel call.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._executor: ProcessPoolExecutor | None = None
        self._workers = 0
        self._started: Future[int] = Future()
        self._forgone = 0.0

    @property
    def is_started(self) -> bool:
        return self._executor is not None

    def repays(self, seconds: float) -> bool:
        """Whether to use it for work that it would shorten by that much.

        Many small calls pay for a start as well as one large call does.
        """
        self._forgone += max(seconds, 0)
        return seconds > 0 and (self.is_started or self._forgone > START_SECONDS)

    def is_ready(self, workers: int) -> bool:
        """Starts them, without waiting."""
        try:
            self._executor_for(workers)
        except (RuntimeError, OSError):  # the caller goes on alone
            self.stop()
            return False
        return self._started.done()

    def completed(
        self,
        work: Callable[[Item], Result],
        items: Iterable[Item],
        workers: int,
        meanwhile: Callable[[], None] = lambda: None,
    ) -> Iterator[tuple[int, Future[Result]]]:
        """Each item's index and outcome, as it is finished. `meanwhile` is called now and then."""
        from joblib.externals.loky.process_executor import ShutdownExecutorError

        waiting: Iterator[tuple[int, Item]] = enumerate(items)
        taken: dict[int, Item] = {}
        failures: list[int] = []  # the first unfinished item at each
        while True:
            executor = None
            running: dict[Future[Result], int] = {}
            try:
                executor = self._executor_for(workers)
                while True:
                    room = workers * QUEUED_PER_WORKER - len(running)
                    for index, item in itertools.islice(waiting, room):
                        taken[index] = item
                        running[executor.submit(call_with_flags, current_flags(), work, item)] = (
                            index
                        )
                    if not running:
                        return
                    done = wait(running, POLL_SECONDS, FIRST_COMPLETED).done
                    meanwhile()
                    if not done and not _is_served(executor):
                        raise _refusal()
                    for future in done:
                        if isinstance(future.exception(), BrokenExecutor | ShutdownExecutorError):
                            raise BrokenExecutor
                        del taken[running[future]]
                        yield running.pop(future), future
            except (BrokenExecutor, ShutdownExecutorError):  # or another thread stopped it
                self.stop(executor)
            except (Exception, KeyboardInterrupt) as error:
                self.stop(executor)  # its work might never end, or write to a file that is reused
                if isinstance(error, BlockingIOError) or isinstance(exhausted(error), WorkerError):
                    raise _refusal() from None
                raise
            failures.append(min(taken, default=0))
            if failures.count(failures[-1]) == ATTEMPTS:
                raise WorkerError(
                    f"a worker process was killed on each of {ATTEMPTS} attempts, perhaps for lack "
                    'of memory; try again with a lower n_jobs=..., or with backend="threads"'
                )
            warn_once("a worker process was killed; its work is being done again")
            waiting = itertools.chain(list(taken.items()), waiting)

    def map(
        self, work: Callable[[Item], Result], items: Iterable[Item], workers: int
    ) -> Iterator[Result]:
        """The results in order."""
        early: dict[int, Future[Result]] = {}
        due = 0
        for index, future in self.completed(work, items, workers):
            early[index] = future
            while due in early:
                yield early.pop(due).result()
                due += 1

    def stop(self, executor: ProcessPoolExecutor | None = None) -> None:
        """Kills the workers, or only those of that executor."""
        with self._lock:
            executor = executor or self._executor
            if executor is self._executor:
                self._executor = None
        if executor:
            with contextlib.suppress(RuntimeError):  # its thread may never have started
                executor.shutdown(kill_workers=True)

    def _executor_for(self, workers: int) -> ProcessPoolExecutor:
        from joblib.externals.loky import ProcessPoolExecutor

        with self._lock:
            if self._executor is None or workers > self._workers:
                # One that is too small ends by itself, once no caller holds it.
                executor = ProcessPoolExecutor(workers, initializer=_start, initargs=(os.getpid(),))
                self._executor, self._workers = executor, workers
                self._started = executor.submit(os.getpid)
            return self._executor


def _is_served(executor: ProcessPoolExecutor) -> bool:
    """loky's own thread dies if it cannot start the next, and then no work ever ends."""
    manager = getattr(executor, "_executor_manager_thread", None)
    flags = getattr(executor, "_flags", None)
    return not manager or manager.is_alive() or bool(getattr(flags, "shutdown", True))


def _refusal() -> WorkerError:
    return WorkerError(
        "the system gives no more threads or processes; try a lower n_jobs=..., "
        'or backend="threads"'
    )


_pools: dict[int, Pool] = {}


def kept_pool() -> Pool:
    """The one that stays between calls. Workers do not survive a fork, so each process has one."""
    pid = os.getpid()
    return _pools.get(pid) or _pools.setdefault(pid, Pool())


class Shared(Generic[Result]):
    """Something large, such as a tokenizer, that each worker makes once and keeps."""

    def __init__(self, make: Callable[..., Result], *arguments: Any) -> None:
        self._file, self._key = SharedFile(), secrets.token_hex(8)  # paths are reused
        self._file.path.write_bytes(pickle.dumps((make, arguments)))

    def get(self) -> Result:
        return _made(self._file.path, self._key)


@functools.lru_cache(KEPT_OBJECTS)
def _made(file: Path, key: str) -> Any:
    make, arguments = pickle.loads(file.read_bytes())
    made = make(*arguments)
    gc.freeze()  # loky collects garbage every second, and would walk every module each time
    return made


def _start(parent: int) -> None:
    """Leaves Ctrl-C to the parent, and ends this worker when the parent is gone."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(POLL_SECONDS)
        os._exit(1)

    keep_pandas_out()
    keep_freed_memory()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        with contextlib.suppress(RuntimeError):  # it works as well without
            threading.Thread(target=watch, daemon=True).start()
