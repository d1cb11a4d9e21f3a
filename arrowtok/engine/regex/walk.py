"""Joins one attempt to the next, in a table that walks a whole segment without stopping.

Each character is labelled MATCHED if an attempt begins at it, and SKIPPED if that attempt fails.
When an attempt dies, the next one has to start where its match ended. If that is here, or one
character back, the table has already worked out the outcome: in "a  b" the move on "b" labels the
second space as a start, and goes to the state after " b". Anything further back is BACKTRACK.
"""

from typing import NamedTuple

from arrowtok.engine.regex.dfa import Dfa, Rows
from arrowtok.kernels.split.automaton import BACKTRACK, DEAD, EARLIER, END, MATCHED, SKIPPED


class _Place(NamedTuple):
    state: int  # DEAD between attempts
    restart: int  # the state in which an attempt would begin here
    # If the attempt dies on the next character without accepting: the label that the previous
    # character gets, and where that leaves the walk.
    otherwise: "tuple[int, _Place] | None" = None


class Walk(NamedTuple):
    moves: list[list[int]]  # [row][class]: the next row
    labels: list[list[int]]  # [row][class]: for this character and, shifted, the one before
    starts: list[int]  # [class of the character before]: the row between attempts


def always_backtrack(width: int) -> Walk:
    return Walk([[0] * width], [[BACKTRACK] * width], [0] * width)


def join_attempts(dfa: Dfa) -> Walk:
    """For a pattern that cannot match the empty string."""
    settled = [all(row) for row in dfa.accepts]

    def arrive(state: int, kind: int, otherwise: tuple[int, _Place] | None) -> _Place:
        return _Place(state, dfa.starts[kind], None if settled[state] else otherwise)

    def begin(start: int, kind: int) -> tuple[int, _Place]:
        skipped = SKIPPED, _Place(DEAD, dfa.starts[kind])
        state = dfa.moves[start][kind]
        return skipped if state == DEAD else (MATCHED, arrive(state, kind, skipped))

    beginnings = {
        start: [begin(start, kind) for kind in range(len(dfa.starts))] for start in set(dfa.starts)
    }

    def move(place: _Place, kind: int) -> tuple[int, _Place]:
        state, accepts = dfa.moves[place.state][kind], dfa.accepts[place.state][kind]
        afresh = beginnings[place.restart][kind]
        if state != DEAD:
            return 0, arrive(state, kind, afresh if accepts else None)
        if accepts or place.state == DEAD:
            return afresh
        if place.otherwise is None:
            return BACKTRACK, place
        earlier, resumed = place.otherwise
        labels, after = move(resumed, kind)
        return labels | earlier << EARLIER, after

    rows = Rows(len(dfa.starts), _Place(DEAD, dfa.starts[END]))
    walk = Walk([], [], [rows.number(_Place(DEAD, start)) for start in dfa.starts])
    for place in rows.keys:
        outcomes = [move(place, kind) for kind in range(rows.width)]
        walk.labels.append([labels for labels, _ in outcomes])
        walk.moves.append([rows.number(after) for _, after in outcomes])
    return walk
