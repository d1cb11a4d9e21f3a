"""How many workers a call may use."""

import functools
import multiprocessing
import os
import sys
from typing import Literal

import joblib

Backend = Literal["auto", "threads", "processes"]


def worker_count(n_jobs: int | None) -> int:
    """None means every usable core; a negative number counts back from there, as in joblib."""
    if n_jobs == 1 or _is_pool_worker():
        return 1
    if n_jobs is None:
        # A child process probably has siblings, which use the other cores.
        return 1 if multiprocessing.parent_process() else usable_cores()
    return n_jobs if n_jobs > 0 else max(usable_cores() + 1 + n_jobs, 1)


def usable_cores() -> int:
    return _cores(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0)


@functools.cache
def _cores(affinity: int) -> int:
    """joblib reads the container's quota from files, so it is asked again only when pinned anew."""
    return joblib.cpu_count()


def _is_pool_worker() -> bool:
    # `datasets` forks through `multiprocess`, a copy of multiprocessing that joblib does not know.
    modules = filter(None, [multiprocessing, sys.modules.get("multiprocess")])
    if any(module.current_process().daemon for module in modules):
        return True
    backend, _ = joblib.parallel.get_active_backend()
    return bool(backend.nesting_level)
