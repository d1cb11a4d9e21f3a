"""Retries requests that fail with a transient error, and lets Ctrl-C interrupt them."""

import re
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

Result = TypeVar("Result")

WAITS = 0.5, 1, 2, 4, 8  # seconds
MAX_RETRY_AFTER = 60  # seconds
POLL_SECONDS = 0.1
RETRYABLE_STATUSES = {408, 429, *range(500, 600)}


def with_retries(
    request: Callable[[], Result], is_transient: Callable[[Exception], bool] = lambda error: False
) -> Result:
    """Calls `request`, and retries it with backoff after a retryable HTTP status.

    `is_transient` decides whether to retry an error that has no status.
    """
    for wait in WAITS:
        try:
            return request()
        except Exception as error:
            status = get_http_status(error)
            if not (status in RETRYABLE_STATUSES if status else is_transient(error)):
                raise
            deadline = time.monotonic() + max(wait, min(_retry_after(error), MAX_RETRY_AFTER))
        while (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, POLL_SECONDS))
            _raise_if_interrupted()
    return request()


def call_interruptibly(request: Callable[[], Result]) -> Result:
    """Calls `request` on another thread, so that Ctrl-C works while it blocks in native code."""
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
        _raise_if_interrupted()
    return future.result()


def _raise_if_interrupted() -> None:
    """Raises on one of our threads if the main thread, which alone gets Ctrl-C, is handling it."""
    if threading.current_thread().name.startswith("arrowtok"):
        handled: Any = sys._current_exceptions().get(threading.main_thread().ident or 0)
        # It is a tuple before Python 3.12.
        if isinstance(handled[1] if isinstance(handled, tuple) else handled, KeyboardInterrupt):
            raise KeyboardInterrupt


def _retry_after(error: Exception) -> int:
    """Returns the seconds that the server's headers ask the client to wait, or 0."""
    headers = getattr(_find_response(error), "headers", None) or {}
    if (seconds := headers.get("Retry-After", "")).isdecimal():
        return int(seconds)
    reset = re.search(r"\br=0; *t=(\d+)", headers.get("RateLimit", ""))  # as the Hub sends it
    return int(reset[1]) if reset else 0


def get_http_status(error: BaseException) -> int | None:
    """Returns the HTTP status behind an error, or None if no server answered."""
    return _status(_find_response(error))


def _find_response(error: BaseException | None) -> Any:
    """Finds the object that has the HTTP status: the error, its response, or its cause's."""
    if error is None:
        return None
    for holder in error, getattr(error, "response", None):
        if _status(holder):
            return holder
    return _find_response(error.__cause__)


def _status(holder: Any) -> int | None:
    return getattr(holder, "status_code", None) or getattr(holder, "status", None)
