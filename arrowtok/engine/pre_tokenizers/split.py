"""Splitting: a matcher finds delimiters, and a behaviour says what becomes of them."""

from itertools import product
from typing import Literal, Protocol

import numpy as np

from arrowtok import spec
from arrowtok.engine.pre_tokenizers.divided import PARTED, Divided
from arrowtok.engine.window import Seam
from arrowtok.kernels.arrays import Bitmap, Bytes
from arrowtok.kernels.edges import UNLIMITED, join, mark_runs
from arrowtok.kernels.sets import SCRATCH_BYTES, mark_members
from arrowtok.tables.lookups import build_character_set
from arrowtok.unicode.sets import CharSet

Sides = tuple[bool | None, bool | None]


class Matcher(Protocol):
    @property
    def path(self) -> str: ...

    def mark(self, text: Bytes, walls: Bitmap, edges: Bitmap, inside: Bitmap | None) -> None:
        """Marks both ends of each match in `edges`, and each of its bytes in `inside`."""

    def at_seam(self, left: str, right: str) -> Sides | None:
        """Whether a match ends, and whether one begins, between them; None if one might cross."""


class Runs:
    """Matches `[characters]{1,most}`, 64 bytes a step."""

    path = "vector"

    def __init__(self, characters: CharSet, most: int = UNLIMITED) -> None:
        self._characters, self._most = characters, most
        self._table = build_character_set(characters)

    def mark(self, text: Bytes, walls: Bitmap, edges: Bitmap, inside: Bitmap | None) -> None:
        inside = np.zeros(len(walls), np.int64) if inside is None else inside
        mark_members(self._table, text, np.empty(SCRATCH_BYTES, np.uint8), inside)
        mark_runs(text, inside, walls, self._most, edges)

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

    def __call__(self, divided: Divided) -> Divided:
        window, walls, removed = divided
        starts = walls.copy()
        if self._removes is None and self._joins is None:
            self._matcher.mark(window.text, walls, starts, None)
            return Divided(window, starts, removed)
        inside = np.zeros(len(walls), np.int64)
        self._matcher.mark(window.text, walls, starts, inside)
        if self._joins is not None:
            join(inside, walls, *self._joins, starts)
            return Divided(window, starts, removed)
        if not self._removes:
            inside, size = ~inside, len(window.text)
            inside[size >> 6] &= (1 << (size & 63)) - 1
        return Divided(window, starts, inside if removed is None else inside | removed)

    def carry(self, seam: Seam) -> Seam | Literal["parted"] | None:
        sides = self._matcher.at_seam(*seam)
        if sides is None:
            return None
        cases = product(*([False, True] if side is None else [side] for side in sides))
        parts = {any(case) and case != self._joins for case in cases}
        return None if len(parts) > 1 else PARTED if True in parts else seam
