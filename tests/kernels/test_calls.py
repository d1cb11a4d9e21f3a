"""A call of a kernel checks its arguments, and releases the GIL."""

import pickle
import sys
import threading

import numpy as np
import pytest

from arrowtok.kernels.arrays import as_bytes, frozen
from arrowtok.kernels.bpe.cuts import JoinFilter, can_cut_at, record_joins
from arrowtok.kernels.bpe.word_cuts import cut_around_words
from arrowtok.kernels.models.pieces import Pieces
from arrowtok.kernels.tokens.runs import copy_runs
from arrowtok.kernels.tokens.shuffling import shuffle

ITEMS = np.arange(8, dtype=np.int64)
WRONG = {
    "narrower": ITEMS.astype(np.int32),
    "unsigned": ITEMS.astype(np.uint64),
    "floats": ITEMS.astype(np.float64),
    "big-endian": ITEMS.astype(">i8"),
    "strided": ITEMS[::2],
    "reversed": ITEMS[::-1],
    "a matrix": ITEMS.reshape(2, 4),
    "no axis": np.array(1),
    "read-only": frozen(ITEMS),
    "a list": ITEMS.tolist(),
    "an address": ITEMS.ctypes.data,
    "None": None,
}


@pytest.mark.parametrize("items", WRONG.values(), ids=WRONG)
def test_a_wrong_array_is_an_error(items):
    with pytest.raises(TypeError, match="shuffle: items must be"):
        shuffle(items, 1)
    assert ITEMS.tolist() == [*range(8)]


@pytest.mark.parametrize("rest", [(), (1, 2), (1.0,), (None,), ("1",), (ITEMS,)])
def test_other_wrong_arguments_are_errors(rest):
    with pytest.raises(TypeError, match=r"shuffle: .* must be"):
        shuffle(ITEMS.copy(), *rest)


def test_every_form_of_the_right_array_gives_the_same_result(tmp_path):
    mapped = np.memmap(tmp_path / "items", np.int64, "w+", shape=8)
    mapped[:] = ITEMS
    forms = ITEMS.copy(), mapped, ITEMS.astype("q"), pickle.loads(pickle.dumps(ITEMS))
    for items in forms:
        shuffle(items, np.int64(7))
    assert len({tuple(items) for items in forms} | {tuple(ITEMS)}) == 2


@pytest.mark.parametrize("target", ["i4", "u2"])
@pytest.mark.parametrize("source", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_a_union_gives_code_for_each_type_and_inputs_may_be_read_only(source, target):
    copied, (start, length, place) = np.zeros(4, target), frozen(np.array([[2], [3], [1]]))
    copy_runs(frozen(ITEMS.astype(source)), start, length, copied, place)
    assert copied.tolist() == [0, 2, 3, 4]


def test_arrays_in_tuples_and_tables_are_checked():
    text, edges = as_bytes(b"ab"), np.zeros(1, np.int32)
    with pytest.raises(TypeError, match=r"joins\.filter must be .* int64, not .* int32"):
        can_cut_at(JoinFilter(edges, 0, text), text, 1)
    with pytest.raises(TypeError, match="joins must be writable"):
        record_joins(JoinFilter(frozen(ITEMS), 60, text), Pieces(text, edges, edges))
    with pytest.raises(TypeError, match="can_cut must be"):
        cut_around_words(ITEMS)


def test_other_threads_run_during_a_call():
    items, state, seen = np.arange(1 << 20), {"inside": False}, threading.Event()

    def call():
        for _ in range(1000):
            state["inside"] = True
            shuffle(items, 1)
            state["inside"] = False
            if seen.is_set():
                return

    shuffle(items, 1)
    interval, thread = sys.getswitchinterval(), threading.Thread(target=call)
    sys.setswitchinterval(1000)  # so that this thread gets the GIL only when it is released
    try:
        thread.start()
        was_inside = state["inside"]
        seen.set()
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert was_inside
