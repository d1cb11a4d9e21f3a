"""How many workers a call may use, and how much memory there is for them."""

import functools
import math
import multiprocessing
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from arrowtok.util.startup import visible_cores

Backend = Literal["auto", "threads", "processes"]

_ROOT = Path("/")
# The limit in cgroup v2, and in v1, which also gives that of ancestors that a container hides.
_LIMITS = {
    "memory.max": r"^(\d+)$",
    "memory.limit_in_bytes": r"^(\d+)$",
    "memory.stat": r"^hierarchical_memory_limit (\d+)$",
}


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
    """The quota is read again only when the process is pinned anew.

    It is not joblib's count, because importing that takes a quarter of a small run.
    """
    limits = [affinity]
    if (most := os.environ.get("LOKY_MAX_CPU_COUNT", "")).isdecimal():
        limits.append(int(most))
    for folder in _cgroups("cpu"):
        in_v1 = _text(folder / "cpu.cfs_quota_us") + _text(folder / "cpu.cfs_period_us")
        if quota := re.match(r"(\d+)\s+([1-9]\d*)", _text(folder / "cpu.max") or in_v1):
            limits.append(math.ceil(int(quota[1]) / int(quota[2])))
    return max(min(limits), 1)


def usable_memory() -> float:
    """The machine's, or the tightest limit on this process, in bytes. Infinite if unknown."""
    limits = [math.inf]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for folder in _cgroups("memory"):
        for name, pattern in _LIMITS.items():
            limits += map(int, re.findall(pattern, _text(folder / name), re.MULTILINE))
    return min(limits)


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and its ancestors, as under Slurm or systemd."""
    groups = _text(_ROOT / "proc/self/cgroup")
    mounts = _text(_ROOT / "proc/self/mountinfo")
    named = rf"\b{controller}\b"
    for controllers, kind, usual in (
        ("", "cgroup2 ", "/sys/fs/cgroup"),
        (rf"[^:\n]*{named}[^:\n]*", f"cgroup .*{named}", f"/sys/fs/cgroup/{controller}"),
    ):
        own = re.search(rf"^\d+:{controllers}:(.*)", groups, re.MULTILINE)
        group = Path(own[1] if own else "/")
        # A mount may show only the cgroups under `top`, as in a container.
        found = re.findall(rf"^(?:\S+ ){{3}}(\S+) (\S+) .* - {kind}", mounts, re.MULTILINE)
        for top, mount in {("/", usual), *found}:
            for ancestor in group, *group.parents:
                if ancestor.is_relative_to(top):
                    yield _ROOT / mount.lstrip("/") / ancestor.relative_to(top)


def _text(path: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""


def _is_pool_worker() -> bool:
    # `datasets` forks through `multiprocess`, a copy of multiprocessing that joblib does not know.
    modules = filter(None, [multiprocessing, sys.modules.get("multiprocess")])
    if any(module.current_process().daemon for module in modules):
        return True
    if "joblib" not in sys.modules:  # as it is in each of its workers
        return False
    import joblib

    backend, _ = joblib.parallel.get_active_backend()
    return bool(backend.nesting_level)
