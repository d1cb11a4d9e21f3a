"""A folder of things that are slow to make and safe to lose: machine code and compiled tables.

Entries appear atomically and carry a checksum. Whatever goes wrong (no home folder, a full disk,
a damaged file), the caller just makes the thing again.
"""

import contextlib
import functools
import hashlib
import io
import mmap
import os
import stat
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import xxhash

CHECKSUM_BYTES = 8


def _folders() -> Iterator[Path]:
    """Where entries may be: the user's cache, then a private temporary folder."""
    if chosen := os.environ.get("ARROWTOK_CACHE"):
        yield Path(chosen)
    else:
        with contextlib.suppress(RuntimeError):
            yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "arrowtok"
    if hasattr(os, "getuid"):
        yield Path(tempfile.gettempdir()) / f"arrowtok-cache-{os.getuid()}"


def _is_usable(folder: Path) -> bool:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    # Entries hold code, so a folder that a stranger could have filled is never read.
    return not hasattr(os, "getuid") or (
        status.st_uid in (0, os.getuid()) and not status.st_mode & stat.S_IWOTH
    )


@functools.cache
def folder() -> Path | None:
    with contextlib.suppress(OSError):
        return next(filter(_is_usable, _folders()), None)
    return None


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


def read(name: str) -> memoryview | None:
    """The entry, mapped read-only into memory, or None if it is missing or damaged."""
    if (root := folder()) is None:
        return None
    try:
        with (root / name).open("rb") as file:
            mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except (OSError, ValueError):
        return None
    content, checksum = mapped[:-CHECKSUM_BYTES], mapped[-CHECKSUM_BYTES:]
    return content if xxhash.xxh3_64_digest(content) == checksum else None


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
