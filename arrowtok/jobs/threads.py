"""The thread backend. Kernels release the GIL, and buffers are shared as they are."""

import contextlib
import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

Result = TypeVar("Result")

ITEMS_AHEAD = 2
MOST_THREADS = 256  # each is started only when all others are busy

_own = threading.local()


@functools.cache
def _pool(pid: int) -> ThreadPoolExecutor:
    """Threads do not survive a fork, so each process has its own."""
    return ThreadPoolExecutor(MOST_THREADS, thread_name_prefix="arrowtok")


def run(calls: Sequence[Callable[[], Result]]) -> list[Result]:
    """Makes each call once, side by side, the first on this thread. Raises the first one's error.

    The pool refuses work while the interpreter exits, or when no thread can be started, and may
    still run what it refused. So it gets no calls, only invitations to take them from one queue.
    """
    futures: list[Future[Result]] = [Future() for _ in calls[1:]]
    untaken = deque(zip(calls[1:], futures, strict=True))

    def take_calls() -> None:
        with contextlib.suppress(IndexError):
            while True:
                call, future = untaken.popleft()
                try:
                    future.set_result(call())
                except Exception as error:
                    future.set_exception(error)

    with contextlib.suppress(RuntimeError):
        for _ in futures:
            _pool(os.getpid()).submit(take_calls)
    try:
        first = calls[0]()
    except Exception:
        take_calls()
        wait(futures)  # they write to buffers that the caller may reuse
        raise
    take_calls()
    wait(futures)
    return [first, *(future.result() for future in futures)]


def taking_turns(threads: int, turns: int) -> ThreadPoolExecutor:
    """Only `turns` of these threads are within `turn()` at once. Others may wait for a disk."""
    shared = threading.Semaphore(turns)
    return ThreadPoolExecutor(threads, "arrowtok-task", setattr, (_own, "turns", shared))


def turn() -> contextlib.AbstractContextManager[object]:
    return getattr(_own, "turns", contextlib.nullcontext())


@contextlib.contextmanager
def running_ahead(items: Iterator[Result]) -> Iterator[Iterator[Result]]:
    """The same items and errors, made in a thread a little before they are asked for."""
    thread = ThreadPoolExecutor(1, "arrowtok-stream")

    def results() -> Iterator[Result]:
        pending = deque(thread.submit(next, items, None) for _ in range(ITEMS_AHEAD))
        while (item := pending.popleft().result()) is not None:
            pending.append(thread.submit(next, items, None))
            yield item

    try:
        yield results()
    finally:
        thread.shutdown(cancel_futures=True)
