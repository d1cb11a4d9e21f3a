"""The pool of worker processes. joblib is slow to import, so it is imported on first use."""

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
from arrowtok.errors import WorkerError, as_resource_error
from arrowtok.util.logging import warn_once
from arrowtok.util.messages import call_with_flags, current_flags, option
from arrowtok.util.startup import block_pandas, keep_freed_memory

if TYPE_CHECKING:
    from joblib.externals.loky import ProcessPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")

ATTEMPTS = 3  # for each item
QUEUED_PER_WORKER = 2
POLL_SECONDS = 0.2
START_SECONDS = 0.5  # about what a new worker needs for its imports, and to load a tokenizer
CACHED_OBJECTS = 8


class Pool:
    """Worker processes that live until `stop`, and are replaced if one is killed.

    joblib's shared executor is not used: resizing it breaks the user's next Parallel call.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._executor: ProcessPoolExecutor | None = None
        self._workers = 0
        self._started: Future[int] = Future()
        self._missed_savings = 0.0

    @property
    def is_started(self) -> bool:
        return self._executor is not None

    def is_worthwhile(self, seconds: float) -> bool:
        """Whether to use the pool for work that it would shorten by `seconds`.

        The savings add up over calls, so many small calls justify a start as one large call does.
        """
        self._missed_savings += max(seconds, 0)
        return seconds > 0 and (self.is_started or self._missed_savings > START_SECONDS)

    def is_ready(self, workers: int) -> bool:
        """Whether the workers are running. It starts them if need be, without waiting."""
        try:
            self._ensure_executor(workers)
        except (RuntimeError, OSError):  # the caller goes on alone
            self.stop()
            return False
        return self._started.done()

    def completed(
        self,
        work: Callable[[Item], Result],
        items: Iterable[Item],
        workers: int,
        on_poll: Callable[[], None] = lambda: None,
        on_idle: Callable[[], bool] = lambda: False,
    ) -> Iterator[tuple[int, Future[Result]]]:
        """Yields each item's index and future as it finishes, retrying if a worker is killed.

        `on_poll` is called at least every POLL_SECONDS. `on_idle` lets the caller work while no
        item has finished, and returns False when it has nothing to do.
        """
        from joblib.externals.loky.process_executor import ShutdownExecutorError

        waiting: Iterator[tuple[int, Item]] = enumerate(items)
        unfinished: dict[int, Item] = {}
        failures: list[int] = []  # the first unfinished item at each crash
        while True:
            executor = None
            running: dict[Future[Result], int] = {}
            try:
                executor = self._ensure_executor(workers)
                while True:
                    room = workers * QUEUED_PER_WORKER - len(running)
                    for index, item in itertools.islice(waiting, room):
                        unfinished[index] = item
                        future = executor.submit(call_with_flags, current_flags(), work, item)
                        running[future] = index
                    if not running:
                        return
                    while not any(map(Future.done, running)) and on_idle():
                        pass
                    done = wait(running, POLL_SECONDS, FIRST_COMPLETED).done
                    on_poll()
                    if not done and not _is_manager_alive(executor):
                        raise _cannot_start_error()
                    for future in done:
                        if isinstance(future.exception(), BrokenExecutor | ShutdownExecutorError):
                            raise BrokenExecutor
                        del unfinished[running[future]]
                        yield running.pop(future), future
            except (BrokenExecutor, ShutdownExecutorError):  # or another thread stopped it
                self.stop(executor)
            except (Exception, KeyboardInterrupt) as error:
                self.stop(executor)  # its work might never end, or write to a file that is reused
                if isinstance(error, BlockingIOError) or isinstance(
                    as_resource_error(error), WorkerError
                ):
                    raise _cannot_start_error() from None
                raise
            failures.append(min(unfinished, default=0))
            if failures.count(failures[-1]) == ATTEMPTS:
                raise WorkerError(
                    f"a worker process was killed on each of {ATTEMPTS} attempts, perhaps for lack "
                    f"of memory; {_advice()}"
                )
            warn_once("a worker process was killed; retrying its work")
            waiting = itertools.chain(list(unfinished.items()), waiting)

    def map(
        self, work: Callable[[Item], Result], items: Iterable[Item], workers: int
    ) -> Iterator[Result]:
        """Yields the result for each item, in order."""
        finished: dict[int, Future[Result]] = {}
        next_index = 0
        for index, future in self.completed(work, items, workers):
            finished[index] = future
            while next_index in finished:
                yield finished.pop(next_index).result()
                next_index += 1

    def stop(self, executor: ProcessPoolExecutor | None = None) -> None:
        """Kills the current workers, or those of `executor` if it is passed."""
        with self._lock:
            executor = executor or self._executor
            if executor is self._executor:
                self._executor = None
        if executor:
            workers = list((getattr(executor, "_processes", None) or {}).values())
            with contextlib.suppress(RuntimeError):  # its thread may never have started
                executor.shutdown(kill_workers=True)
            for worker in workers:  # without that thread they live on, and exit would wait for them
                if worker.is_alive():
                    worker.terminate()
                    worker.join()

    def _ensure_executor(self, workers: int) -> ProcessPoolExecutor:
        from joblib.externals.loky import ProcessPoolExecutor

        with self._lock:
            if self._executor is None or workers > self._workers:
                # One that is too small ends by itself, once no caller holds it.
                executor = ProcessPoolExecutor(
                    workers, initializer=_init_worker, initargs=(os.getpid(),)
                )
                self._executor, self._workers = executor, workers
                self._started = executor.submit(os.getpid)
            return self._executor


def _is_manager_alive(executor: ProcessPoolExecutor) -> bool:
    """Whether loky's thread runs. It dies if it cannot start a thread, and then no work ends."""
    manager = getattr(executor, "_executor_manager_thread", None)
    flags = getattr(executor, "_flags", None)
    return not manager or manager.is_alive() or bool(getattr(flags, "shutdown", True))


def _cannot_start_error() -> WorkerError:
    return WorkerError(f"cannot start a thread or a worker process; {_advice()}")


def _advice() -> str:
    return f"try a lower {option('n_jobs')}, or {option('backend', 'threads')}"


_pools: dict[int, Pool] = {}


def get_global_pool() -> Pool:
    """Returns the pool that calls share. Workers do not survive a fork, so each process has one."""
    pid = os.getpid()
    return _pools.get(pid) or _pools.setdefault(pid, Pool())


class SharedObject(Generic[Result]):
    """A large object, such as a tokenizer, that each worker builds once and then caches."""

    def __init__(self, make: Callable[..., Result], *arguments: Any) -> None:
        self._file, self._key = SharedFile(), secrets.token_hex(8)  # paths are reused
        self._file.path.write_bytes(pickle.dumps((make, arguments)))

    def get(self) -> Result:
        return _load_cached(self._file.path, self._key)


@functools.lru_cache(CACHED_OBJECTS)
def _load_cached(file: Path, key: str) -> Any:
    make, arguments = pickle.loads(file.read_bytes())
    value = make(*arguments)
    gc.freeze()  # loky collects garbage every second, and would walk every module each time
    return value


def _init_worker(parent: int) -> None:
    """Sets a worker up to leave Ctrl-C to its parent, and to exit when the parent is gone."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(POLL_SECONDS)
        os._exit(1)

    block_pandas()
    keep_freed_memory()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        with contextlib.suppress(RuntimeError):  # it works as well without
            threading.Thread(target=watch, daemon=True).start()
