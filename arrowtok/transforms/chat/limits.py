"""How long a template may run on one conversation, and how much it may write.

The limits stop a template that runs away. They are far above what published ones need.
"""

import itertools
import threading
import time
from typing import Any

SECONDS = 5.0  # of processor time
SECONDS_PER_PAIR = 1e-5  # of messages, since some templates look at all others for each
PROBE_SECONDS = 0.25
CHARACTERS = 1 << 24
CHARACTERS_PER_INPUT = 8  # for each character of the conversation
_TICKS = (False,) * 127 + (True,)  # the limits are checked at every 128th

_thread = threading.local()


class LimitError(Exception):
    """A template exceeded a limit. The message completes "the chat template ..."."""


class Budget:
    """The time and size left to one rendering. A new one becomes its thread's budget."""

    __slots__ = ("_deadline", "_input", "_max_size", "_seconds", "size", "ticks")

    def __init__(self, seconds: float, input: Any) -> None:
        self._seconds, self._input = seconds, input
        self._deadline, self._max_size = 0.0, CHARACTERS
        self.size = 0  # the characters written so far
        self.ticks = itertools.cycle(_TICKS)
        _thread.budget = self

    def check(self) -> None:
        self._deadline = self._deadline or time.thread_time() + self._seconds
        if time.thread_time() > self._deadline:
            raise LimitError(f"runs for over {self._seconds:.2g} seconds on one conversation")
        self.check_size(self.size)

    def check_size(self, size: int) -> None:
        if size > self._max_size == CHARACTERS:
            self._max_size += CHARACTERS_PER_INPUT * len(repr(self._input))
        if size > self._max_size:
            raise LimitError(f"makes over {self._max_size:,} characters of one conversation")


def seconds_for(messages: int) -> float:
    """The time limit for a conversation of this many messages."""
    return SECONDS + SECONDS_PER_PAIR * messages**2


def tick() -> None:
    """Counts a call of a macro, and now and then checks the limits. Loops have this inline."""
    if next(_thread.budget.ticks):
        _thread.budget.check()


def check_size(size: int) -> None:
    if size > CHARACTERS:
        _thread.budget.check_size(size)


def limit_size(value: Any) -> Any:
    """Returns a value after checking its size, since a template may double it again and again."""
    if type(value) is str or type(value) is list:
        check_size(len(value))
    return value


def check_product(operator: str, left: Any, right: Any) -> None:
    """Checks the size that `*` or `**` would give, before it is computed."""
    if operator == "**" and isinstance(left, int) and isinstance(right, int):
        check_size(64 * left.bit_length() * right)
    elif isinstance(left, int) and isinstance(right, int):
        check_size(64 * (left.bit_length() + right.bit_length()))
    for items, times in (left, right), (right, left):
        if isinstance(items, str | list | tuple) and isinstance(times, int):
            check_size(len(items) * times)
