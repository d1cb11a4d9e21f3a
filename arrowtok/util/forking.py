"""Fork safety: a child inherits every held lock, but no thread to release it. This frees them."""

import functools
import importlib
import os
import sys
import threading
import time
from typing import Any

IMPORT_SECONDS, POLL_SECONDS = 30, 0.002
# A fork waits until no other thread is importing these, since half an import cannot be repeated.
_AWAITED = {"arrowtok", "numpy", "pandas", "pyarrow"}


class Lock:
    """A reentrant lock that is free in a forked child.

    What it guards must be consistent at every moment, since a fork may come at any time.
    """

    def __init__(self) -> None:
        self._locks: dict[int, Any] = {}

    def _for_this_process(self) -> Any:
        pid = os.getpid()
        return self._locks.get(pid) or self._locks.setdefault(pid, threading.RLock())

    def acquire(self, blocking: bool = True) -> bool:
        return self._for_this_process().acquire(blocking)

    def release(self) -> None:
        self._for_this_process().release()

    __enter__ = acquire

    def __exit__(self, *error: object) -> None:
        self.release()


def _module_locks() -> dict[str, Any]:
    return getattr(getattr(importlib, "_bootstrap", None), "_module_locks", {})


def _imported_by_others() -> list[str]:
    """Returns the names of the modules that other threads are importing."""
    locks = {name: reference() for name, reference in _module_locks().copy().items()}
    free_or_ours = None, threading.get_ident()
    return [
        name for name, lock in locks.items() if getattr(lock, "owner", None) not in free_or_ours
    ]


def _await_imports() -> None:
    deadline = time.monotonic() + IMPORT_SECONDS
    while time.monotonic() < deadline and any(
        name.partition(".")[0] in _AWAITED for name in _imported_by_others()
    ):
        time.sleep(POLL_SECONDS)


def _free_locks() -> None:
    """In a forked child, drops other threads' half-done imports and the locks that they held."""
    for name in _imported_by_others():
        del _module_locks()[name]
        if getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False):
            del sys.modules[name]
    if sys.version_info < (3, 12):  # where each `cached_property` has one lock for all instances
        ours = [module for name, module in sys.modules.items() if name.startswith("arrowtok.")]
        classes = {cls for module in ours for cls in vars(module).values() if _is_class(cls)}
        for member in (member for cls in classes for member in vars(cls).values()):
            if type(member) is functools.cached_property:
                vars(member)["lock"] = threading.RLock()


def _is_class(value: object) -> bool:
    return issubclass(type(value), type)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_await_imports, after_in_child=_free_locks)
