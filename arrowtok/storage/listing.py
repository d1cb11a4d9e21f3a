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
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import msgspec

from arrowtok.errors import InputError
from arrowtok.notices import say_once
from arrowtok.storage.failures import quoted, storage_errors
from arrowtok.storage.location import Info, Location

Item = TypeVar("Item")
Result = TypeVar("Result")

REQUESTS_AT_ONCE = 16  # a remote store answers each one slowly
_WILDCARD = re.compile(r"[*?\[]")
# What sits beside data without being any. Other names that begin with "_" get a notice.
_NOT_DATA = re.compile(
    r"\..*|__\w+__|_(SUCCESS|temporary|(common_)?metadata|(started|committed)_\d+)"
    r"|(readme|licen[cs]e|notice|citation|changelog)(\.(md|txt|rst|cff))?"
    r"|dataset_(infos?|dict)\.json|thumbs\.db|desktop\.ini|.*\.(crc|md5|sha256|lock)",
    re.IGNORECASE | re.DOTALL,
)


class Entry(NamedTuple):
    name: str  # as the user would spell it, without credentials
    location: Location
    size: int = 0
    is_folder: bool = False
    is_named: bool = False  # by the user, rather than found in a folder or by a glob
    search: int = 0  # tells one run from the next, so that nothing cached outlives a change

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
        return self._replace(size=info.size, is_folder=info.kind == "folder")

    def __str__(self) -> str:
        return quoted(self.name)


def find(names: Sequence[str | os.PathLike[str]], exclude: Location | None) -> list[Entry]:
    """A file is listed as often as it is named, but folders and globs add it at most once."""
    entries = [entry for name in names for entry in _Search(exclude).expand(name)]
    named = {_identity(entry) for entry in entries if entry.is_named}
    seen: set[str] = set()
    kept, repeated, search = [], [], uuid.uuid4().int
    for entry in entries:
        identity = _identity(entry)
        if not entry.is_named and (identity in seen or identity in named):
            repeated.append(entry)
            continue
        if identity in seen:
            say_once(f"{entry} is named more than once, and is read each time")
        seen.add(identity)
        kept.append(entry._replace(search=search))
    if repeated:
        say_once(f"the inputs overlap; reading {some(repeated)} only once")
    return kept


def some(entries: Sequence[Entry]) -> str:
    return f"{entries[0]} and {len(entries) - 1:,} more" if entries[1:] else str(entries[0])


def each(work: Callable[[Item], Result], items: Iterable[Item], is_brief: bool) -> list[Result]:
    """Side by side, unless the work is as brief as a look at a local file."""
    with ThreadPoolExecutor(REQUESTS_AT_ONCE, "arrowtok-requests") as threads:
        return list(map(work, items) if is_brief else threads.map(work, items))


class _Search:
    def __init__(self, exclude: Location | None) -> None:
        self._exclude = exclude.resolved() if exclude else ""
        self._skipped: list[Entry] = []

    def expand(self, name: str | os.PathLike[str]) -> list[Entry]:
        location = Location.of(name)
        entry = Entry(os.fspath(name) if location.is_local else str(location), location)
        with storage_errors(f"read {entry}"):
            is_glob = _WILDCARD.search(entry.name) and not location.exists()
            matches = self._glob(entry) if is_glob else [entry := entry.looked_up()]
            if not is_glob and not entry.is_folder:
                return [entry._replace(is_named=True)]
            found = [file for match in matches for file in self._files(match)]
        if self._skipped:
            say_once(
                f"skipping {some(self._skipped)}; names that begin with _ are read only if named"
            )
        if not found:
            raise InputError(f"{entry} {'matches' if is_glob else 'holds'} no data files")
        return found

    def _files(self, entry: Entry, above: tuple[str, ...] = ()) -> Iterator[Entry]:
        """The entry if it is a file, or else the data files under it."""
        if not entry.is_folder:
            yield entry
        elif (path := entry.location.resolved()) not in above:  # a link may lead back up
            infos = _listing(entry)
            names = _saved_order(entry, infos) or self._visible(entry, infos)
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
        return sorted(matches, key=lambda match: _natural_order(match.name))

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
                names, rest = self._visible(entry, below), patterns
            elif pattern in (*infos, ".."):
                names = [pattern]
            else:
                names = [name for name in infos if fnmatch.fnmatchcase(name, pattern)]
                if not pattern.startswith((".", "_")):
                    saved = _saved_order(entry, infos)
                    names = self._visible(entry, (n for n in names if not saved or n in saved))
            for child in self._children(entry, names, infos):
                yield from self._matches(child, rest)

    def _visible(self, folder: Entry, names: Iterable[str]) -> list[str]:
        data = sorted(itertools.filterfalse(_NOT_DATA.fullmatch, names), key=_natural_order)
        self._skipped += [folder.child(name) for name in data if name.startswith("_")]
        return [name for name in data if not name.startswith("_")]

    def _children(
        self, folder: Entry, names: list[str], infos: Mapping[str, Info]
    ) -> Iterator[Entry]:
        """Without the output."""
        for name in names:
            child = folder.child(name).looked_up(info := infos.get(name))
            may_be_output = self._exclude.endswith(name) or (info and info.is_link)
            if not (may_be_output and child.location.resolved() == self._exclude):
                yield child


def _identity(entry: Entry) -> str:
    return os.path.normpath(entry.location.url) if entry.location.is_local else entry.location.url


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
        order = msgspec.convert(order, list[str])
    except (msgspec.DecodeError, KeyError, TypeError) as error:
        raise InputError(f"{index} is damaged ({error!r}); name the data files") from None
    if is_dict and len(order) > 1:
        say_once(
            f"{folder} holds the splits {', '.join(map(repr, order))}, which are read as "
            f"one corpus; for one alone, name {folder.child(order[0])}"
        )
    return order


def _natural_order(name: str) -> list[tuple[list[str | int], str]]:
    """Puts part-2 before part-10."""
    return [
        ([int(run) if i % 2 else run for i, run in enumerate(re.split(r"([0-9]+)", part))], part)
        for part in name.split("/")
    ]
