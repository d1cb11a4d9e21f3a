"""Runs tasks on joblib's worker processes, each of which reads, converts and writes by itself."""

import functools
import gc
import os
import pickle
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from joblib.externals.loky import ProcessPoolExecutor

from arrowtok.errors import WorkerError
from arrowtok.jobs.parent import follow_parent
from arrowtok.jobs.shared_files import SharedFile
from arrowtok.notices import logger
from arrowtok.startup import keep_pandas_out

Item = TypeVar("Item")
Result = TypeVar("Result")

ATTEMPTS = 3  # of one item
QUEUED_PER_WORKER = 2


def run(
    work: Callable[[Item], Result], items: Sequence[Item], workers: int
) -> Generator[Result, None, None]:
    """Results come in any order. When a worker is killed, a new pool takes over what is left."""
    shared = SharedFile()  # so that the tokenizer is not sent with every item
    shared.path.write_bytes(pickle.dumps(work))
    left = dict(enumerate(items))
    first_left, failures = None, 0
    while left:
        try:
            yield from _on_one_pool(shared.path, left, min(workers, len(left)))
        except BrokenExecutor:
            failures = failures + 1 if first_left == min(left) else 1
            first_left = min(left)
            if failures == ATTEMPTS:
                raise WorkerError(
                    f"a worker process was killed on each of {ATTEMPTS} attempts, perhaps for lack "
                    "of memory; run again with a lower n_jobs=..., and finished shards are kept"
                ) from None
            logger.warning("arrowtok: a worker process was killed; its work is being done again")


def _on_one_pool(work_file: Path, left: dict[int, Any], workers: int) -> Generator[Any, None, None]:
    """Takes each item out of `left` as it is finished."""
    waiting = iter(list(left.items()))
    running: dict[Future[Any], int] = {}
    pool = ProcessPoolExecutor(workers, initializer=_start, initargs=(os.getpid(),))
    try:
        while left:
            for index, item in islice(waiting, workers * QUEUED_PER_WORKER - len(running)):
                running[pool.submit(_serve, work_file, item)] = index
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                result = future.result()
                del left[running.pop(future)]
                yield result
    finally:
        pool.shutdown(kill_workers=True)


# What follows runs in the workers.


def _start(parent: int) -> None:
    follow_parent(parent)
    keep_pandas_out()


@functools.cache
def _work(file: Path) -> Callable[[Any], Any]:
    work: Callable[[Any], Any] = pickle.loads(file.read_bytes())
    gc.freeze()  # loky collects garbage every second, and would walk all of Numba each time
    return work


def _serve(work_file: Path, item: Any) -> Any:
    return _work(work_file)(item)
