"""A thread pool that keeps working when the system refuses to start more threads.

The standard library's executor raises in that case, with the work already in its queue.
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
    """A thread pool for one caller. If no thread can start, `submit` does the work itself.

    Leaving its `with` block cancels the work that has not begun, and waits for the rest.
    """

    def __init__(
        self, max_threads: int, name: str, initializer: Callable[[], None] = lambda: None
    ) -> None:
        self._max_threads, self._name, self._initializer = max_threads, name, initializer
        self._threads: list[threading.Thread] = []
        self._queue: SimpleQueue[Any] = SimpleQueue()

    def submit(self, work: Callable[..., Result], *arguments: Any) -> Future[Result]:
        if len(self._threads) < self._max_threads:
            try:
                thread = threading.Thread(target=self._serve, name=self._name, daemon=True)
                thread.start()
                self._threads.append(thread)
            except (RuntimeError, MemoryError):
                self._max_threads = len(self._threads)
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
        self._initializer()
        for request in iter(self._queue.get, None):
            _run(*request)
            del request  # or its result would stay in memory until the next


def _run(future: Future[Result], work: Callable[..., Result], arguments: Any) -> None:
    try:
        future.set_result(work(*arguments))
    except BaseException as error:
        future.set_exception(error)
