"""A fork copies every lock as it is, but no thread to release it. This frees those in our way."""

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
    """Reentrant, and free in a forked child. What it guards must be sound at every moment."""

    def __init__(self) -> None:
        self._locks: dict[int, Any] = {}

    def _own(self) -> Any:
        pid = os.getpid()
        return self._locks.get(pid) or self._locks.setdefault(pid, threading.RLock())

    def acquire(self, blocking: bool = True) -> bool:
        return self._own().acquire(blocking)

    def release(self) -> None:
        self._own().release()

    __enter__ = acquire

    def __exit__(self, *error: object) -> None:
        self.release()


def _module_locks() -> dict[str, Any]:
    return getattr(getattr(importlib, "_bootstrap", None), "_module_locks", {})


def _imported_by_others() -> list[str]:
    locks = {name: reference() for name, reference in _module_locks().copy().items()}
    own = None, threading.get_ident()
    return [name for name, lock in locks.items() if getattr(lock, "owner", None) not in own]


def _await_imports() -> None:
    deadline = time.monotonic() + IMPORT_SECONDS
    while time.monotonic() < deadline and any(
        name.partition(".")[0] in _AWAITED for name in _imported_by_others()
    ):
        time.sleep(POLL_SECONDS)


def _free_locks() -> None:
    for name in _imported_by_others():
        del _module_locks()[name]
        if getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False):
            del sys.modules[name]
    if sys.version_info < (3, 12):  # where each `cached_property` has one lock for all instances
        ours = [module for name, module in sys.modules.items() if name.startswith("arrowtok.")]
        classes = {each for module in ours for each in vars(module).values() if _is_class(each)}
        for member in (member for each in classes for member in vars(each).values()):
            if type(member) is functools.cached_property:
                vars(member)["lock"] = threading.RLock()


def _is_class(value: object) -> bool:
    return issubclass(type(value), type)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_await_imports, after_in_child=_free_locks)
