"""A compiled pattern, and what the engine asks of it."""

from arrowtok.engine.regex.alphabet import TooComplexError
from arrowtok.engine.regex.fallback import Fallback
from arrowtok.engine.regex.seams import Verdict, class_of, judge_seam
from arrowtok.engine.regex.tables import compile_automaton
from arrowtok.engine.regex.tree import Node, can_be_empty
from arrowtok.kernels.runtime.steps import Step
from arrowtok.kernels.split.automaton import Automaton, find_by_attempts
from arrowtok.kernels.split.automaton_walk import find_by_walk, mark_by_walk
from arrowtok.kernels.split.matches import mark_found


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
        """It implements `kernels.matches.find_spans`."""
        if isinstance(self._matcher, Fallback):
            return self._matcher.finder()
        return (find_by_attempts if self.can_match_empty else find_by_walk)(self._matcher)

    def marker(self) -> Step:
        """It implements `kernels.matches.mark`."""
        if self.automaton and not self.can_match_empty:
            return mark_by_walk(self.automaton)
        return mark_found(self.finder())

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
