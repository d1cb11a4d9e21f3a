"""Passes arrays between processes through memory-mapped files."""

import contextlib
import functools
import mmap
import os
import sys
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arrowtok.kernels.arrays import Bytes, frozen

ALIGNMENT = 64
MAX_REUSED_BYTES = 32 << 20
# Mapping a file again costs as much as filling it. But Windows cannot delete a mapped file.
KEPT_MAPS = 16 if os.name == "posix" else 0


class ArrayLocation(NamedTuple):
    """Where one array is in a file."""

    position: int
    dtype: str
    shape: tuple[int, ...]


class SharedFile:
    """A file that other processes can open by `path`, for as long as this object lives.

    On Linux it is anonymous memory: the size of /dev/shm does not limit it, and nothing is left
    behind even if every process is killed. Elsewhere it is a temporary file.
    """

    def __init__(self) -> None:
        if anonymous := _anonymous_file():
            descriptor, self.path = anonymous
            weakref.finalize(self, os.close, descriptor)
        else:
            descriptor, name = tempfile.mkstemp(prefix="arrowtok-")
            os.close(descriptor)
            self.path = Path(name)
            weakref.finalize(self, _remove, self.path, os.getpid())


def _anonymous_file() -> tuple[int, Path] | None:
    """Creates a memfd that other processes can open, and returns its descriptor and path."""
    with contextlib.suppress(AttributeError, OSError):
        descriptor = os.memfd_create("arrowtok")
        path = Path(f"/proc/{os.getpid()}/fd/{descriptor}")
        with contextlib.suppress(OSError):
            # Other processes may not look into one that has changed its user; root then owns it.
            is_open = path.parent.stat().st_uid == os.geteuid()
            if is_open and os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor, path
        os.close(descriptor)
    return None


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked child inherits the object, but must not delete the file
        with contextlib.suppress(OSError):
            path.unlink()


def write(path: Path, arrays: Sequence[NDArray[Any]]) -> list[ArrayLocation]:
    """Writes arrays to a file, each one aligned, and returns their locations.

    The first array is not copied if it lies at the start of `map_file(path)` already.
    """
    locations, size = [], 0
    for array in arrays:
        locations.append(ArrayLocation(size, array.dtype.str, array.shape))
        size += array.nbytes + ALIGNMENT - array.nbytes % ALIGNMENT
    mapped = map_file(path, size)
    for array, (position, dtype, shape) in zip(arrays, locations, strict=True):
        np.ndarray(shape, dtype, mapped, position)[...] = array
    return locations


def read(path: Path, locations: list[ArrayLocation]) -> list[NDArray[Any]]:
    """Maps a file, and returns read-only arrays over it."""
    mapped = frozen(map_file(path))
    return [np.ndarray(shape, dtype, mapped, position) for position, dtype, shape in locations]


def map_file(path: Path, at_least: int = 0) -> Bytes:
    """Maps a whole file for reading and writing, after extending it to `at_least` bytes."""
    status = path.stat()
    if (size := status.st_size) < at_least:
        size = at_least + at_least // 8 // ALIGNMENT * ALIGNMENT
        # On a full file system this raises; storing through a map would kill the process.
        with path.open("ab") as file:
            if sys.platform == "linux":
                os.posix_fallocate(file.fileno(), 0, size)
            else:
                file.write(bytes(size - status.st_size))
    return (_map if size <= MAX_REUSED_BYTES else _map.__wrapped__)(path, status.st_ino, size)


@functools.lru_cache(KEPT_MAPS)
def _map(path: Path, inode: int, size: int) -> Bytes:
    """Maps the start of a file. The inode tells apart the files that have had this path."""
    with path.open("r+b") as file:
        if sys.platform == "linux":  # one call is quicker than a fault for each page
            mapped = mmap.mmap(file.fileno(), size, mmap.MAP_SHARED | mmap.MAP_POPULATE)
        else:
            mapped = mmap.mmap(file.fileno(), size)
    return np.frombuffer(mapped, np.uint8)
