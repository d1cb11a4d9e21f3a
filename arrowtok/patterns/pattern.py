"""A compiled pattern, and what the engine asks of it."""

import numpy as np

from arrowtok.kernels import automaton as attempts
from arrowtok.kernels import automaton_walk as walking
from arrowtok.kernels.arrays import Bitmap, Bytes, Int64s
from arrowtok.kernels.automaton import Automaton
from arrowtok.kernels.bitmaps import new_bitmap, set_bits
from arrowtok.kernels.positions import OVERHANG, list_bits
from arrowtok.patterns.alphabet import TooComplexError
from arrowtok.patterns.fallback import Fallback
from arrowtok.patterns.seams import Verdict, class_of, judge_seam
from arrowtok.patterns.tables import compile_automaton
from arrowtok.patterns.tree import Node, can_be_empty
from arrowtok.unicode.sets import CharSet

_UNWANTED: Bitmap = np.empty(0, np.int64)


class Pattern:
    """Finds matches in read-only, valid UTF-8. Each segment of the text is searched on its own."""

    def __init__(self, tree: Node, source: str) -> None:
        self.tree, self.can_match_empty = tree, can_be_empty(tree)
        self._verdicts: dict[tuple[int, int], Verdict] = {}
        self._matcher: Automaton | Fallback
        try:
            self._matcher = compile_automaton(tree)
        except TooComplexError:
            self._matcher = Fallback(tree, source)
        self.automaton = self._matcher if isinstance(self._matcher, Automaton) else None
        self.path = "automaton" if self.automaton else "regex"
        # One range of ASCII characters, such as " " or [0-9], needs no table.
        simple = isinstance(tree, CharSet) and len(tree.edges) == 2 and tree.edges[1] <= 0x80
        self._byte_range = tree.ranges[0] if isinstance(tree, CharSet) and simple else None

    def find(self, text: Bytes, bounds: Int64s) -> tuple[Int64s, Int64s, Int64s]:
        """(begins, ends, first): the matches in text[bounds[i] : bounds[i + 1]] are those from
        first[i] up to first[i + 1]. The bounds cover the text.

        As in the reference, an empty segment has no match, and no empty match touches the end
        of the match before it.
        """
        if isinstance(self._matcher, Fallback):
            return self._matcher.find(text, bounds)
        if self.can_match_empty:
            spans = np.empty((2, len(text) + len(bounds)), np.int64)
            first = np.empty(len(bounds), np.int64)
            count = attempts.find_matches(self._matcher, text, bounds, spans[0], spans[1], first)
            return spans[0, :count], spans[1, :count], first
        begin_bits = new_bitmap(len(text))
        if self._byte_range:
            count = walking.mark_bytes(text, *self._byte_range, begin_bits)
            begins = _positions(begin_bits, count)
            return begins, begins + 1, begins.searchsorted(bounds)
        walls, end_bits = new_bitmap(len(text)), new_bitmap(len(text))
        set_bits(walls, bounds)
        count = _walk(self._matcher, text, walls, begin_bits, end_bits, _UNWANTED)
        begins = _positions(begin_bits, count)
        return begins, _positions(end_bits, count), begins.searchsorted(bounds)

    def mark(self, text: Bytes, walls: Bitmap, edges: Bitmap, inside: Bitmap | None) -> None:
        """Sets a bit in `edges` where each match begins and ends, and in `inside` for each of
        its bytes. `walls` has a bit where each segment starts, and one at len(text)."""
        inside = _UNWANTED if inside is None else inside
        if self.automaton and not self.can_match_empty:
            _walk(self.automaton, text, walls, edges, edges, inside)
        else:
            bits = np.unpackbits(walls.view(np.uint8), count=len(text) + 1, bitorder="little")
            begins, ends, _ = self.find(text, np.flatnonzero(bits))
            walking.mark_spans(begins, ends, edges, inside)

    def at_seam(self, left: str, right: str) -> Verdict:
        """None, unless a cut between these two characters is proved to change no match.

        Then: (whether `left` is inside a match, whether `right` begins one), each None if that
        depends on the text around them.
        """
        if not self.automaton or self.can_match_empty:
            return None
        pair = class_of(self.automaton, left), class_of(self.automaton, right)
        if pair not in self._verdicts:
            self._verdicts[pair] = judge_seam(self.automaton, *pair)
        return self._verdicts[pair]


def _walk(
    automaton: Automaton, text: Bytes, walls: Bitmap, begins: Bitmap, ends: Bitmap, inside: Bitmap
) -> int:
    labels = np.zeros(len(text) + 1, np.uint8)
    walking.label_text(automaton, text, walls, labels)
    return walking.mark_labels(labels, begins, ends, inside)


def _positions(bitmap: Bitmap, count: int) -> Int64s:
    positions = np.empty(count + OVERHANG, np.int32)
    list_bits(bitmap, positions)
    return positions[:count].astype(np.int64)
