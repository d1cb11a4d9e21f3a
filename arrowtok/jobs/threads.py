"""The thread backend. Kernels release the GIL, and buffers are shared as they are."""

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

Result = TypeVar("Result")

MOST_THREADS = 256  # each is started only when all others are busy


@functools.cache
def _pool(pid: int) -> ThreadPoolExecutor:
    """Threads do not survive a fork, so each process has its own."""
    return ThreadPoolExecutor(MOST_THREADS, thread_name_prefix="arrowtok")


def run(calls: Sequence[Callable[[], Result]]) -> list[Result]:
    """Makes the calls side by side, the first on this thread. Raises the first one's error."""
    futures: list[Future[Result]] = []
    # The pool refuses work while the interpreter exits, or when no thread can be started.
    with contextlib.suppress(RuntimeError):
        for call in calls[1:]:
            futures.append(_pool(os.getpid()).submit(call))
    try:
        results = [calls[0](), *(future.result() for future in futures)]
    except Exception:
        wait(futures)
        raise
    return results + [call() for call in calls[len(results) :]]
