"""Puts the name of a file on what goes wrong with it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from arrowtok.errors import ArrowtokError, RowError, StorageError


def quoted(path: Path) -> str:
    return repr(os.fspath(path))


@contextmanager
def storage_errors(action: str, advice: str = "") -> Iterator[None]:
    """`action` completes "cannot ...". `advice` is for faults in a file's content."""
    try:
        yield
    except ArrowtokError:
        raise
    except (OSError, UnicodeError, pa.ArrowException) as error:
        if isinstance(error, OSError) and error.errno:
            raise StorageError(f"cannot {action}: {os.strerror(error.errno)}") from None
        detail = " ".join(str(error).split()).rstrip(".")[:300]
        raise StorageError(f"cannot {action}: {advice} ({detail})") from None


@contextmanager
def rows_of(path: Path, first_row: int) -> Iterator[None]:
    """For work on a batch that starts at `first_row` of the file."""
    try:
        yield
    except RowError as error:
        raise error.moved(first_row, quoted(path)) from None
