"""Turns names of files, folders and globs into a list of files.

Globs are matched folder by folder with `fnmatch`. `glob` passes over folders that it may not read,
and fsspec's passes over linked ones, so either would lose rows in silence.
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
from arrowtok.io.filesystem.location import Info, Location, State, pinned
from arrowtok.util.executor import Executor

Item = TypeVar("Item")
Result = TypeVar("Result")

REQUESTS_AT_ONCE = 16  # a remote store answers each one slowly
_WILDCARD = re.compile(r"[*?\[]")
# What is hidden, or describes the data beside it. It is read only if it is named.
_HIDDEN_FOLDER = re.compile(r"(\.|__).*|_temporary", re.DOTALL)
_NOT_DATA = re.compile(
    r"\..*|_[^.]*|_.*\.rejected\.jsonl|(config|dataset_(infos?|dict))\.json"
    r"|((?i:readme)|LICEN[CS]E|NOTICE|CITATION|CHANGELOG)(\.(md|txt|rst|cff))?",
    re.DOTALL,
)


class Entry(NamedTuple):
    name: str  # as the user would spell it, without credentials
    location: Location
    size: int = 0
    is_folder: bool = False
    is_named: bool = False  # by the user, rather than found in a folder or by a glob
    search: int = 0  # tells one run from the next, so that nothing cached outlives a change
    state: State | None = None  # before the run first read it
    inode: tuple[int, int] | None = None

    def open(self) -> pa.NativeFile:
        file = self.location.open(self.state)
        if self.state and file.size() != self.state.size:
            raise self._changed(file.size())
        return file

    def require_unchanged(self) -> None:
        """One that is gone passes: it may have been removed once it was read."""
        with storage_errors(f"read {self}"):
            if (now := self.location.state()) and now != self.state:
                raise self._changed(now.size)

    def _changed(self, size: int) -> InputError:
        how = "was changed" if size == self.size else f"went from {self.size:,} to {size:,} bytes"
        return InputError(
            f"{self} {how} during the run; once it is as it was, run the same command again, "
            "or else start again with overwrite=True"
        )

    def child(self, name: str) -> "Entry":
        location = self.location / name
        prefix = self.name if self.name[-1:] in ("", "/") else f"{self.name}/"
        return Entry(prefix + name if location.is_local else str(location), location)

    def looked_up(self, info: Info | None = None) -> "Entry":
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


class Found(NamedTuple):
    """What one of the user's names stands for."""

    given: Entry  # a file, a folder, or else a glob
    files: list[Entry]
    underscored: list[Entry]  # skipped, as by Arrow and Spark, though they may be data
    described: list[Entry]  # the folders that have a README.md, or are a saved DatasetDict


def find(names: Sequence[str | os.PathLike[str]], exclude: Location | None) -> list[Found]:
    return list(map(_Search(exclude).expand, names, pinned(names)))


def with_states(entries: Sequence[Entry]) -> list[Entry]:
    """As they are when a run begins."""
    search = uuid.uuid4().int
    is_known = all(entry.state for entry in entries)
    return each(lambda entry: _with_state(entry)._replace(search=search), entries, is_known)


def _with_state(entry: Entry) -> Entry:
    """A remote listing may be old, and tells times otherwise than a request for one file does."""
    if entry.state:
        return entry
    with storage_errors(f"read {entry}"):
        state = entry.location.state()
    return entry._replace(state=state, size=state.size if state else entry.size)


def some(entries: Sequence[Entry]) -> str:
    return f"{entries[0]} and {len(entries) - 1:,} more" if entries[1:] else str(entries[0])


def each(work: Callable[[Item], Result], items: Iterable[Item], is_brief: bool) -> list[Result]:
    """Side by side, unless the work is as brief as a look at a local file."""
    with Executor(REQUESTS_AT_ONCE, "arrowtok-requests") as threads:
        return list(map(work, items) if is_brief else threads.map(work, items))


class _Search:
    def __init__(self, exclude: Location | None) -> None:
        self._exclude = exclude.resolved() if exclude else ""

    def expand(self, name: str | os.PathLike[str], location: Location) -> Found:
        entry = Entry(os.fspath(name) if location.is_local else str(location), location)
        self._underscored: list[Entry] = []
        self._described: list[Entry] = []
        with storage_errors(f"read {entry}"):
            is_glob = _WILDCARD.search(entry.name) and not location.exists()
            matches = self._glob(entry) if is_glob else [entry := entry.looked_up()]
            if not is_glob and not entry.is_folder:
                entry = entry._replace(is_named=True)
                return Found(entry, [entry], [], [])
            found = [file for match in matches for file in self._files(match)]
        if not found:
            hint = f"; name {some(self._underscored)} to have it read" if self._underscored else ""
            raise InputError(f"{entry} {'matches' if is_glob else 'holds'} no data files{hint}")
        return Found(entry, found, self._underscored, self._described)

    def _files(self, entry: Entry, above: tuple[str, ...] = ()) -> Iterator[Entry]:
        """The entry if it is a file, or else the data files under it."""
        if not entry.is_folder:
            yield entry
        elif (path := entry.location.resolved()) not in above:  # a link may lead back up
            infos = _listing(entry)
            if "README.md" in infos or "dataset_dict.json" in infos:
                self._described.append(entry)
            names = _saved_order(entry, infos) or self._visible(entry, infos, infos)
            for child in self._children(entry, names, infos):
                yield from self._files(child, (*above, path))

    def _glob(self, glob: Entry) -> list[Entry]:
        path = glob.name.replace(os.sep, "/") if glob.location.is_local else glob.location.address
        parts = path.rstrip("/").split("/")
        fixed = list(itertools.takewhile(lambda part: not _WILDCARD.search(part), parts))
        patterns = [part for part in parts[len(fixed) :] if part not in ("", ".")]
        root = glob.location.ancestor(len(patterns))
        top = Entry("".join(f"{part}/" for part in fixed) if root.is_local else str(root), root)
        matches = set(self._matches(top.looked_up(), patterns)) if root.exists() else ()
        return sorted(matches, key=lambda match: natural_order(match.name))

    def _matches(self, entry: Entry, patterns: list[str]) -> Iterator[Entry]:
        if patterns in ([], ["**"], ["**", "*"]):
            yield entry
        elif entry.is_folder:
            (pattern, *rest), infos = patterns, _listing(entry)
            if pattern == "**":
                yield from self._matches(entry, rest)
                below = (
                    n for n, info in infos.items() if info.kind == "folder" and not info.is_link
                )
                names, rest = self._visible(entry, below, infos), patterns
            elif pattern in (*infos, ".."):
                names = [pattern]
            else:
                names = [name for name in infos if fnmatch.fnmatchcase(name, pattern)]
                if not pattern.startswith((".", "_")):  # which asks for hidden names
                    saved = _saved_order(entry, infos)
                    names = self._visible(
                        entry, (n for n in names if not saved or n in saved), infos
                    )
            for child in self._children(entry, names, infos):
                yield from self._matches(child, rest)

    def _visible(self, folder: Entry, names: Iterable[str], infos: Mapping[str, Info]) -> list[str]:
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
        self, folder: Entry, names: list[str], infos: Mapping[str, Info]
    ) -> Iterator[Entry]:
        """Without the output."""
        for name in names:
            child = folder.child(name).looked_up(info := infos.get(name))
            if not self._is_output(child, name, info):
                yield child

    def _is_output(self, child: Entry, name: str, info: Info | None) -> bool:
        may_be = self._exclude.endswith(name) or bool(info and info.is_link)
        return may_be and child.location.resolved() == self._exclude


def _listing(folder: Entry) -> dict[str, Info]:
    with storage_errors(f"list {folder}"):
        return folder.location.children(may_be_cached=True)


def _saved_order(folder: Entry, names: Mapping[str, Info]) -> list[str]:
    """What `save_to_disk` put in this folder, if anything. Caches may lie beside it."""
    is_dict = "dataset_dict.json" in names
    if not is_dict and not ("state.json" in names and "dataset_info.json" in names):
        return []
    index = folder.child("dataset_dict.json" if is_dict else "state.json")
    with storage_errors(f"read {index}"), index.location.open() as file:
        content = file.read()
    try:
        saved = msgspec.json.decode(content)
        order = saved["splits"] if is_dict else [each["filename"] for each in saved["_data_files"]]
        return msgspec.convert(order, list[str])
    except (msgspec.DecodeError, KeyError, TypeError) as error:
        raise InputError(f"{index} is damaged ({error!r}); name the data files") from None


def natural_order(name: str) -> list[tuple[list[str | int], str]]:
    """Puts part-2 before part-10."""
    return [
        ([int(run) if i % 2 else run for i, run in enumerate(re.split(r"([0-9]+)", part))], part)
        for part in name.split("/")
    ]
