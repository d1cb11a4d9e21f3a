"""Splitting: a matcher finds delimiters, and a behaviour says what becomes of them."""

from itertools import product
from typing import Literal, Protocol

from arrowtok.engine.lookups import build_character_set
from arrowtok.engine.unicode.sets import CharSet
from arrowtok.engine.window import PARTED, Seam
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
    @property
    def path(self) -> str: ...

    def marker(self) -> Step:
        """It implements `kernels.matches.mark`."""

    def at_seam(self, left: str, right: str) -> Sides | None:
        """Whether a match ends, and whether one begins, between them; None if one might cross."""


class Runs:
    """Matches `[characters]{1,most}`, 64 bytes a step."""

    path = "vector"

    def __init__(self, characters: CharSet, most: int = UNLIMITED) -> None:
        self._characters, self._most = characters, most
        self._table = build_character_set(characters)

    def marker(self) -> Step:
        return mark_set(self._table, self._most)

    def at_seam(self, left: str, right: str) -> Sides | None:
        sides = ord(left) in self._characters, ord(right) in self._characters
        return None if all(sides) and self._most != 1 else sides


class Split:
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
        kinds = {None: NEITHER, True: MATCHES, False: GAPS}
        behavior = Behavior(
            *(kinds[kind] for kind in (self._removes, *(self._joins or [None] * 2)))
        )
        return split(self._matcher.marker(), behavior)

    def carry(self, seam: Seam) -> Seam | Literal["parted"] | None:
        sides = self._matcher.at_seam(*seam)
        if sides is None:
            return None
        cases = product(*([False, True] if side is None else [side] for side in sides))
        parts = {any(case) and case != self._joins for case in cases}
        return None if len(parts) > 1 else PARTED if True in parts else seam
