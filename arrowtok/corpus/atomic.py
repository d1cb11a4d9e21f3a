"""A file that appears whole or not at all."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from arrowtok.corpus.failures import quoted, storage_errors
from arrowtok.errors import StorageError


def check_target(path: Path, inputs: Iterable[Path], overwrite: bool) -> None:
    """Raises now what `atomic_file` would raise later, and protects the inputs."""
    with storage_errors(f"write {quoted(path)}"):
        if path.exists():
            if any(map(path.samefile, inputs)):
                raise StorageError(f"{quoted(path)} is also an input; choose another output")
            if not path.is_file():
                raise StorageError(f"{quoted(path)} is not a regular file; choose another output")
            if not overwrite:
                raise _exists(path)
        if not path.parent.is_dir():
            raise StorageError(f"there is no folder {quoted(path.parent)}; create it first")
        with _draft_beside(_target(path)):
            pass


@contextmanager
def atomic_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """Gives a draft to write, which becomes `path` if the block ends well."""
    target = _target(path)
    with _draft_beside(target) as draft:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if not overwrite:
            try:
                # Unlike a rename, a link fails if the file has appeared meanwhile.
                os.link(draft, target)
                return
            except OSError:
                if target.exists():  # else this file system has no links
                    raise _exists(path) from None
        draft.replace(target)


@contextmanager
def _draft_beside(target: Path) -> Iterator[Path]:
    # Readers of folders skip names that start with a dot. `tempfile` would make a private file.
    draft = target.with_name(f".arrowtok-{secrets.token_hex(8)}.tmp")
    try:
        draft.touch(exist_ok=False)
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def _target(path: Path) -> Path:
    """A symbolic link is written through, not replaced."""
    return Path(os.path.realpath(path))


def _exists(path: Path) -> StorageError:
    return StorageError(f"{quoted(path)} already exists; pass --overwrite to replace it")
