"""How many workers a call may use, and how much memory there is for them."""

import functools
import math
import multiprocessing
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Literal

import joblib

from arrowtok.startup import visible_cores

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
    return _cores(visible_cores())


@functools.cache
def _cores(affinity: int) -> int:
    """joblib reads the container's quota from files, so it is asked again only when pinned anew."""
    return joblib.cpu_count()


def usable_memory() -> float:
    """The machine's, or the container's limit, in bytes. Infinite where neither is known."""
    limits = [math.inf]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for name in "memory.max", "memory/memory.limit_in_bytes":
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


def _is_pool_worker() -> bool:
    # `datasets` forks through `multiprocess`, a copy of multiprocessing that joblib does not know.
    modules = filter(None, [multiprocessing, sys.modules.get("multiprocess")])
    if any(module.current_process().daemon for module in modules):
        return True
    backend, _ = joblib.parallel.get_active_backend()
    return bool(backend.nesting_level)
