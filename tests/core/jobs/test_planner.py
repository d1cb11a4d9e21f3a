import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arrowtok.core.columns import texts
from arrowtok.core.jobs import planner, runner
from tests.loaded import ours, prose
from tests.support import reference_ids

KIB = 1 << 10
TINY_JOBS = {
    "INLINE_BYTES": 64,
    "JOB_BYTES": 32,
    "LAST_JOB_BYTES": 100,
    "MAX_JOB_BYTES": 400,
    "ONE_JOB_BYTES": 600,
}


def sizes(rows, workers, cutter=None):
    block = texts.read(pa.array(rows)).blocks[0].load()
    useful = planner.useful_workers(block.offsets[-1], workers)
    return [planner.job_size(job) for job in planner.plan([block], useful, cutter)]


@pytest.mark.parametrize(
    ("kib", "workers", "jobs"),
    [(63, 8, 1), (64, 8, 2), (192, 8, 3), (1024, 4, 4), (1024, 64, 6), (1024, 1, 1)],
)
def test_the_number_of_jobs(kib, workers, jobs):
    assert len(sizes(["x" * KIB] * kib, workers)) == jobs


def test_jobs_are_balanced_by_bytes_not_rows():
    assert sizes(["x" * 50 * KIB] * 2 + ["x" * KIB] * 100, 2) == [100 * KIB, 100 * KIB]


def test_jobs_are_bounded_and_get_smaller_towards_the_end():
    found = sizes(["x" * KIB] * 30_000, 2)
    assert found[0] == max(found) == planner.MAX_JOB_BYTES and found[-1] <= planner.LAST_JOB_BYTES


def test_one_worker_cuts_a_very_long_row():
    found = sizes(["some words " * 1_500_000], 1, ours("gpt2")._encoder.engine)
    assert max(found) <= planner.ONE_JOB_BYTES


def test_a_long_row_is_divided_only_where_that_is_safe():
    engine = ours("gpt2")._encoder.engine
    assert np.allclose(sizes(["some words " * 40_000], 4, engine), 110_000, atol=5000)
    assert sizes(["a" * 400_000], 4, engine) == [400_000]


@pytest.mark.parametrize("name", ["gpt2", "bert-base-uncased", "t5-base"])
@settings(max_examples=40)
@given(
    st.lists(st.lists(st.none() | st.sampled_from([0, 1, 9, 60, 700]), max_size=5), max_size=4),
    st.integers(1, 7),
)
def test_any_division_gives_the_same_ids(name, chunks, n_jobs):
    rows = [[None if words is None else prose(words, words) for words in c] for c in chunks]
    column = pa.chunked_array(rows, pa.string())
    expected = reference_ids(name, column.to_pylist())
    with pytest.MonkeyPatch.context() as patch:
        for constant, value in TINY_JOBS.items():
            patch.setattr(planner, constant, value)
        patch.setattr(texts, "SMALL_CHUNK_BYTES", 1)
        patch.setattr(runner, "ROUND_BYTES", 3000)
        assert ours(name).encode(column, n_jobs=n_jobs).to_pylist() == expected
        counts = ours(name).count(column, n_jobs=n_jobs).to_pylist()
    assert counts == [None if ids is None else len(ids) for ids in expected]
