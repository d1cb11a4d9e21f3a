"""Turns names of files, folders and globs into a list of files.

Globs are matched folder by folder with `fnmatch`. `glob` skips folders that it may not read, and
fsspec's glob skips linked ones, so either would silently lose rows.
"""

import errno
import fnmatch
import itertools
import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import msgspec
import pyarrow as pa

from arrowtok.errors import InputError
from arrowtok.io.filesystem.errors import quoted, storage_errors
from arrowtok.io.filesystem.location import FileInfo, FileState, Location, pin_revisions
from arrowtok.util.executor import Executor
from arrowtok.util.messages import option

Item = TypeVar("Item")
Result = TypeVar("Result")

CONCURRENT_REQUESTS = 16  # a remote store answers each one slowly
_WILDCARD = re.compile(r"[*?\[]")
# Hidden files, and those that describe the data beside them, are read only if the user names them.
_HIDDEN_FOLDER = re.compile(r"(\.|__).*|_temporary", re.DOTALL)
_NOT_DATA = re.compile(
    r"\..*|_[^.]*|_.*\.rejected\.jsonl|(config|dataset_(infos?|dict))\.json"
    r"|((?i:readme)|LICEN[CS]E|NOTICE|CITATION|CHANGELOG)(\.(md|txt|rst|cff))?",
    re.DOTALL,
)


class FileEntry(NamedTuple):
    """An input file or folder, with what was known of it when it was listed."""

    name: str  # as the user would spell it, without credentials
    location: Location
    size: int = 0
    is_folder: bool = False
    is_named: bool = False  # by the user, rather than found in a folder or by a glob
    search: int = 0  # tells one run from the next, so that nothing cached outlives a change
    state: FileState | None = None  # before the run first read it
    inode: tuple[int, int] | None = None

    def open(self) -> pa.NativeFile:
        """Opens the file, and raises if its size has changed since the run began."""
        file = self.location.open(self.state)
        if self.state and file.size() != self.state.size:
            raise self._changed_error(file.size())
        return file

    def require_unchanged(self) -> None:
        """Raises if the file has changed since the run began. A removed file passes."""
        with storage_errors(f"read {self}"):
            if (now := self.location.state()) and now != self.state:
                raise self._changed_error(now.size)

    def _changed_error(self, size: int) -> InputError:
        how = "was changed" if size == self.size else f"went from {self.size:,} to {size:,} bytes"
        return InputError(
            f"{self} {how} during the run; restore it and run the same command again, or start "
            f"again with {option('overwrite', True)}"
        )

    def child(self, name: str) -> "FileEntry":
        location = self.location / name
        prefix = self.name if self.name[-1:] in ("", "/") else f"{self.name}/"
        return FileEntry(prefix + name if location.is_local else str(location), location)

    def with_info(self, info: FileInfo | None = None) -> "FileEntry":
        """Returns the entry with its size and state, from `info` or else from a new look-up."""
        with storage_errors(f"read {self}"):
            info = self.location.info() if info is None or info.kind == "missing" else info
            if info.kind == "missing":
                raise FileNotFoundError(errno.ENOENT, self.name)
        if info.kind == "other":
            raise InputError(f"{self} is not a regular file; save a pipe's content to a file first")
        return self._replace(
            size=info.size, is_folder=info.kind == "folder", state=info.state, inode=info.inode
        )

    def __str__(self) -> str:
        return quoted(self.name)


class Listing(NamedTuple):
    """The files that one of the user's paths or globs stands for."""

    given: FileEntry  # a file, a folder, or else a glob
    files: list[FileEntry]
    underscored: list[FileEntry]  # skipped, as by Arrow and Spark, though they may be data
    described: list[FileEntry]  # the folders that have a README.md, or are a saved DatasetDict


def expand_paths(
    names: Sequence[str | os.PathLike[str]], exclude: Location | None
) -> list[Listing]:
    """Expands each path or glob into its data files, leaving out the output at `exclude`."""
    return list(map(_Search(exclude).expand, names, pin_revisions(names)))


def with_states(entries: Sequence[FileEntry]) -> list[FileEntry]:
    """Returns the entries with their states at the start of a run, and a new `search` id."""
    search = uuid.uuid4().int
    is_known = all(entry.state for entry in entries)
    return map_concurrently(
        lambda entry: _with_state(entry)._replace(search=search), entries, is_known
    )


def _with_state(entry: FileEntry) -> FileEntry:
    """Asks for a remote file's state: a listing may be old, and reports times differently."""
    if entry.state:
        return entry
    with storage_errors(f"read {entry}"):
        state = entry.location.state()
    return entry._replace(state=state, size=state.size if state else entry.size)


def describe_entries(entries: Sequence[FileEntry]) -> str:
    """Names the first entry and counts the others, as in "'a.txt' and 2 more"."""
    return f"{entries[0]} and {len(entries) - 1:,} more" if entries[1:] else str(entries[0])


def map_concurrently(
    work: Callable[[Item], Result], items: Iterable[Item], is_brief: bool
) -> list[Result]:
    """Maps `work` over the items in threads, or inline if it `is_brief`, like a local look-up."""
    with Executor(CONCURRENT_REQUESTS, "arrowtok-requests") as threads:
        return list(map(work, items) if is_brief else threads.map(work, items))


class _Search:
    """Walks folders and matches globs, in natural order."""

    def __init__(self, exclude: Location | None) -> None:
        self._exclude = exclude.resolved() if exclude else ""

    def expand(self, name: str | os.PathLike[str], location: Location) -> Listing:
        entry = FileEntry(os.fspath(name) if location.is_local else str(location), location)
        self._underscored: list[FileEntry] = []
        self._described: list[FileEntry] = []
        with storage_errors(f"read {entry}"):
            is_glob = _WILDCARD.search(entry.name) and not location.exists()
            matches = self._glob(entry) if is_glob else [entry := entry.with_info()]
            if not is_glob and not entry.is_folder:
                entry = entry._replace(is_named=True)
                return Listing(entry, [entry], [], [])
            files = [file for match in matches for file in self._walk(match)]
        if not files:
            hint = (
                f"; name {describe_entries(self._underscored)} to have it read"
                if self._underscored
                else ""
            )
            raise InputError(f"{entry} {'matches' if is_glob else 'holds'} no data files{hint}")
        return Listing(entry, files, self._underscored, self._described)

    def _walk(self, entry: FileEntry, ancestors: tuple[str, ...] = ()) -> Iterator[FileEntry]:
        """Yields the entry if it is a file, or else the data files under it."""
        if not entry.is_folder:
            yield entry
        elif (path := entry.location.resolved()) not in ancestors:  # a link may lead back up
            infos = _list_folder(entry)
            if "README.md" in infos or "dataset_dict.json" in infos:
                self._described.append(entry)
            names = _saved_dataset_names(entry, infos) or self._visible_names(entry, infos, infos)
            for child in self._children(entry, names, infos):
                yield from self._walk(child, (*ancestors, path))

    def _glob(self, glob: FileEntry) -> list[FileEntry]:
        path = glob.name.replace(os.sep, "/") if glob.location.is_local else glob.location.address
        parts = path.rstrip("/").split("/")
        fixed = list(itertools.takewhile(lambda part: not _WILDCARD.search(part), parts))
        patterns = [part for part in parts[len(fixed) :] if part not in ("", ".")]
        root = glob.location.ancestor(len(patterns))
        top = FileEntry("".join(f"{part}/" for part in fixed) if root.is_local else str(root), root)
        matches = set(self._match(top.with_info(), patterns)) if root.exists() else ()
        return sorted(matches, key=lambda match: natural_order(match.name))

    def _match(self, entry: FileEntry, patterns: list[str]) -> Iterator[FileEntry]:
        """Yields the entries below `entry` that match a glob, given as a pattern for each level."""
        if patterns in ([], ["**"], ["**", "*"]):
            yield entry
        elif entry.is_folder:
            (pattern, *rest), infos = patterns, _list_folder(entry)
            if pattern == "**":
                yield from self._match(entry, rest)
                below = [n for n in infos if infos[n].kind == "folder" and not infos[n].is_link]
                names, rest = self._visible_names(entry, below, infos), patterns
            elif pattern in (*infos, ".."):
                names = [pattern]
            else:
                names = [name for name in infos if fnmatch.fnmatchcase(name, pattern)]
                if not pattern.startswith((".", "_")):  # which asks for hidden names
                    saved = _saved_dataset_names(entry, infos)
                    names = [name for name in names if not saved or name in saved]
                    names = self._visible_names(entry, names, infos)
            for child in self._children(entry, names, infos):
                yield from self._match(child, rest)

    def _visible_names(
        self, folder: FileEntry, names: Iterable[str], infos: Mapping[str, FileInfo]
    ) -> list[str]:
        """Sorts the names, without those of hidden files and of files that are not data."""
        visible = []
        for name in sorted(names, key=natural_order):
            if (_HIDDEN_FOLDER if infos[name].kind == "folder" else _NOT_DATA).fullmatch(name):
                continue
            if not name.startswith("_"):
                visible.append(name)
            elif not self._is_output(child := folder.child(name), name, infos[name]):
                self._underscored.append(child)
        return visible

    def _children(
        self, folder: FileEntry, names: list[str], infos: Mapping[str, FileInfo]
    ) -> Iterator[FileEntry]:
        """Yields the named children of a folder, except the run's output."""
        for name in names:
            child = folder.child(name).with_info(info := infos.get(name))
            if not self._is_output(child, name, info):
                yield child

    def _is_output(self, child: FileEntry, name: str, info: FileInfo | None) -> bool:
        may_be_output = self._exclude.endswith(name) or bool(info and info.is_link)
        return may_be_output and child.location.resolved() == self._exclude


def _list_folder(folder: FileEntry) -> dict[str, FileInfo]:
    with storage_errors(f"list {folder}"):
        return folder.location.children(may_be_cached=True)


def _saved_dataset_names(folder: FileEntry, names: Mapping[str, FileInfo]) -> list[str]:
    """Lists what `save_to_disk` put in this folder, in order, without the caches beside it."""
    is_dict = "dataset_dict.json" in names
    if not is_dict and not ("state.json" in names and "dataset_info.json" in names):
        return []
    index = folder.child("dataset_dict.json" if is_dict else "state.json")
    with storage_errors(f"read {index}"), index.location.open() as file:
        content = file.read()
    try:
        saved = msgspec.json.decode(content)
        order = saved["splits"] if is_dict else [file["filename"] for file in saved["_data_files"]]
        return msgspec.convert(order, list[str])
    except (msgspec.DecodeError, KeyError, TypeError) as error:
        raise InputError(f"{index} is damaged ({error!r}); name the data files") from None


def natural_order(name: str) -> list[tuple[list[str | int], str]]:
    """A sort key that puts part-2 before part-10."""
    return [
        ([int(run) if i % 2 else run for i, run in enumerate(re.split(r"([0-9]+)", part))], part)
        for part in name.split("/")
    ]
