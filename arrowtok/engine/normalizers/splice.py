"""The normalizers that put one string in the place of spans: Replace, Prepend and Strip."""

import numpy as np

from arrowtok.engine import regex
from arrowtok.engine.interfaces import Boundary
from arrowtok.engine.unicode.sets import CharSet, rust_set
from arrowtok.kernels.arrays import Bytes, as_bytes, frozen
from arrowtok.kernels.normalize.splice import (
    BYTE_AFTER,
    BYTE_BEFORE,
    find_margins,
    find_starts,
    splice,
)
from arrowtok.kernels.runtime.steps import Step
from arrowtok.loading import spec


class Replace:
    name = "Replace"

    def __init__(self, replace: spec.Replace) -> None:
        self._pattern = regex.from_spec(replace.pattern)
        self._content = replace.content
        self.path: str = self._pattern.path

    def step(self) -> Step:
        return splice(self._pattern.finder(), as_bytes(self._content.encode()), BYTE_BEFORE)

    def map_boundary(self, boundary: Boundary) -> Boundary | None:
        sides = None if self._pattern.can_match_empty else self._pattern.at_boundary(*boundary)
        if sides is None:
            return None
        left = _character_after(sides[0], self._content[-1:], boundary.left)
        right = _character_after(sides[1], self._content[:1], boundary.right)
        return Boundary(left, right) if left and right else None


class Prepend:
    name = "Prepend"
    path = "kernel"

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def step(self) -> Step:
        return splice(find_starts(), as_bytes(self._prefix.encode()), BYTE_AFTER)

    def map_boundary(self, boundary: Boundary) -> Boundary | None:
        return boundary


class Strip:
    name = "Strip"
    path = "kernel"

    def __init__(self, strip: spec.Strip) -> None:
        whitespace = rust_set("whitespace")
        self._stripped = whitespace if strip.strip_left or strip.strip_right else CharSet()
        members = frozen(whitespace.holds(np.arange(whitespace.edges[-1])).astype(np.uint8))
        self._left: Bytes = members if strip.strip_left else members[:0]
        self._right: Bytes = members if strip.strip_right else members[:0]

    def step(self) -> Step:
        return splice(find_margins(self._left, self._right), as_bytes(b""), BYTE_BEFORE)

    def map_boundary(self, boundary: Boundary) -> Boundary | None:
        # Whitespace on the right either stays, or goes with all that follows it.
        return None if ord(boundary.left) in self._stripped else boundary


def _character_after(is_match: bool | None, replacement: str, character: str) -> str:
    """Returns the character that a replacement leaves at a boundary, or "" if that is unknown."""
    if is_match is None:
        return character if character == replacement else ""
    return replacement if is_match else character
