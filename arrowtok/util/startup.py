"""Shortens the start of a process. It imports nothing slow, so that it can come first."""

import contextlib
import ctypes
import os
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from malloc.h
_CORES_PER_ARENA = 4


class _NoPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the arrowtok command runs without pandas", name=name)


def block_pandas() -> None:
    """Makes `import pandas` fail in this process.

    Many PyArrow calls import pandas if they can, only to ask whether an argument is one of its
    objects, and that takes longer than a small run.
    """
    sys.meta_path.insert(0, _NoPandas())


def unblock_pandas() -> None:
    """Allows `import pandas` again, for the rare run that needs `datasets`."""
    sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, _NoPandas)]


def keep_freed_memory() -> None:
    """Stops glibc from returning each batch's buffers to the system, which would clear them anew.

    The setting holds for a whole process, so call it only in processes that are ours.
    """
    with contextlib.suppress(AttributeError, OSError, TypeError):
        set_option = ctypes.CDLL(None).mallopt
        set_option(_MMAP_THRESHOLD, 32 << 20)
        set_option(_TRIM_THRESHOLD, 128 << 20)
        # With an arena each, threads that take turns on a core could not reuse each other's.
        set_option(_ARENA_MAX, -(-visible_cores() // _CORES_PER_ARENA))


def visible_cores() -> int:
    """Counts the cores in this process's affinity mask, ignoring any container quota."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
