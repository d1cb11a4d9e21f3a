"""Turns a pattern into a table that finds, in one pass, the match that backtracking would find.

A state is the list of NFA instructions that are still alive, best first, and the class of the
character before. A match is noticed one character late, on the move out of the place where it ends,
so that a lookahead of one character costs nothing.
"""

from collections.abc import Hashable
from typing import Generic, NamedTuple, TypeVar

from arrowtok.engine.regex.alphabet import TooComplexError
from arrowtok.engine.regex.nfa import Nfa
from arrowtok.kernels.split.automaton import DEAD

MAX_CELLS = 1 << 16  # so that a row's offset fits in 16 bits

Key = TypeVar("Key", bound=Hashable)


class StateNumbering(Generic[Key]):
    """Numbers a table's rows as they are discovered. A loop over `keys` meets the new ones too."""

    def __init__(self, width: int, first: Key) -> None:
        self.width, self.keys, self._numbers = width, [first], {first: 0}

    def number(self, key: Key) -> int:
        if key not in self._numbers:
            if (len(self.keys) + 1) * self.width > MAX_CELLS:
                raise TooComplexError
            self._numbers[key] = len(self.keys)
            self.keys.append(key)
        return self._numbers[key]


class Dfa(NamedTuple):
    moves: list[list[int]]  # [state][class]: the next state
    accepts: list[list[bool]]  # [state][class]: a match ends before this character
    starts: list[int]  # [class of the character before]: the state in which an attempt begins


def determinize(nfa: Nfa) -> Dfa:
    """Builds a DFA by subset construction. Raises TooComplexError if it grows too large."""
    behind_classes, ahead_classes = nfa.merge_classes(behind=True), nfa.merge_classes(behind=False)
    states: StateNumbering[tuple[tuple[int, ...], int]] = StateNumbering(nfa.alphabet.size, ((), 0))
    dfa = Dfa([], [], [states.number(((nfa.start,), previous)) for previous in behind_classes])
    for threads, behind in states.keys:
        explored = {ahead: nfa.closure(threads, behind, ahead) for ahead in set(ahead_classes)}
        row = []
        for char_class, ahead in enumerate(ahead_classes):
            consumers = explored[ahead][0]
            nfa.spend(len(consumers) // 8)
            alive = tuple(
                dict.fromkeys([then for classes, then in consumers if char_class in classes])
            )
            row.append(states.number((alive, behind_classes[char_class])) if alive else DEAD)
        dfa.moves.append(row)
        dfa.accepts.append([explored[ahead][1] for ahead in ahead_classes])
    return dfa
