"""Passes arrays between processes through memory-mapped files."""

import contextlib
import mmap
import os
import tempfile
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

ALIGNMENT = 64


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


def write(path: Path, arrays: Iterable[NDArray[Any]]) -> list[ArrayLocation]:
    """Writes arrays to a file, each one aligned, and returns their locations."""
    # Writing to a full file system raises; storing through a map would kill the process.
    locations = []
    with path.open("r+b") as file:
        for array in arrays:
            locations.append(ArrayLocation(file.tell(), array.dtype.str, array.shape))
            file.write(np.ascontiguousarray(array).data)
            file.write(bytes(ALIGNMENT - file.tell() % ALIGNMENT))
    return locations


def read(path: Path, locations: list[ArrayLocation]) -> list[NDArray[Any]]:
    """Maps a file, and returns read-only arrays over it."""
    with path.open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return [np.ndarray(shape, dtype, mapped, position) for position, dtype, shape in locations]
