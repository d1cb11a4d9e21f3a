import random

import pyarrow as pa
import pytest

from arrowtok.core.columns import texts
from arrowtok.core.columns.id_buffer import IdBuffer
from arrowtok.core.jobs import planner, work
from arrowtok.core.jobs.collector import Collector
from arrowtok.engine.worker import Operation
from tests.loaded import ours, prose


@pytest.mark.parametrize("seed", range(8))
def test_jobs_may_end_in_any_order(seed):
    rows, operation = pa.array(prose(50, row) for row in range(40)), Operation("encode")
    engine, expected = ours("gpt2")._encoder.engine, ours("gpt2").encode(rows)
    jobs = planner.plan([texts.read_plain(rows)], 9, None)
    collector = Collector(engine, operation, jobs, out := IdBuffer(0, 0), 0.1)
    for number in random.Random(seed).sample(range(len(jobs)), len(jobs)):
        if number % 2 == 0:
            collector.run(number)
            continue
        lent = work.run_apart(engine, operation, jobs[number], IdBuffer(0, 0))
        collector.add(number, lent, is_borrowed=True)
        lent.ids[:] = lent.counts[:] = -1
    assert collector.finish().counts.tolist() == expected.value_lengths().to_pylist()
    assert out.finish().tolist() == expected.values.to_pylist()
