"""A worker's scratch memory: steps take arrays from it in turn, and each window starts it afresh.

A step that cannot go on raises. Python then mends the cause, and runs the window again.
"""

from typing import Any

from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.runtime.jit import builtin

Scratch = Int64s

# Its first words.
TOP = 0  # the first free word
NOTE = 1  # a detail of what was last raised
TEXT_ROOM = 2  # the least room that a normalizer gets for its text
MOST_TEXT = 3  # the longest that a window's text may become
ROW, USED = 4, 5  # how far the job has come, in rows and in ids
WINDOW_END = 6  # the row after the current window
HEADER = 8

LINE = 8  # words; arrays start on cache lines


class NoRoomError(Exception):
    """The scratch must have scratch[TOP] words, or scratch[TEXT_ROOM] has been raised."""


class TooLongError(Exception):
    """A window's text would pass scratch[MOST_TEXT]."""


@builtin
def empty(scratch: Scratch, shape: Any, item: Any) -> Any:
    """As NumPy's. Raises NoRoomError."""


@builtin
def zeros(scratch: Scratch, shape: Any, item: Any) -> Any:
    """As NumPy's. Raises NoRoomError."""


@builtin
def read_only(array: Any) -> Any:
    """The same array, with the type of one that cannot be assigned to."""


@builtin
def throw(error: type[Exception]) -> None:
    """`raise`, which without Numba's rewrites and runtime would not compile."""
