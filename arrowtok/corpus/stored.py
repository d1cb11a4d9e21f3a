"""Small operations on the files of an output, local or remote."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pyarrow import fs

from arrowtok.corpus.storage import Location

# Local files go through Python, because Arrow's file systems take only names that are UTF-8.


class Entry(NamedTuple):
    size: int
    modified: float  # in seconds since 1970


def kind_of(location: Location) -> fs.FileType:
    if not location.is_local:
        _forget_listings(location)
        return location.filesystem.get_file_info(location.path).type
    path = Path(location.path)
    if not path.exists():
        return fs.FileType.NotFound
    if path.is_dir():
        return fs.FileType.Directory
    return fs.FileType.File if path.is_file() else fs.FileType.Unknown


def is_file(location: Location) -> bool:
    return bool(kind_of(location) == fs.FileType.File)


def exists(location: Location) -> bool:
    return bool(kind_of(location) != fs.FileType.NotFound)


def size_of(location: Location) -> int | None:
    """None for a file that is not there."""
    _forget_listings(location)
    try:
        with location.open() as file:
            return int(file.size())
    except FileNotFoundError:
        return None


def listing(folder: Location) -> dict[str, Entry]:
    """Files and folders by name. A folder that is not there has none."""
    if not folder.is_local:
        _forget_listings(folder)
        found = folder.filesystem.get_file_info(fs.FileSelector(folder.path, allow_not_found=True))
        return {info.base_name: Entry(info.size or 0, (info.mtime_ns or 0) / 1e9) for info in found}
    entries = {}
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder.path) as children:
        for child in children:
            with suppress(FileNotFoundError):  # another run has just moved it
                status = child.stat()
                entries[child.name] = Entry(status.st_size, status.st_mtime)
    return entries


def content_of(location: Location, size: int | None = None) -> bytes | None:
    """All of a file or its first bytes, or None if it is not there."""
    _forget_listings(location)
    try:
        with location.open() as file:
            return bytes(file.read(size))
    except (FileNotFoundError, NotADirectoryError):
        return None


def make_folder(location: Location) -> None:
    if location.is_local:
        Path(location.path).mkdir(parents=True, exist_ok=True)
    else:
        location.filesystem.create_dir(location.path)


def remove(location: Location) -> None:
    with suppress(FileNotFoundError):
        if location.is_local:
            Path(location.path).unlink()
        else:
            location.filesystem.delete_file(location.path)


def _forget_listings(location: Location) -> None:
    """fsspec remembers them, and would hide what workers and other runs have written since."""
    if isinstance(store := location.filesystem, fs.PyFileSystem):
        store.handler.fs.invalidate_cache()
