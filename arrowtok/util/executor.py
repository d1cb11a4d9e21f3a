"""Threads for work that is handed in piece by piece, as many as the system will give.

When it refuses one, the standard library's executor raises, with the work already in its queue.
"""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any, Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Executor:
    """For one caller. With no thread at all, `submit` does the work itself.

    Leaving its block cancels what has not begun, and waits for the rest.
    """

    def __init__(self, most: int, name: str, prepare: Callable[[], None] = lambda: None) -> None:
        self._most, self._name, self._prepare = most, name, prepare
        self._threads: list[threading.Thread] = []
        self._queue: SimpleQueue[Any] = SimpleQueue()

    def submit(self, work: Callable[..., Result], *arguments: Any) -> Future[Result]:
        if len(self._threads) < self._most:
            try:
                thread = threading.Thread(target=self._serve, name=self._name, daemon=True)
                thread.start()
                self._threads.append(thread)
            except (RuntimeError, MemoryError):
                self._most = len(self._threads)
        future: Future[Result] = Future()
        if self._threads:
            self._queue.put((future, work, arguments))
        else:
            future.set_result(work(*arguments))
        return future

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        return map(Future.result, [self.submit(work, item) for item in items])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with contextlib.suppress(Empty):
            while True:
                self._queue.get_nowait()[0].cancel()
        for _ in self._threads:
            self._queue.put(None)
        for thread in self._threads:
            thread.join()

    def _serve(self) -> None:
        self._prepare()
        for order in iter(self._queue.get, None):
            _carry_out(*order)
            del order  # or its result would stay in memory until the next


def _carry_out(future: Future[Result], work: Callable[..., Result], arguments: Any) -> None:
    try:
        future.set_result(work(*arguments))
    except BaseException as error:
        future.set_exception(error)
