"""The thread backend. Kernels release the GIL, and buffers are shared as they are."""

import atexit
import contextlib
import functools
import itertools
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from queue import SimpleQueue
from typing import Any, TypeVar

from arrowtok.util.executor import Executor

Result = TypeVar("Result")

ITEMS_AHEAD = 2
MAX_THREADS = 256  # each is started only when all others are busy
_EXIT_POLLS = 1000

_thread_state = threading.local()


class _ThreadPool:
    """Threads that wait for work. An executor's futures would hold the GIL ten times as long."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._idle: list[None] = []
        self._pid = os.getpid()
        self._size = 0
        atexit.register(self._wait_until_idle)

    def _wait_until_idle(self) -> None:
        """Delays exit: after Ctrl-C a thread may be in a kernel, whose memory the exit frees."""
        for _ in range(_EXIT_POLLS):
            if len(self._idle) >= self._size or os.getpid() != self._pid:
                return
            time.sleep(0.01)

    def submit(self, work: Callable[[], None]) -> bool:
        """Queues work for a thread. Returns False if no thread is idle or can be started."""
        if sys.is_finalizing():
            return False
        try:
            self._idle.pop()
        except IndexError:
            if self._size >= MAX_THREADS:
                return False
            try:
                threading.Thread(target=self._serve, name="arrowtok", daemon=True).start()
            except (RuntimeError, MemoryError):
                return False
            self._size += 1
        self._queue.put(work)
        return True

    def _serve(self) -> None:
        while True:
            self._queue.get()()
            self._idle.append(None)


@functools.cache
def _get_pool(pid: int) -> _ThreadPool:
    """Returns this process's pool, since threads do not survive a fork."""
    return _ThreadPool()


def run(calls: Sequence[Callable[[], Result]], workers: int = MAX_THREADS) -> list[Result]:
    """Runs the calls in parallel, the first on this thread, and raises the earliest call's error.

    At most `workers` threads, this one included, take their calls from one queue.
    """
    results: list[Any] = [None] * len(calls)
    errors: dict[int, BaseException] = {}
    pending, ended, all_ended = deque(range(1, len(calls))), itertools.count(1), threading.Lock()

    def run_call(number: int) -> None:
        try:
            results[number] = calls[number]()
        except BaseException as error:
            if threading.get_ident() == caller and not isinstance(error, Exception):
                raise  # Ctrl-C does not wait for the others
            errors[number] = error
        if next(ended) == len(calls):
            all_ended.release()

    def run_pending() -> None:
        with contextlib.suppress(IndexError):
            while True:
                run_call(pending.popleft())

    all_ended.acquire()
    pool, caller = _get_pool(os.getpid()), threading.get_ident()
    try:
        for _ in range(min(len(calls), workers) - 1):
            if not pending or not pool.submit(run_pending):
                break
        run_call(0)
        run_pending()
        all_ended.acquire()  # the others write to buffers that the caller may reuse
    finally:
        pending.clear()
    if errors:
        raise errors[min(errors)]
    return results


class _CoreLimit:
    """A semaphore that also counts the threads that hold it or wait for it."""

    def __init__(self, count: int) -> None:
        self.count, self.users, self._free = count, list[None](), threading.Semaphore(count)

    def __enter__(self) -> None:
        self.users.append(None)
        self._free.acquire()

    def __exit__(self, *error: object) -> None:
        self._free.release()
        self.users.pop()


def core_limited_executor(threads: int, cores: int) -> Executor:
    """Makes an executor of which only `cores` threads compute at once, while others do I/O."""
    limit = _CoreLimit(cores)
    return Executor(threads, "arrowtok-task", lambda: setattr(_thread_state, "limit", limit))


def hold_core() -> contextlib.AbstractContextManager[object]:
    """Returns the context in which a thread of a core-limited executor holds one of its cores."""
    return getattr(_thread_state, "limit", contextlib.nullcontext())


def cores_for_task() -> int:
    """Returns how many cores this thread may use, which is more than 1 when few tasks are left."""
    limit = getattr(_thread_state, "limit", None)
    return limit.count // max(len(limit.users), 1) if limit else 1


@contextlib.contextmanager
def prefetch_items(items: Iterator[Result]) -> Iterator[Iterator[Result]]:
    """Prefetches a few items of an iterator on another thread. Errors pass through in order."""

    def results() -> Iterator[Result]:
        pending = deque(thread.submit(next, items, None) for _ in range(ITEMS_AHEAD))
        while (item := pending.popleft().result()) is not None:
            pending.append(thread.submit(next, items, None))
            yield item

    with Executor(1, "arrowtok-stream") as thread:
        yield results()
