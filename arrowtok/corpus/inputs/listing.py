"""What is in a folder, local or remote."""

import errno
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import pyarrow.fs

from arrowtok.corpus.failures import quoted, storage_errors
from arrowtok.corpus.storage import Location
from arrowtok.errors import InputError
from arrowtok.notices import say_once

Result = TypeVar("Result")

REQUESTS_AT_ONCE = 16


class Entry(NamedTuple):
    name: str  # as the user would spell it, without credentials
    location: Location
    size: int | None  # None for a folder
    is_named: bool = False  # by the user, rather than found in a folder or by a glob
    search: int = 0  # tells one run from the next, so that nothing cached outlives a change
    is_trusted: bool = False  # if it is Parquet, the default limits do not apply

    def child(self, name: str, size: int | None) -> "Entry":
        location = self.location / name
        prefix = self.name if self.name[-1:] in ("", "/") else f"{self.name}/"
        return Entry(prefix + name if location.is_local else str(location), location, size)

    def __str__(self) -> str:
        return quoted(self.name)


class _SavedFile(msgspec.Struct):
    filename: str


class _SavedDataset(msgspec.Struct):
    files: list[_SavedFile] = msgspec.field(name="_data_files")


class _SavedSplits(msgspec.Struct):
    splits: list[str]


def some(entries: Sequence[Entry]) -> str:
    return f"{entries[0]} and {len(entries) - 1:,} more" if entries[1:] else str(entries[0])


def each(work: Callable[[Entry], Result], entries: Sequence[Entry]) -> Iterator[Result]:
    """Remote files are waited for together."""
    if all(entry.location.is_local for entry in entries):
        yield from map(work, entries)
        return
    threads = ThreadPoolExecutor(REQUESTS_AT_ONCE, "arrowtok-inputs")
    try:
        yield from threads.map(work, entries)
    finally:
        threads.shutdown(cancel_futures=True)


def look_up(name: str, location: Location) -> Entry | None:
    if not location.is_local:
        info = location.filesystem.get_file_info(location.path)
        if info.type == pyarrow.fs.FileType.NotFound:
            return None
        return Entry(name, location, _size(info))
    try:
        status = Path(location.path).stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return Entry(name, location, _local_size(name, status))


def _size(info: pyarrow.fs.FileInfo) -> int | None:
    return (info.size or 0) if info.is_file else None


def _local_size(name: str, status: os.stat_result) -> int | None:
    if stat.S_ISDIR(status.st_mode):
        return None
    if not stat.S_ISREG(status.st_mode):
        raise InputError(
            f"{quoted(name)} is not a regular file; save a pipe's content to a file first"
        )
    return status.st_size


class _Listed(NamedTuple):
    is_folder: bool
    is_link: bool = False
    size: int | None = None  # of a remote file


Listing = dict[str, _Listed]


def listing(folder: Entry) -> Listing:
    location = folder.location
    with storage_errors(f"list {folder}"):
        if location.is_local:
            with os.scandir(location.path) as items:
                return {item.name: _Listed(item.is_dir(), item.is_symlink()) for item in items}
        infos = location.filesystem.get_file_info(pyarrow.fs.FileSelector(location.path))
    return {
        info.path.rstrip("/").rpartition("/")[2]: _Listed(not info.is_file, size=_size(info))
        for info in infos
        if info.path.strip("/") != location.path.strip("/")
    }


def saved_order(folder: Entry, names: Listing) -> list[str]:
    """What `save_to_disk` put in this folder, if anything. Caches may lie beside it."""
    if "dataset_dict.json" in names:
        splits = _decoded(folder.child("dataset_dict.json", None), _SavedSplits).splits
        if len(splits) > 1:
            say_once(
                f"{folder} holds the splits {', '.join(map(repr, splits))}, which are read as "
                f"one corpus; for one alone, name {folder.child(splits[0], None)}"
            )
        return splits
    if "state.json" in names and "dataset_info.json" in names:
        saved = _decoded(folder.child("state.json", None), _SavedDataset)
        return [file.filename for file in saved.files]
    return []


def _decoded(entry: Entry, kind: type) -> Any:
    with storage_errors(f"read {entry}"), entry.location.open() as file:
        try:
            return msgspec.json.decode(file.read(), type=kind)
        except msgspec.DecodeError as error:
            raise InputError(f"{entry} is damaged ({error}); name the data files") from None


def real_path(location: Location) -> str:
    return os.path.realpath(location.path) if location.is_local else str(location)


def listed_child(folder: Entry, name: str, names: Listing) -> Entry:
    child = folder.child(name, names[name].size if name in names else None)
    if name in names and not folder.location.is_local:
        return child
    with storage_errors(f"read {child}"):
        if found := look_up(child.name, child.location):
            return found
        raise FileNotFoundError(errno.ENOENT, name)  # a broken link, or a saved file that is gone
