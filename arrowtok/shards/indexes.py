"""The indexes that a reader is given."""

import operator

from arrowtok.errors import InputError, InputTypeError


class OutOfRangeError(InputError, IndexError):
    """A loop over the rows ends on it."""


def checked_index(index: int, count: int, noun: str) -> int:
    """Counted from the start, even if `index` is negative."""
    try:
        index = operator.index(index)
    except TypeError:
        raise InputTypeError(f"a {noun} is chosen by one integer, not {index!r:.60}") from None
    if not -count <= index < count:
        raise OutOfRangeError(f"there is no {noun} {index:,}: there are {count:,}, counted from 0")
    return index % count
