"""Which backend "auto" stands for.

Threads share the text and the ids, so processes can win only when work holds the GIL. Then it
depends on how long that work takes, and on what a call to the pool costs. Both are measured.
"""

import contextlib
import time

import numpy as np

from arrowtok.engine.pipeline import Pipeline
from arrowtok.engine.window import Texts
from arrowtok.errors import RowError
from arrowtok.jobs import processes
from arrowtok.jobs.planner import Job
from arrowtok.jobs.work import Task

PROBE_BYTES = 8 << 10
START_SECONDS = 1.5  # about what a new worker needs to import Numba and load a tokenizer


class Chooser:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._seconds_per_byte = 0.0
        self._forgone = 0.0  # seconds that a running pool would have saved so far

    def prefers_processes(self, jobs: list[Job]) -> bool:
        if not self._pipeline.holds_gil:
            return False
        if not self._seconds_per_byte:
            self._seconds_per_byte = self._probe(jobs)
        sizes = [sum(part.size for part in job) for job in jobs]
        pool = processes.pool()
        saving = (sum(sizes) - max(sizes)) * self._seconds_per_byte - pool.overhead
        # Many small batches pay for a start as well as one large batch does.
        self._forgone += max(saving, 0)
        return saving > 0 and (pool.is_started or self._forgone > START_SECONDS)

    def _probe(self, jobs: list[Job]) -> float:
        data, offsets = max(jobs[0], key=lambda part: part.size).texts
        start = data[offsets[0] : min(offsets[-1], offsets[0] + PROBE_BYTES)]
        sample = np.frombuffer(start.tobytes().decode(errors="ignore").encode(), np.uint8)
        processes.warm_up(self._pipeline, Task("count"))
        started = time.perf_counter()
        with contextlib.suppress(RowError):
            self._pipeline.count(Texts(sample, np.array([0, len(sample)], np.int64)))
        return (time.perf_counter() - started) / max(len(sample), PROBE_BYTES // 2)
