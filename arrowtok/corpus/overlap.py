"""Lets the stages of a stream work at the same time."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")

ITEMS_AHEAD = 2


@contextmanager
def running_ahead(items: Iterator[Item]) -> Iterator[Iterator[Item]]:
    """The same items and errors, made in a thread a little before they are asked for."""
    thread = ThreadPoolExecutor(1, "arrowtok-stream")

    def results() -> Iterator[Item]:
        pending = deque(thread.submit(next, items, None) for _ in range(ITEMS_AHEAD))
        while (item := pending.popleft().result()) is not None:
            pending.append(thread.submit(next, items, None))
            yield item

    try:
        yield results()
    finally:
        thread.shutdown(cancel_futures=True)
