"""A disk cache for what is slow to build and safe to lose, such as a tokenizer's tables.

Entries appear atomically and carry a checksum. Whatever goes wrong (no home folder, a full disk,
a damaged file), the caller just builds the entry again. A read-only folder is still read.

Machines may share the folder, so nothing is locked, and entries are read rather than mapped: on
NFS, a mapped file that another machine replaces kills the process.
"""

import contextlib
import functools
import mmap
import os
import stat
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import xxhash

CHECKSUM_BYTES = 8
_WRITABLE_BY_OTHERS = stat.S_IWGRP | stat.S_IWOTH


def _folders() -> Iterator[Path]:
    """Yields the candidate folders: the user's cache, then a private temporary folder."""
    if configured := os.environ.get("ARROWTOK_CACHE"):
        yield Path(configured)
    else:
        with contextlib.suppress(RuntimeError):
            yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "arrowtok"
    if hasattr(os, "getuid"):
        yield Path(tempfile.gettempdir()) / f"arrowtok-cache-{os.getuid()}"


def _is_private(status: os.stat_result) -> bool:
    """Whether no other user can write to the file. Entries hold pickles, so this is required."""
    return not hasattr(os, "getuid") or (
        status.st_uid in (0, os.getuid()) and not status.st_mode & _WRITABLE_BY_OTHERS
    )


def _is_trusted(folder: Path) -> bool:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return _is_private(folder.stat())
    except OSError:
        return False


def _is_writable(folder: Path) -> bool:
    with contextlib.suppress(OSError), tempfile.TemporaryFile(dir=folder):
        return True
    return False


@functools.cache
def _usable() -> tuple[list[Path], Path | None]:
    """Returns the folders to read, up to the first writable one, and that writable folder."""
    readable = []
    with contextlib.suppress(OSError):
        for candidate in filter(_is_trusted, _folders()):
            readable.append(candidate)
            if _is_writable(candidate):
                return readable, candidate
    return readable, None


def folder() -> Path | None:
    """Returns the folder for new entries, or None if none is writable."""
    return _usable()[1]


def _checksum(name: str, parts: Sequence[bytes | memoryview]) -> bytes:
    """Hashes an entry with its name, so that one entry cannot stand in for another."""
    checksum = xxhash.xxh3_64(name.encode())
    for part in parts:
        checksum.update(part)
    return checksum.digest()


def read(name: str) -> memoryview | None:
    """Returns an entry, read-only and aligned, or None if it is missing, damaged or not private."""
    for root in _usable()[0]:
        path = root / name
        with contextlib.suppress(OSError, ValueError), path.open("rb") as file:
            status = os.fstat(file.fileno())
            if not (_is_private(status) and _is_private(path.parent.stat())):
                continue
            memory = mmap.mmap(-1, status.st_size, access=mmap.ACCESS_COPY)
            with contextlib.suppress(AttributeError, OSError):
                memory.madvise(mmap.MADV_HUGEPAGE)
            file.readinto(memory)
            stored = memoryview(memory).toreadonly()
            content, checksum = stored[:-CHECKSUM_BYTES], stored[-CHECKSUM_BYTES:]
            if _checksum(name, [content]) == checksum:
                return content
    return None


def write(name: str, parts: Sequence[bytes | memoryview]) -> None:
    """Stores the concatenated parts as one entry, atomically. A failure is ignored."""
    if (root := folder()) is None:
        return
    path = root / name
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        _make_private(path.parent)
        with tempfile.TemporaryDirectory(dir=path.parent) as temp_folder:
            temp_file = Path(temp_folder, path.name)
            with temp_file.open("wb") as file:
                file.writelines([*parts, _checksum(name, parts)])
            _make_private(temp_file)
            temp_file.replace(path)


def _make_private(path: Path) -> None:
    """Removes the write permissions that the umask gave to the group and to others."""
    if (mode := stat.S_IMODE(path.stat().st_mode)) & _WRITABLE_BY_OTHERS:
        path.chmod(mode & ~_WRITABLE_BY_OTHERS)


def trim(name: str, max_bytes: int) -> None:
    """Deletes the oldest entries of a subfolder until the rest fit."""
    if (root := folder()) is None:
        return
    with contextlib.suppress(OSError):
        entries = [(path.stat(), path) for path in (root / name).iterdir() if path.is_file()]
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            max_bytes -= status.st_size
            if max_bytes < 0:
                path.unlink(missing_ok=True)
