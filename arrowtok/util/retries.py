"""Repeats a request that a server may answer better a little later, and lets Ctrl-C end it."""

import re
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

Result = TypeVar("Result")

WAITS = 0.5, 1, 2, 4, 8  # seconds
LONGEST_WAIT = 60  # if the server asks for it
POLL_SECONDS = 0.1
RETRYABLE_STATUSES = {408, 429, *range(500, 600)}


def with_retries(
    request: Callable[[], Result], is_transient: Callable[[Exception], bool] = lambda error: False
) -> Result:
    """`is_transient` judges the errors that have no status."""
    for wait in WAITS:
        try:
            return request()
        except Exception as error:
            status = status_of(error)
            if not (status in RETRYABLE_STATUSES if status else is_transient(error)):
                raise
            deadline = time.monotonic() + max(wait, min(_asked_wait(error), LONGEST_WAIT))
        while (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, POLL_SECONDS))
            _follow_interrupt()
    return request()


def interruptibly(request: Callable[[], Result]) -> Result:
    """For a client that waits in native code, where Python handles no signal."""
    future: Future[Result] = Future()

    def serve() -> None:
        try:
            future.set_result(request())
        except Exception as error:
            future.set_exception(error)

    thread = threading.Thread(target=serve, name="arrowtok-native", daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(POLL_SECONDS)
        _follow_interrupt()
    return future.result()


def _follow_interrupt() -> None:
    """Only the main thread gets Ctrl-C, and it then waits for our other threads to end."""
    if threading.current_thread().name.startswith("arrowtok"):
        handled: Any = sys._current_exceptions().get(threading.main_thread().ident or 0)
        # It is a tuple before Python 3.12.
        if isinstance(handled[1] if isinstance(handled, tuple) else handled, KeyboardInterrupt):
            raise KeyboardInterrupt


def _asked_wait(error: Exception) -> int:
    headers = getattr(_answer(error), "headers", None) or {}
    if (asked := headers.get("Retry-After", "")).isdecimal():
        return int(asked)
    spent = re.search(r"\br=0; *t=(\d+)", headers.get("RateLimit", ""))  # as the Hub sends it
    return int(spent[1]) if spent else 0


def status_of(error: BaseException) -> int | None:
    """The HTTP status behind an error; None if no server answered."""
    return _status(_answer(error))


def _answer(error: BaseException | None) -> Any:
    """Some clients put the status on the error, and some on its response."""
    if error is None:
        return None
    for holder in error, getattr(error, "response", None):
        if _status(holder):
            return holder
    return _answer(error.__cause__)


def _status(holder: Any) -> int | None:
    return getattr(holder, "status_code", None) or getattr(holder, "status", None)
