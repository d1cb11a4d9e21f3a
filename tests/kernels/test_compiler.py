"""Builds the kernels of `examples.py`, with bounds checks, and calls them."""

import numpy as np
import pytest

from arrowtok.engine import regex
from arrowtok.engine.scratch import call
from arrowtok.errors import InstallError
from arrowtok.kernels.runtime import building, library, platforms
from arrowtok.kernels.split.automaton import NO_MATCH
from tests.engine.regex.oracle import joined
from tests.kernels import examples

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not building.has_compiler(), reason="needs the `kernels` extra"),
]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels") / "build"
    building.compile_into(folder, platforms.host(), True, examples.__name__)
    return folder


@pytest.fixture
def loaded(built, monkeypatch):
    monkeypatch.delenv(library.PROCESSOR_VARIABLE, raising=False)
    example_library = library.Library(built, checked=True)
    monkeypatch.setattr(library, "load_library", lambda: example_library)


def test_numbers_go_in_and_come_back(loaded):
    assert examples.summary(np.array([1, 3], np.uint8), 0.25) == (-2, 3, 0.5)


@pytest.mark.parametrize(("read", "last"), [(examples.word, 0), (examples.item, 7)])
def test_indexes_are_checked(loaded, read, last):
    text = np.zeros(16, np.uint8)[:8]
    assert read(text, last) == 0
    with pytest.raises(IndexError):
        read(text, last + 1)


def test_tables_of_other_types_get_their_own_code(loaded):
    steps = [examples.weighted(np.array([1.5]).astype(dtype)) for dtype in ("f4", "f8", "i1")]
    assert [call(step, np.array([2])) for step in steps] == [30, 30, 20]


def test_steps_call_each_other(loaded):
    outer = examples.unless_empty(examples.weighted(np.array([1.0])))
    assert [call(outer, np.array(values, np.int64)) for values in ([], [4])] == [-1, 40]


def test_the_scratch_grows_to_what_a_step_asks_for(loaded):
    assert call(examples.unless_empty(examples.room_taken()), np.array([5_000_000])) == 5_000_000


def test_match_end_stops_at_the_segment(loaded):
    automaton, (text, _) = regex.from_regex(r"\s+(?!\S)|é+").automaton, joined(["a   éé"])
    cases = [(0, 8), (1, 8), (1, 4), (4, 8), (4, 6), (8, 8)]
    ends = [examples.end_of(automaton, text, *case) for case in cases]
    assert ends == [NO_MATCH, 3, 4, 8, 6, NO_MATCH]


def test_only_an_attempt_that_reads_on_in_vain_keeps_the_walk_waiting(loaded):
    automaton, room = regex.from_regex("a+b|a").automaton, np.empty(4, np.int32)
    assert examples.count_failed_states(automaton, joined(["aab a"])[0], room) == 0
    assert examples.count_failed_states(automaton, joined(["aaa a"])[0], room) == 1


def test_a_kernel_without_annotations_is_named(tmp_path, monkeypatch):
    source = "from arrowtok.kernels.runtime.decorators import kernel\n"
    source += "@kernel\ndef bare(text) -> int: return 0\n"
    (tmp_path / "unannotated.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(InstallError, match="bare needs an annotation for text"):
        building.compile_into(tmp_path / "build", platforms.host(), False, "unannotated")
