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

from arrowtok.util.startup import visible_cores

_ROOT = Path("/")
# The limit in cgroup v2, and in v1, which also gives that of ancestors that a container hides.
_LIMITS = {
    "memory.max": r"^(\d+)$",
    "memory.limit_in_bytes": r"^(\d+)$",
    "memory.stat": r"^hierarchical_memory_limit (\d+)$",
}


def worker_count(n_jobs: int | None) -> int:
    """Resolves n_jobs. None means all usable cores; a negative one counts back, as in joblib."""
    if n_jobs == 1 or _is_pool_worker():
        return 1
    if n_jobs is None:
        # A child process probably has siblings, which use the other cores.
        return 1 if multiprocessing.parent_process() else usable_cores()
    return n_jobs if n_jobs > 0 else max(usable_cores() + 1 + n_jobs, 1)


def usable_cores() -> int:
    """Counts the cores that this process may use, within its affinity mask and cgroup quota."""
    return _apply_quota(visible_cores())


@functools.cache
def _apply_quota(affinity: int) -> int:
    """Caps a count of cores by the cgroup quota, which is read again only if the count changes.

    joblib has such a function, but importing it takes a quarter of a small run.
    """
    limits = [affinity]
    if (loky_limit := os.environ.get("LOKY_MAX_CPU_COUNT", "")).isdecimal():
        limits.append(int(loky_limit))
    for folder in _cgroup_folders("cpu"):
        in_v1 = _read_text(folder / "cpu.cfs_quota_us") + _read_text(folder / "cpu.cfs_period_us")
        if quota := re.match(r"(\d+)\s+([1-9]\d*)", _read_text(folder / "cpu.max") or in_v1):
            limits.append(math.ceil(int(quota[1]) / int(quota[2])))
    return max(min(limits), 1)


def usable_memory() -> float:
    """Returns the machine's memory or this process's tightest limit in bytes; inf if unknown."""
    limits = [math.inf]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for folder in _cgroup_folders("memory"):
        for name, pattern in _LIMITS.items():
            limits += map(int, re.findall(pattern, _read_text(folder / name), re.MULTILINE))
    return min(limits)


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """Yields the folders of this process's cgroup and its ancestors, as under Slurm or systemd."""
    groups = _read_text(_ROOT / "proc/self/cgroup")
    mounts = _read_text(_ROOT / "proc/self/mountinfo")
    name_pattern = rf"\b{controller}\b"
    for controllers, file_system, default_mount in (
        ("", "cgroup2 ", "/sys/fs/cgroup"),
        (
            rf"[^:\n]*{name_pattern}[^:\n]*",
            f"cgroup .*{name_pattern}",
            f"/sys/fs/cgroup/{controller}",
        ),
    ):
        entry = re.search(rf"^\d+:{controllers}:(.*)", groups, re.MULTILINE)
        group = Path(entry[1] if entry else "/")
        # A mount may show only the cgroups under `top`, as in a container.
        found = re.findall(rf"^(?:\S+ ){{3}}(\S+) (\S+) .* - {file_system}", mounts, re.MULTILINE)
        for top, mount in {("/", default_mount), *found}:
            for ancestor in group, *group.parents:
                if ancestor.is_relative_to(top):
                    yield _ROOT / mount.lstrip("/") / ancestor.relative_to(top)


def _read_text(path: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""


def _is_pool_worker() -> bool:
    # `datasets` forks through `multiprocess`, a copy of multiprocessing that joblib does not know.
    modules = filter(None, [multiprocessing, sys.modules.get("multiprocess")])
    if any(module.current_process().daemon for module in modules):
        return True
    if "joblib" not in sys.modules:  # joblib's workers have all imported it
        return False
    import joblib

    backend, _ = joblib.parallel.get_active_backend()
    return bool(backend.nesting_level)
