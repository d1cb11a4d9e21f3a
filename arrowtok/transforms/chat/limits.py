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
CHARACTERS_PER_INPUT = 8  # for each character of the conversation
TICKS_PER_CHECK = 128

_thread = threading.local()


class LimitError(Exception):
    """A template exceeded a limit. The message completes "the chat template ..."."""


class Budget:
    """The time and size left to one rendering. A new one becomes its thread's budget."""

    __slots__ = (
        "_counted",
        "_deadline",
        "_fragments",
        "_input",
        "_max_size",
        "_seconds",
        "_size",
        "ticks",
    )

    def __init__(self, seconds: float, input: Any, fragments: list[str]) -> None:
        self._seconds, self._input, self._fragments = seconds, input, fragments
        self._deadline, self._max_size = 0.0, CHARACTERS
        self._counted = self._size = self.ticks = 0
        _thread.budget = self

    def check(self) -> None:
        self._deadline = self._deadline or time.thread_time() + self._seconds
        if time.thread_time() > self._deadline:
            raise LimitError(f"runs for over {self._seconds:.2g} seconds on one conversation")
        self.count_output()

    def count_output(self) -> None:
        self._size += sum(map(len, self._fragments[self._counted :]))
        self._counted = len(self._fragments)
        if self._size > CHARACTERS:
            self.check_size(self._size)

    def check_size(self, size: int) -> None:
        if size > self._max_size == CHARACTERS:
            self._max_size += CHARACTERS_PER_INPUT * len(repr(self._input))
        if size > self._max_size:
            raise LimitError(f"makes over {self._max_size:,} characters of one conversation")


def seconds_for(messages: int) -> float:
    """The time limit for a conversation of this many messages."""
    return SECONDS + SECONDS_PER_PAIR * messages**2


def tick() -> None:
    """Counts a round of a loop or a call of a macro, and now and then checks the limits."""
    budget = _thread.budget
    budget.ticks += 1
    if not budget.ticks % TICKS_PER_CHECK:
        budget.check()


def check_size(size: int) -> None:
    if size > CHARACTERS:
        _thread.budget.check_size(size)


def limit_size(value: Any) -> Any:
    """Returns a value after checking its size, since a template may double it again and again."""
    if type(value) in (str, list):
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
