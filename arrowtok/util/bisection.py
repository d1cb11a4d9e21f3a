"""Finds the rows that make an operation on a whole batch fail."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

Problem = TypeVar("Problem")


def failing_rows(
    rows: Any, problem_of: Callable[[Any], Problem | None], start: int = 0
) -> Iterator[tuple[int, Problem]]:
    """Yields the index and the problem of each row that fails alone, in order.

    `rows` is anything that can be sliced. `problem_of` gives None for a slice that is fine, and
    only slices that fail are halved, so k bad rows among n cost about k log n calls.
    """
    if not len(rows) or (problem := problem_of(rows)) is None:
        return
    if len(rows) == 1:
        yield start, problem
        return
    half = len(rows) // 2
    yield from failing_rows(rows[:half], problem_of, start)
    yield from failing_rows(rows[half:], problem_of, start + half)
