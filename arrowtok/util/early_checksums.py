"""Checksums a command's likely inputs on a spare core, while the rest of arrowtok is imported.

It only guesses which files those are. A result counts only for a file that is then listed as an
input, with the same inode, size and times of change. It imports nothing slow.
"""

import glob
import itertools
import os
import stat
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import xxhash

from arrowtok.util.executor import Executor
from arrowtok.util.startup import visible_cores

BLOCK_BYTES = 8 << 20  # after each, the thread must wait for the GIL
MIN_BYTES, MAX_BYTES = 1 << 20, 8 << 30
MAX_NAMES = 1000

_results: dict[object, Future[str | None]] = {}
_stopping = threading.Event()


@contextmanager
def begin(names: Sequence[str], is_input: Callable[[str], object]) -> Iterator[None]:
    """Starts on the local files that these paths, folders and globs hold, until the block ends."""
    _stopping.clear()
    with Executor(1, "arrowtok-checksum") as thread:
        try:
            files = []
            paths = itertools.islice(_guess_files(names), MAX_NAMES if visible_cores() > 1 else 0)
            for path in filter(is_input, paths):
                with suppress(OSError):
                    status = Path(path).stat()
                    fits = stat.S_ISREG(status.st_mode) and MIN_BYTES < status.st_size <= MAX_BYTES
                    if fits and (key := _key(status)) not in _results:
                        files.append((path, key, _results.setdefault(key, Future())))
            if files:
                thread.submit(_read_all, files)
            yield
        finally:
            stop()


def take(key: object) -> str | None:
    """Returns a file's checksum if it is done or under way. `key` is its inode and state."""
    result = _results.get(key)
    return None if result is None or result.cancel() else result.result()


def stop() -> None:
    """Drops the results, and the work that is left."""
    _stopping.set()
    _results.clear()


def compute_checksum(file: Any, block: memoryview, stopping: threading.Event | None = None) -> str:
    """Returns the XXH3-64 of the rest of an open file, which it reads into `block`."""
    checksum = xxhash.xxh3_64()
    while not (stopping and stopping.is_set()):
        if not (count := file.readinto(block)):
            return checksum.hexdigest()
        checksum.update(block[:count])
    raise CancelledError


def _read_all(files: list[tuple[str, object, Future[str | None]]]) -> None:
    block = memoryview(bytearray(BLOCK_BYTES))
    for path, key, result in files:
        if _stopping.is_set() or not result.set_running_or_notify_cancel():
            continue
        checksum = None  # the run then reads the file itself, and reports any fault
        try:
            with suppress(OSError, CancelledError), Path(path).open("rb", buffering=0) as file:
                found = compute_checksum(file, block, _stopping)
                checksum = found if _key(os.fstat(file.fileno())) == key else None
        finally:
            result.set_result(checksum)


def _key(status: os.stat_result) -> object:
    """A file's inode, followed by the fields of its FileState."""
    return (status.st_dev, status.st_ino), status.st_size, (status.st_mtime_ns, status.st_ctime_ns)


def _guess_files(names: Sequence[str]) -> Iterator[str]:
    for name in names:
        with suppress(OSError, ValueError):
            pattern = f"{glob.escape(name)}/*" if Path(name).is_dir() else name
            yield from glob.iglob(pattern)  # noqa: PTH207 (pathlib's takes no absolute pattern)
