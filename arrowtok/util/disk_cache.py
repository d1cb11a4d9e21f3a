"""A folder of things that are slow to make and safe to lose, such as a tokenizer's tables.

Entries appear atomically and carry a checksum. Whatever goes wrong (no home folder, a full disk,
a damaged file), the caller just makes the thing again. A read-only folder is still read.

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
_SHARED_WRITING = stat.S_IWGRP | stat.S_IWOTH


def _folders() -> Iterator[Path]:
    """Where entries may be: the user's cache, then a private temporary folder."""
    if chosen := os.environ.get("ARROWTOK_CACHE"):
        yield Path(chosen)
    else:
        with contextlib.suppress(RuntimeError):
            yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "arrowtok"
    if hasattr(os, "getuid"):
        yield Path(tempfile.gettempdir()) / f"arrowtok-cache-{os.getuid()}"


def _is_private(status: os.stat_result) -> bool:
    """Entries hold pickles, so whatever another user could have written is never read."""
    return not hasattr(os, "getuid") or (
        status.st_uid in (0, os.getuid()) and not status.st_mode & _SHARED_WRITING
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
    """Those to read, up to the first that can be written; and that one."""
    readable = []
    with contextlib.suppress(OSError):
        for candidate in filter(_is_trusted, _folders()):
            readable.append(candidate)
            if _is_writable(candidate):
                return readable, candidate
    return readable, None


def folder() -> Path | None:
    """Where new entries go."""
    return _usable()[1]


def _checksum(name: str, parts: Sequence[bytes | memoryview]) -> bytes:
    """It covers the name, so that one entry cannot be put in another's place."""
    checksum = xxhash.xxh3_64(name.encode())
    for part in parts:
        checksum.update(part)
    return checksum.digest()


def read(name: str) -> memoryview | None:
    """The entry, read-only and aligned, or None if it is missing, damaged or not private."""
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
    if (root := folder()) is None:
        return
    path = root / name
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        _keep_from_others(path.parent)
        with tempfile.TemporaryDirectory(dir=path.parent) as private:
            temporary = Path(private, path.name)
            with temporary.open("wb") as file:
                file.writelines([*parts, _checksum(name, parts)])
            _keep_from_others(temporary)
            temporary.replace(path)


def _keep_from_others(path: Path) -> None:
    """Whatever the umask allowed."""
    if (mode := stat.S_IMODE(path.stat().st_mode)) & _SHARED_WRITING:
        path.chmod(mode & ~_SHARED_WRITING)


def trim(name: str, most_bytes: int) -> None:
    """Deletes the oldest entries of a subfolder until the rest fit."""
    if (root := folder()) is None:
        return
    with contextlib.suppress(OSError):
        entries = [(path.stat(), path) for path in (root / name).iterdir() if path.is_file()]
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            most_bytes -= status.st_size
            if most_bytes < 0:
                path.unlink(missing_ok=True)
