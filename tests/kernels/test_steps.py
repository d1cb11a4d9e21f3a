import numpy as np
import pytest

from arrowtok import disk_cache
from arrowtok.engine.scratch import call
from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.scratch import Scratch, zeros
from arrowtok.kernels.steps import implements, interface


@pytest.fixture(autouse=True)
def nothing_stored(monkeypatch):
    """The cache notices changes to the package's kernels alone."""
    monkeypatch.setattr(disk_cache, "_usable", lambda: ([], None))


@interface
def measure(step: int, scratch: Scratch, values: Int64s) -> int:
    raise NotImplementedError


@implements(measure)
def weighted(weights, scratch, values):
    return int(10 * weights[0] * values[0])


@implements(measure)
def unless_empty(inner, scratch, values):
    return measure(inner, scratch, values) if len(values) else -1


@implements(measure)
def room_taken(scratch, values):
    return len(zeros(scratch, values[0], np.int32))


def test_tables_of_other_types_get_their_own_code():
    kinds = np.float32, np.float64, np.int8
    assert [call(weighted(np.array([1.5]).astype(kind)), np.array([2])) for kind in kinds] == [
        30,
        30,
        20,
    ]


def test_a_step_is_linked_when_it_is_first_reached():
    inner = weighted(np.array([1.0]))
    outer = unless_empty(inner)
    assert (call(outer, np.empty(0, np.int64)), inner._record[0]) == (-1, 0)
    assert call(outer, np.array([4])) == 40


def test_the_scratch_grows_to_what_a_step_asks_for():
    assert call(unless_empty(room_taken()), np.array([5_000_000])) == 5_000_000
