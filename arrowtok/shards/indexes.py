"""Validates the index of a row, token or sample that a user asks for."""

import operator

from arrowtok.errors import InputError, InputTypeError


class OutOfRangeError(InputError, IndexError):
    """An index is out of range. As an IndexError, it also ends a `for` loop over the rows."""


def resolve_index(index: int, count: int, noun: str) -> int:
    """Checks an index into `count` items, and returns it counted from the start if negative."""
    try:
        index = operator.index(index)
    except TypeError:
        raise InputTypeError(f"a {noun} is chosen by one integer, not {index!r:.60}") from None
    if not -count <= index < count:
        raise OutOfRangeError(
            f"there is no {noun} {index:,}: the count is {count:,}, and indexes start at 0"
        )
    return index % count
