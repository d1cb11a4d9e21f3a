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
MOST_THREADS = 256  # each is started only when all others are busy
_EXIT_POLLS = 1000

_own = threading.local()


class _Crew:
    """Threads that wait for work. An executor's futures would hold the GIL ten times as long."""

    def __init__(self) -> None:
        self._invitations: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._idle: list[None] = []
        self._pid = os.getpid()
        self._size = 0
        atexit.register(self._finish)

    def _finish(self) -> None:
        """After Ctrl-C a thread may still be in a kernel, whose memory the exit would free."""
        for _ in range(_EXIT_POLLS):
            if len(self._idle) >= self._size or os.getpid() != self._pid:
                return
            time.sleep(0.01)

    def invite(self, work: Callable[[], None]) -> bool:
        """False if no thread is idle and none can be started, or if the interpreter is exiting."""
        if sys.is_finalizing():
            return False
        try:
            self._idle.pop()
        except IndexError:
            if self._size >= MOST_THREADS:
                return False
            try:
                threading.Thread(target=self._serve, name="arrowtok", daemon=True).start()
            except (RuntimeError, MemoryError):
                return False
            self._size += 1
        self._invitations.put(work)
        return True

    def _serve(self) -> None:
        while True:
            self._invitations.get()()
            self._idle.append(None)


@functools.cache
def _crew(pid: int) -> _Crew:
    """Threads do not survive a fork, so each process has its own."""
    return _Crew()


def run(calls: Sequence[Callable[[], Result]]) -> list[Result]:
    """Makes each call once, side by side, the first on this thread. Raises the first one's error.

    There may be fewer threads than calls, so threads get no calls, only invitations to take them
    from one queue.
    """
    results: list[Any] = [None] * len(calls)
    errors: dict[int, BaseException] = {}
    untaken, ended, all_ended = deque(range(1, len(calls))), itertools.count(1), threading.Lock()

    def make(number: int) -> None:
        try:
            results[number] = calls[number]()
        except BaseException as error:
            if threading.get_ident() == caller and not isinstance(error, Exception):
                raise  # Ctrl-C does not wait for the others
            errors[number] = error
        if next(ended) == len(calls):
            all_ended.release()

    def take_calls() -> None:
        with contextlib.suppress(IndexError):
            while True:
                make(untaken.popleft())

    all_ended.acquire()
    crew, caller = _crew(os.getpid()), threading.get_ident()
    try:
        for _ in range(len(calls) - 1):
            if not untaken or not crew.invite(take_calls):
                break
        make(0)
        take_calls()
        all_ended.acquire()  # the others write to buffers that the caller may reuse
    finally:
        untaken.clear()
    if errors:
        raise errors[min(errors)]
    return results


class _Turns:
    def __init__(self, count: int) -> None:
        self.count, self.wanted_by, self._free = count, list[None](), threading.Semaphore(count)

    def __enter__(self) -> None:
        self.wanted_by.append(None)
        self._free.acquire()

    def __exit__(self, *error: object) -> None:
        self._free.release()
        self.wanted_by.pop()


def taking_turns(threads: int, turns: int) -> Executor:
    """Only `turns` of these threads are within `turn()` at once. Others may wait for a disk."""
    shared = _Turns(turns)
    return Executor(threads, "arrowtok-task", lambda: setattr(_own, "turns", shared))


def turn() -> contextlib.AbstractContextManager[object]:
    return getattr(_own, "turns", contextlib.nullcontext())


def share_of_turns() -> int:
    """How many cores this thread may use. It is more than one when few tasks are left."""
    turns = getattr(_own, "turns", None)
    return turns.count // max(len(turns.wanted_by), 1) if turns else 1


@contextlib.contextmanager
def running_ahead(items: Iterator[Result]) -> Iterator[Iterator[Result]]:
    """The same items and errors, made in a thread a little before they are asked for."""

    def results() -> Iterator[Result]:
        pending = deque(thread.submit(next, items, None) for _ in range(ITEMS_AHEAD))
        while (item := pending.popleft().result()) is not None:
            pending.append(thread.submit(next, items, None))
            yield item

    with Executor(1, "arrowtok-stream") as thread:
        yield results()
