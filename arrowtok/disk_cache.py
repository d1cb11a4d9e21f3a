"""A folder of things that are slow to make and safe to lose: machine code and compiled tables.

Entries appear atomically and carry a checksum. Whatever goes wrong (no home folder, a full disk,
a damaged file), the caller just makes the thing again. A read-only folder is still read.
"""

import contextlib
import functools
import hashlib
import io
import mmap
import os
import stat
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import xxhash

CHECKSUM_BYTES = 8
LOCK_SECONDS, POLL_SECONDS = 15, 0.01  # whoever holds a lock for longer may be suspended


def _folders() -> Iterator[Path]:
    """Where entries may be: the user's cache, then a private temporary folder."""
    if chosen := os.environ.get("ARROWTOK_CACHE"):
        yield Path(chosen)
    else:
        with contextlib.suppress(RuntimeError):
            yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "arrowtok"
    if hasattr(os, "getuid"):
        yield Path(tempfile.gettempdir()) / f"arrowtok-cache-{os.getuid()}"


def _is_trusted(folder: Path) -> bool:
    """Entries hold code, so a folder that a stranger could have filled is never read."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return False
    return not hasattr(os, "getuid") or (
        status.st_uid in (0, os.getuid()) and not status.st_mode & stat.S_IWOTH
    )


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


def claim(name: str) -> bool:
    """Makes a subfolder. True for the one process that does, if no folder had it."""
    if (root := folder()) is None or any((each / name).exists() for each in _usable()[0]):
        return False
    with contextlib.suppress(OSError):
        (root / name).mkdir(parents=True)
        return True
    return False


@contextlib.contextmanager
def locked(name: str) -> Iterator[None]:
    """Waits a while for any other process that is making this entry, where files can be locked."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32" and (root := folder()):
            import fcntl

            with contextlib.suppress(OSError):
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                file = stack.enter_context((root / f"{name}.lock").open("ab"))
                for _ in range(round(LOCK_SECONDS / POLL_SECONDS)):
                    with contextlib.suppress(BlockingIOError):
                        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        break
                    time.sleep(POLL_SECONDS)
                stack.callback(fcntl.flock, file, fcntl.LOCK_UN)  # a forked child shares the lock
        yield


def digest_of_sources(package: Path) -> str:
    """Every process does this, and `pathlib` would make it take several times as long."""
    digest = hashlib.sha256()
    for parent, folders, names in os.walk(package):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        for name in sorted(names):
            if name.endswith((".py", ".npz")):
                with io.FileIO(f"{parent}/{name}") as file:
                    digest.update(file.readall())
    return digest.hexdigest()[:16]


@functools.cache
def kernels() -> str:
    """The subfolder for the machine code of this release."""
    return f"kernels/{digest_of_sources(Path(__file__).with_name('kernels'))}"


def read(name: str) -> memoryview | None:
    """The entry, mapped read-only into memory, or None if it is missing or damaged."""
    for root in _usable()[0]:
        with contextlib.suppress(OSError, ValueError), (root / name).open("rb") as file:
            mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            content, checksum = mapped[:-CHECKSUM_BYTES], mapped[-CHECKSUM_BYTES:]
            if xxhash.xxh3_64_digest(content) == checksum:
                return content
    return None


def write(name: str, parts: Sequence[bytes | memoryview]) -> None:
    if (root := folder()) is None:
        return
    path = root / name
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as drafts:
            draft, checksum = Path(drafts, path.name), xxhash.xxh3_64()
            with draft.open("wb") as file:
                for part in parts:
                    file.write(part)
                    checksum.update(part)
                file.write(checksum.digest())
            draft.replace(path)


def trim(name: str, most_bytes: int) -> None:
    """Deletes the oldest entries of a subfolder until the rest fit."""
    if (root := folder()) is None:
        return
    with contextlib.suppress(OSError):
        entries = [(path.stat(), path) for path in (root / name).iterdir() if path.is_file()]
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            most_bytes -= status.st_size
            if most_bytes < 0:
                path.unlink()
