"""Repeats a request that a web server may answer better a little later."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")

WAITS = 0.5, 1, 2, 4, 8  # seconds
LONGEST_WAIT = 60  # if the server asks for it
PASSING_STATUSES = 408, 429, 500, 502, 503, 504


def patiently(
    request: Callable[[], Result], is_passing: Callable[[Exception], bool] = lambda error: False
) -> Result:
    """`is_passing` judges the errors that have no status."""
    for wait in WAITS:
        try:
            return request()
        except Exception as error:
            status = status_of(error)
            if not (status in PASSING_STATUSES if status else is_passing(error)):
                raise
            asked = (getattr(_answer(error), "headers", None) or {}).get("Retry-After", "")
            time.sleep(min(max(int(asked), wait), LONGEST_WAIT) if asked.isdecimal() else wait)
    return request()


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
