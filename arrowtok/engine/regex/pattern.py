"""A compiled pattern, and the proof that text can be split between two characters."""

import numpy as np

from arrowtok.engine.regex.alphabet import TooComplexError
from arrowtok.engine.regex.fallback import Fallback
from arrowtok.engine.regex.tables import compile_automaton
from arrowtok.engine.regex.tree import Node, can_be_empty
from arrowtok.kernels.runtime.steps import Step
from arrowtok.kernels.split.automaton import DEAD, END, PAGE, Automaton, find_by_attempts
from arrowtok.kernels.split.automaton_walk import find_by_walk, mark_by_walk
from arrowtok.kernels.split.matches import mark_from_spans

Verdict = tuple[bool | None, bool | None] | None


class Pattern:
    """Finds matches in read-only, valid UTF-8. Each segment of the text is searched on its own."""

    def __init__(self, tree: Node, source: str) -> None:
        self.tree, self.source, self.can_match_empty = tree, source, can_be_empty(tree)
        self._verdicts: dict[tuple[int, int], Verdict] = {}
        self._matcher: Automaton | Fallback
        try:
            self._matcher = compile_automaton(tree)
        except TooComplexError:
            self._matcher = Fallback(tree, source)
        self.automaton = self._matcher if isinstance(self._matcher, Automaton) else None
        self.path = "automaton" if self.automaton else "regex"

    def finder(self) -> Step:
        """Returns a step that implements `find_spans`."""
        if isinstance(self._matcher, Fallback):
            return self._matcher.finder()
        return (find_by_attempts if self.can_match_empty else find_by_walk)(self._matcher)

    def marker(self) -> Step:
        """Returns a step that implements `mark_matches`."""
        if self.automaton and not self.can_match_empty:
            return mark_by_walk(self.automaton)
        return mark_from_spans(self.finder())

    def at_boundary(self, left: str, right: str) -> Verdict:
        """Returns whether `left` is inside a match, and whether `right` begins one.

        Each answer is None if it depends on the surrounding text. The whole result is None unless
        splitting the text between the two characters is proved to change no match.
        """
        if not self.automaton or self.can_match_empty:
            return None
        pair = _class_of(self.automaton, left), _class_of(self.automaton, right)
        if pair not in self._verdicts:
            self._verdicts[pair] = _analyze_boundary(self.automaton, *pair)
        return self._verdicts[pair]


def _class_of(automaton: Automaton, character: str) -> int:
    page, place = divmod(ord(character), PAGE)
    return int(automaton.classes[automaton.pages[page] + place])


def _analyze_boundary(automaton: Automaton, left: int, right: int) -> Verdict:
    """Computes `Pattern.at_boundary` for two classes, if no match can be empty."""
    width = len(automaton.starts)
    moves = automaton.moves.reshape(-1, width) // width
    accepts = automaton.accepts.reshape(-1, width).astype(bool)
    starts = automaton.starts // width

    # Whatever attempt has just consumed `left` must take `right` for the end of the text, and
    # the attempt that begins at `right` must take `left` for the beginning.
    arrived = moves[:, left]
    opened = moves[starts[END], right]
    if (
        (moves[arrived, right] != DEAD).any()
        or (accepts[arrived, right] != accepts[arrived, END]).any()
        or moves[starts[left], right] != opened
    ):
        return None

    # Unless an earlier match covers `left`, an attempt begins at it.
    always_inside = accepts[moves[starts, left], END].all()
    never_inside = not accepts[arrived, END].any()
    always_begins = _certain_to_match(moves, accepts)[opened]
    return _decided(always_inside, never_inside), _decided(always_begins, opened == DEAD)


def _certain_to_match(moves: np.ndarray, accepts: np.ndarray) -> np.ndarray:
    """Returns, for each state, whether an attempt in it succeeds whatever follows."""
    certain = accepts[:, END]
    while True:
        narrowed = certain & (accepts | certain[moves]).all(axis=1)
        if (narrowed == certain).all():
            return certain
        certain = narrowed


def _decided(always: object, never: object) -> bool | None:
    return True if always else False if never else None
