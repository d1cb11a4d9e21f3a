"""A worker's scratch memory: steps take arrays from it in turn, and each window starts it afresh.

A step that cannot go on raises. Python then grows the memory, and runs the window again.
"""

from typing import Any

from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.runtime.decorators import builtin

Scratch = Int64s

# The words of the scratch's header.
TOP = 0  # the first free word
DETAIL = 1  # a detail of what was last raised
TEXT_ROOM = 2  # the least room that a normalizer gets for its text
MAX_TEXT = 3  # the longest that a window's text may become
ROW, USED = 4, 5  # how far the job has come, in rows and in ids
WINDOW_END = 6  # the row after the current window
HEADER = 8

LINE = 8  # words; arrays start on cache lines


class NoRoomError(Exception):
    """The scratch must grow to scratch[TOP] words, or scratch[TEXT_ROOM] has been increased."""


class TooLongError(Exception):
    """A window's text would pass scratch[MAX_TEXT]."""


@builtin
def empty(scratch: Scratch, shape: Any, item: Any) -> Any:
    """Allocates an uninitialized array in the scratch. Raises NoRoomError if it does not fit."""


@builtin
def zeros(scratch: Scratch, shape: Any, item: Any) -> Any:
    """Allocates an array of zeros in the scratch. Raises NoRoomError if it does not fit."""


@builtin
def read_only(array: Any) -> Any:
    """Returns a view of the array that is typed as read-only."""


@builtin
def throw(error: type[Exception]) -> None:
    """Raises an exception. A `raise` would not compile without Numba's rewrites and runtime."""
