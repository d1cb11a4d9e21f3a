"""Splitting: a matcher finds delimiters, and a behaviour says what becomes of them."""

from itertools import product
from typing import Literal, Protocol

from arrowtok.engine.interfaces import ALWAYS_SPLIT, Boundary
from arrowtok.engine.lookups import build_character_set
from arrowtok.engine.unicode.sets import CharSet
from arrowtok.kernels.runtime.steps import Step
from arrowtok.kernels.split.edges import (
    GAPS,
    MATCHES,
    NEITHER,
    UNLIMITED,
    Behavior,
    mark_set,
    split,
)
from arrowtok.loading import spec

Sides = tuple[bool | None, bool | None]


class Matcher(Protocol):
    """Finds the delimiters of a Split."""

    @property
    def path(self) -> str: ...

    def marker(self) -> Step:
        """Returns a step that implements `mark_matches`."""

    def at_boundary(self, left: str, right: str) -> Sides | None:
        """Returns (a match ends, a match begins) between the characters `left` and `right`.

        Returns None if a match might cross the boundary.
        """


class Runs:
    """Matches `[characters]{1,max_count}`, 64 bytes a step."""

    path = "vector"

    def __init__(self, characters: CharSet, max_count: int = UNLIMITED) -> None:
        self._characters, self._max_count = characters, max_count
        self._table = build_character_set(characters)

    def marker(self) -> Step:
        return mark_set(self._table, self._max_count)

    def at_boundary(self, left: str, right: str) -> Sides | None:
        sides = ord(left) in self._characters, ord(right) in self._characters
        return None if all(sides) and self._max_count != 1 else sides


class Split:
    """The stage that splits pieces at a matcher's matches."""

    def __init__(
        self, name: str, matcher: Matcher, behavior: spec.Behavior, invert: bool = False
    ) -> None:
        self.name, self.path, self._matcher = name, matcher.path, matcher
        # Whether it is the matches or the gaps that go, if any do.
        self._removes = not invert if behavior == "Removed" else None
        # Which neighbours become one piece: (is the left a match, is the right).
        self._joins = {
            "MergedWithPrevious": (invert, not invert),
            "MergedWithNext": (not invert, invert),
            "Contiguous": (True, True),
        }.get(behavior)

    def step(self) -> Step:
        codes = {None: NEITHER, True: MATCHES, False: GAPS}
        behavior = Behavior(
            *(codes[side] for side in (self._removes, *(self._joins or [None] * 2)))
        )
        return split(self._matcher.marker(), behavior)

    def map_boundary(self, boundary: Boundary) -> Boundary | Literal["split"] | None:
        sides = self._matcher.at_boundary(*boundary)
        if sides is None:
            return None
        cases = product(*([False, True] if side is None else [side] for side in sides))
        outcomes = {any(case) and case != self._joins for case in cases}
        return None if len(outcomes) > 1 else ALWAYS_SPLIT if True in outcomes else boundary
