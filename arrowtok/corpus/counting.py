"""Counts the tokens of a corpus, and writes nothing."""

import time
from dataclasses import dataclass

from arrowtok.corpus.conversion import Report, Totals, ignore
from arrowtok.corpus.inputs import Corpus
from arrowtok.corpus.job import Job
from arrowtok.corpus.order import usual_task_bytes
from arrowtok.corpus.progress import progress_bar
from arrowtok.corpus.running import Assignment, Workers, run_tasks
from arrowtok.corpus.sifting import sift
from arrowtok.corpus.summary import Summary


@dataclass(frozen=True)
class _Counter:
    """A Work."""

    job: Job

    def __call__(self, assignment: Assignment, report: Report = ignore) -> Totals:
        job, totals = self.job, Totals()
        converter = job.make_converter(n_jobs=assignment.n_jobs, backend=assignment.backend)
        with job.cutter([assignment.task], converter.added_row_bytes) as cutter:
            for span in cutter.take():
                done = sift(span, converter, job.schema, job.on_error).totals
                totals.add(done)
                report(done)
        return totals


def count_tokens(corpus: Corpus, job: Job, workers: Workers, progress: bool) -> Summary:
    started, tasks = time.perf_counter(), dict(enumerate(corpus.plan(usual_task_bytes(corpus))))
    with progress_bar(corpus.rows, corpus.size, progress) as report:
        totals = run_tasks(_Counter(job), job, tasks, workers, report)
    totals.rows_written = 0
    return Summary.of(totals, time.perf_counter() - started, {})
