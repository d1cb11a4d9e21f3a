"""Joins one attempt to the next, in a table that walks a whole segment without stopping.

Each character is labelled MATCHED if an attempt begins at it, and SKIPPED if that attempt fails.
When an attempt dies, the next one has to start where its match ended. If that is here, or one
character back, the table has already worked out the outcome: in "a  b" the move on "b" labels the
second space as a start, and goes to the state after " b". Anything further back is BACKTRACK.
"""

from typing import NamedTuple

from arrowtok.engine.regex.dfa import Dfa, StateNumbering
from arrowtok.kernels.split.automaton import BACKTRACK, DEAD, EARLIER, END, MATCHED, SKIPPED


class _WalkState(NamedTuple):
    state: int  # DEAD between attempts
    restart: int  # the state in which an attempt would begin here
    # If the attempt dies on the next character without accepting: the label that the previous
    # character gets, and where that leaves the walk.
    on_failure: "tuple[int, _WalkState] | None" = None


class Walk(NamedTuple):
    moves: list[list[int]]  # [row][class]: the next row
    labels: list[list[int]]  # [row][class]: for this character and, shifted, the one before
    starts: list[int]  # [class of the character before]: the row between attempts


def always_backtrack(width: int) -> Walk:
    """Returns a table that leaves every character to the attempt-by-attempt search."""
    return Walk([[0] * width], [[BACKTRACK] * width], [0] * width)


def build_walk(dfa: Dfa) -> Walk:
    """Builds the walk's table from the DFA of a pattern that cannot match the empty string."""
    settled = [all(row) for row in dfa.accepts]

    def arrive(
        state: int, char_class: int, on_failure: tuple[int, _WalkState] | None
    ) -> _WalkState:
        return _WalkState(state, dfa.starts[char_class], None if settled[state] else on_failure)

    def begin(start: int, char_class: int) -> tuple[int, _WalkState]:
        skipped = SKIPPED, _WalkState(DEAD, dfa.starts[char_class])
        state = dfa.moves[start][char_class]
        return skipped if state == DEAD else (MATCHED, arrive(state, char_class, skipped))

    beginnings = {
        start: [begin(start, char_class) for char_class in range(len(dfa.starts))]
        for start in set(dfa.starts)
    }

    def move(current: _WalkState, char_class: int) -> tuple[int, _WalkState]:
        state = dfa.moves[current.state][char_class]
        accepts = dfa.accepts[current.state][char_class]
        restarted = beginnings[current.restart][char_class]
        if state != DEAD:
            return 0, arrive(state, char_class, restarted if accepts else None)
        if accepts or current.state == DEAD:
            return restarted
        if current.on_failure is None:
            return BACKTRACK, current
        earlier, resumed = current.on_failure
        labels, after = move(resumed, char_class)
        return labels | earlier << EARLIER, after

    rows = StateNumbering(len(dfa.starts), _WalkState(DEAD, dfa.starts[END]))
    walk = Walk([], [], [rows.number(_WalkState(DEAD, start)) for start in dfa.starts])
    for current in rows.keys:
        outcomes = [move(current, char_class) for char_class in range(rows.width)]
        walk.labels.append([labels for labels, _ in outcomes])
        walk.moves.append([rows.number(after) for _, after in outcomes])
    return walk
