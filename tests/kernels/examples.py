"""Kernels that only `test_compiler.py` builds."""

import numpy as np

from arrowtok.kernels.arrays import Bytes, Floats, Int8s, Int32s, Int64s, Text
from arrowtok.kernels.memory import load_word, word_at
from arrowtok.kernels.runtime.decorators import inline, kernel
from arrowtok.kernels.runtime.scratch import Scratch, zeros
from arrowtok.kernels.runtime.steps import implements, interface
from arrowtok.kernels.split.automaton import END, Automaton, attempt, match_end


@inline
def difference(first, second):
    return first - second


@kernel
def summary(text: Bytes, scale: float) -> tuple[int, int, float]:
    return difference(text[0], text[1]), word_at(text, 1), scale * len(text)


@kernel
def word(text: Bytes, index: int) -> int:
    return load_word(text, index)


@kernel
def item(text: Bytes, index: int) -> int:
    return text[index]


@kernel
def end_of(automaton: Automaton, text: Text, begin: int, end: int) -> int:
    return match_end(automaton, text, begin, end)


@kernel
def count_failed_states(automaton: Automaton, text: Text, room: Int32s) -> int:
    return attempt(automaton, text, 0, len(text), END, room, 0)[1]


@interface
def measure(step: int, scratch: Scratch, values: Int64s) -> int:
    raise NotImplementedError


@implements(measure)
def weighted(weights: Floats | Int8s, scratch: Scratch, values: Int64s) -> int:
    return int(10 * weights[0] * values[0])


@implements(measure)
def unless_empty(inner: int, scratch: Scratch, values: Int64s) -> int:
    return measure(inner, scratch, values) if len(values) else -1


@implements(measure)
def room_taken(scratch: Scratch, values: Int64s) -> int:
    return len(zeros(scratch, values[0], np.int32))
