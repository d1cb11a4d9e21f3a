"""Divides Unicode into classes: characters that no set in a pattern tells apart share one."""

import numpy as np

from arrowtok.engine.regex.tree import Node, descendants
from arrowtok.engine.unicode.sets import CODE_POINTS, CharSet
from arrowtok.kernels.arrays import Bytes, Int32s, frozen
from arrowtok.kernels.split.automaton import PAGE

MAX_CLASSES = 255


class TooComplexError(Exception):
    """The pattern is too complex for this kind of matcher, so the caller takes a slower one."""


class Alphabet:
    """A pattern's equivalence classes of characters.

    They are numbered from 1, because class END stands for the edge of a segment.
    """

    def __init__(self, tree: Node) -> None:
        sets = list(dict.fromkeys(node for node in descendants(tree) if isinstance(node, CharSet)))
        if len(sets) > 2 * MAX_CLASSES:
            raise TooComplexError
        # Between two neighbouring edges, every set is constant.
        self._starts = np.array(
            sorted({0}.union(*(members.edges for members in sets)) - {CODE_POINTS})
        )
        membership = np.array([members.holds(self._starts) for members in [~CharSet(), *sets]])
        numbers: dict[bytes, int] = {}
        classes = [numbers.setdefault(row.tobytes(), len(numbers) + 1) for row in membership.T]
        if len(numbers) > MAX_CLASSES:
            raise TooComplexError
        self._classes = np.array(classes, np.uint8)
        self.size = len(numbers) + 1
        self.classes_in = {
            members: frozenset(self._classes[row].tolist())
            for members, row in zip(sets, membership[1:], strict=True)
        }

    def classify(self, codes: Int32s) -> Bytes:
        return self._classes[np.searchsorted(self._starts, codes, "right") - 1]

    def characters_in(self, classes: Bytes) -> CharSet:
        membership = np.isin(self._classes, classes)
        lasts = np.append(self._starts[1:], CODE_POINTS) - 1
        return CharSet.from_ranges(
            zip(self._starts[membership].tolist(), lasts[membership].tolist(), strict=True)
        )

    def to_paged_table(self) -> tuple[Int32s, Bytes]:
        """Returns (pages, classes), to be read as classes[pages[code // PAGE] + code % PAGE]."""
        flat = np.repeat(self._classes, np.diff(self._starts, append=CODE_POINTS)).tobytes()
        places: dict[bytes, int] = {}
        pages = [
            places.setdefault(flat[code : code + PAGE], len(places) * PAGE)
            for code in range(0, CODE_POINTS, PAGE)
        ]
        return frozen(np.array(pages, np.int32)), np.frombuffer(b"".join(places), np.uint8)
