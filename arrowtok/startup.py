"""Shortens the start of a process. It imports nothing slow, so that it can come first."""

import atexit
import contextlib
import ctypes
import os
import subprocess
import sys

from arrowtok import disk_cache

MOST_HELPERS = 3  # with more, the run itself is the last to finish
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h


class _NoPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the arrowtok command runs without pandas", name=name)


def keep_pandas_out() -> None:
    """Many PyArrow calls import pandas if they can, only to ask whether an argument is one of its
    objects, and that takes longer than a small job."""
    sys.meta_path.insert(0, _NoPandas())


def let_pandas_in() -> None:
    """For the rare run that needs `datasets`."""
    sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, _NoPandas)]


def keep_freed_memory() -> None:
    """glibc returns each batch's buffers to the system, which then clears them for the next.

    The setting holds for a whole process, so it is made only in those that are ours.
    """
    with contextlib.suppress(AttributeError, OSError, TypeError):
        set_option = ctypes.CDLL(None).mallopt
        set_option(_MMAP_THRESHOLD, 32 << 20)
        set_option(_TRIM_THRESHOLD, 128 << 20)


def compile_ahead() -> None:
    """Numba compiles on one core. If no kernel is stored yet, helpers take the later stages on the
    others, while this process imports, downloads its tokenizer and builds the tables."""
    helpers = min(visible_cores() - 1, MOST_HELPERS)
    has_python = sys.executable and not getattr(sys, "frozen", False)
    if not helpers or not has_python or not disk_cache.claim(disk_cache.kernels()):
        return
    command = [sys.executable, "-P", "-m", "arrowtok.engine.rehearsal"]
    environment, nowhere = (
        os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        subprocess.DEVNULL,
    )
    with contextlib.suppress(OSError):
        for share in ([str(number), str(helpers)] for number in range(helpers)):
            helper = subprocess.Popen(
                command + share, env=environment, stdin=nowhere, stdout=nowhere, stderr=nowhere
            )
            atexit.register(_stop, helper, os.getpid())


def _stop(helper: subprocess.Popen[bytes], parent: int) -> None:
    if os.getpid() == parent:
        helper.kill()
        helper.wait()


def visible_cores() -> int:
    """Without a container's quota, which `jobs.cores` knows."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
