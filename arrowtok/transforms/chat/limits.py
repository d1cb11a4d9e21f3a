"""How long a template may run on one conversation, and how much it may write.

The limits stop a template that runs away. They are far above what published ones need.
"""

import threading
import time
from typing import Any

SECONDS = 5.0  # of processor time
SECONDS_PER_PAIR = 1e-5  # of messages, since some templates look at all others for each
PROBE_SECONDS = 0.25
CHARACTERS = 1 << 24
CHARACTERS_PER_OWN = 8  # for each that it was given
TICKS_PER_LOOK = 128

_own = threading.local()


class LimitError(Exception):
    """Its message completes "the template ..."."""


class Budget:
    """That of the rendering which this thread has begun last."""

    __slots__ = (
        "_counted",
        "_deadline",
        "_given",
        "_most",
        "_pieces",
        "_seconds",
        "_size",
        "ticks",
    )

    def __init__(self, seconds: float, given: Any, pieces: list[str]) -> None:
        self._seconds, self._given, self._pieces = seconds, given, pieces
        self._deadline, self._most = 0.0, CHARACTERS
        self._counted = self._size = self.ticks = 0
        _own.budget = self

    def look(self) -> None:
        self._deadline = self._deadline or time.thread_time() + self._seconds
        if time.thread_time() > self._deadline:
            raise LimitError(f"runs for over {self._seconds:.2g} seconds on one conversation")
        self.count_output()

    def count_output(self) -> None:
        self._size += sum(map(len, self._pieces[self._counted :]))
        self._counted = len(self._pieces)
        if self._size > CHARACTERS:
            self.require(self._size)

    def require(self, size: int) -> None:
        if size > self._most == CHARACTERS:
            self._most += CHARACTERS_PER_OWN * len(repr(self._given))
        if size > self._most:
            raise LimitError(f"makes over {self._most:,} characters of one conversation")


def seconds_for(messages: int) -> float:
    return SECONDS + SECONDS_PER_PAIR * messages**2


def tick() -> None:
    """For each round of a loop, and each call of a macro."""
    budget = _own.budget
    budget.ticks += 1
    if not budget.ticks % TICKS_PER_LOOK:
        budget.look()


def require(size: int) -> None:
    if size > CHARACTERS:
        _own.budget.require(size)


def sized(value: Any) -> Any:
    """For a value that may be doubled again and again."""
    if type(value) in (str, list):
        require(len(value))
    return value


def require_product(operator: str, left: Any, right: Any) -> None:
    """Before `*` or `**` is worked out."""
    if operator == "**" and isinstance(left, int) and isinstance(right, int):
        require(64 * left.bit_length() * right)
    elif isinstance(left, int) and isinstance(right, int):
        require(64 * (left.bit_length() + right.bit_length()))
    for items, times in (left, right), (right, left):
        if isinstance(items, str | list | tuple) and isinstance(times, int):
            require(len(items) * times)
