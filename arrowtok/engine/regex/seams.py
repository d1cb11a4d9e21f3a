"""Proves from an automaton that text can be cut between two characters."""

import numpy as np

from arrowtok.kernels.split.automaton import DEAD, END, PAGE, Automaton

Verdict = tuple[bool | None, bool | None] | None


def class_of(automaton: Automaton, character: str) -> int:
    page, place = divmod(ord(character), PAGE)
    return int(automaton.classes[automaton.pages[page] + place])


def judge_seam(automaton: Automaton, left: int, right: int) -> Verdict:
    """Pattern.at_seam for two classes, and a pattern that cannot match the empty string."""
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
    """For each state, whether an attempt in it succeeds whatever follows."""
    certain = accepts[:, END]
    while True:
        narrowed = certain & (accepts | certain[moves]).all(axis=1)
        if (narrowed == certain).all():
            return certain
        certain = narrowed


def _decided(always: object, never: object) -> bool | None:
    return True if always else False if never else None
