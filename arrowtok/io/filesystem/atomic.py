"""Atomic writes: a file appears whole or not at all, on a disk or in a remote store."""

import ctypes
import functools
import io
import os
import re
import secrets
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from arrowtok.errors import AlreadyExistsError
from arrowtok.io.filesystem.errors import quoted
from arrowtok.io.filesystem.location import Location
from arrowtok.util.messages import option

# Readers of folders skip names that start with a dot.
TEMP_NAME = re.compile(r"\.arrowtok-[0-9a-f]{16}\.tmp")
CACHED_BYTES = 1 << 20  # a larger file gives its pages back, which makes the next cheaper to write
WRITE_BEHIND_BYTES = 2 << 20
UPLOAD_BYTES = 8 << 20
MAX_MOVE_BYTES = 5 * 10**9  # S3 moves by copying, which it refuses for larger objects
STALE_SECONDS = 3600  # the age that shows a temp file to be stale where a lock cannot
_SYNC_FILE_RANGE_WRITE = 2  # from fcntl.h


def already_exists_error(target: object) -> AlreadyExistsError:
    """Builds the error for an output that exists and may not be replaced."""
    return AlreadyExistsError(
        f"{quoted(target)} already exists; pass {option('overwrite', True)} to replace it"
    )


def atomic_file(
    target: Location, *, overwrite: bool = True, temp_dir: Location | None = None
) -> AbstractContextManager[BinaryIO]:
    """Opens a temp file to write, which becomes `target` if the block ends without an error.

    The temp file lies in the folder `temp_dir`, or else beside the target.
    """
    if not target.is_local:
        folder = temp_dir.path if temp_dir else target.path.rpartition("/")[0]
        return _write_and_upload(target, overwrite, folder)
    path = Path(os.path.realpath(target.path))  # a symbolic link is written through
    return _write_and_rename(
        target, path, overwrite, Path(temp_dir.path) if temp_dir else path.parent
    )


def remove_stale_temp_files(folder: Location, is_shared: bool = False) -> None:
    """Removes the temp files in a folder that no live process is writing.

    An upload has no lock. With `is_shared`, other machines are writing there, and their locks may
    not show here, as on NFS with `nolock` or Lustre with `localflock`. Age then decides.
    """
    infos = {}
    with suppress(OSError):
        infos = folder.children()
    for name in filter(TEMP_NAME.fullmatch, infos):
        is_old = time.time() - infos[name].modified > STALE_SECONDS
        with suppress(OSError):
            if folder.is_local and (is_old or not is_shared):
                with Path(folder.path, name).open("r+b") as file:
                    _lock(file, wait=False)
                    (folder / name).remove()
            elif is_old:
                (folder / name).remove()


class _WriteBehindFile(io.BufferedRandom):
    """Starts the disk on what has been written, so that the final sync has little to wait for."""

    _unsent = 0

    def write(self, data: Any) -> int:
        self._unsent += (size := super().write(data))
        if self._unsent >= WRITE_BEHIND_BYTES and (sync_range := _find_sync_range()):
            sync_range(self.fileno(), 0, 0, _SYNC_FILE_RANGE_WRITE)  # the sync reports any failure
            self._unsent = 0
        return size


@functools.cache
def _find_sync_range() -> Any:
    """Returns Linux's `sync_file_range`, or None."""
    with suppress(AttributeError, OSError, TypeError):
        types = ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_uint
        (function := ctypes.CDLL(None).sync_file_range).argtypes = types
        return function
    return None


@contextmanager
def _write_and_rename(
    target: Location, path: Path, overwrite: bool, temp_dir: Path
) -> Iterator[BinaryIO]:
    with local_temp_file(temp_dir, _WriteBehindFile) as (temp, file):
        yield file
        file.flush()
        os.fsync(file.fileno())
        if file.tell() > CACHED_BYTES:
            with suppress(AttributeError, OSError):
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        if sys.platform == "win32":  # which moves no open file
            file.close()
        if overwrite:
            temp.replace(path)
        else:
            try:
                os.link(temp, path)  # unlike a rename, it fails if the file has appeared meanwhile
            except OSError:
                if path.exists():  # else this file system has no links
                    raise already_exists_error(target) from None
                temp.replace(path)
    with suppress(OSError):  # not every system can sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def local_temp_file(
    folder: Path, buffered: Callable[[io.FileIO], BinaryIO] = io.BufferedRandom
) -> Iterator[tuple[Path, BinaryIO]]:
    """Creates a temp file in a local folder, yields its path and the open file, and removes it.

    The file is locked. The lock ends with the process, however that ends, and so marks it as live.
    """
    while True:
        temp = folder / _temp_name()  # `tempfile` would make a file that only we can read
        file = None
        try:
            file = buffered(temp.open("x+b", buffering=0))
            with suppress(OSError):  # not every file system has locks
                _lock(file, wait=True)
            if temp.exists():  # else another run took it for stale, just before the lock
                yield temp, file
                return
        finally:
            if file:
                with suppress(OSError):  # on a full disk, the first error is the one to report
                    file.close()
            temp.unlink(missing_ok=True)


def _lock(file: BinaryIO, wait: bool) -> None:
    if sys.platform != "win32":  # where an open file cannot be removed anyway
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))


@contextmanager
def _write_and_upload(target: Location, overwrite: bool, temp_dir: str) -> Iterator[BinaryIO]:
    store = target.filesystem
    with tempfile.TemporaryFile() as file:
        yield file
        if not overwrite and target.exists():
            raise already_exists_error(target)
        # Arrow completes an upload that is cut short, so it goes to another name first.
        is_movable = file.seek(0, os.SEEK_END) <= MAX_MOVE_BYTES
        upload = f"{temp_dir}/{_temp_name()}" if is_movable else target.path
        file.seek(0)
        try:
            with store.open_output_stream(upload, compression=None) as stream:
                shutil.copyfileobj(file, stream, UPLOAD_BYTES)
            if is_movable:
                store.move(upload, target.path)
        except BaseException:
            with suppress(OSError):
                store.delete_file(upload)
            raise


def _temp_name() -> str:
    return f".arrowtok-{secrets.token_hex(8)}.tmp"
