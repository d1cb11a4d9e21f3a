"""Turns names of files, folders and globs into a list of files."""

import errno
import fnmatch
import itertools
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence

from arrowtok.corpus.failures import quoted, storage_errors
from arrowtok.corpus.inputs.listing import (
    Entry,
    Listing,
    listed_child,
    listing,
    look_up,
    real_path,
    saved_order,
    some,
)
from arrowtok.corpus.storage import Location
from arrowtok.errors import InputError
from arrowtok.notices import say_once

_WILDCARD = re.compile(r"[*?\[]")
# What sits beside data without being any. Other names that begin with "_" get a notice.
_NOT_DATA = re.compile(
    r"\..*|__\w+__|_(SUCCESS|temporary|(common_)?metadata|(started|committed)_\d+)"
    r"|(readme|licen[cs]e|notice|citation|changelog)(\.(md|txt|rst|cff))?"
    r"|dataset_(infos?|dict)\.json|thumbs\.db|desktop\.ini|.*\.(crc|md5|sha256|lock)",
    re.IGNORECASE | re.DOTALL,
)


def find(names: Sequence[str | os.PathLike[str]], exclude: Location | None) -> list[Entry]:
    """A file is listed as often as it is named, but folders and globs add it at most once."""
    if not names:
        raise InputError("there are no inputs; name a file, a folder or a glob")
    entries = [entry for name in names for entry in _expand(name, exclude)]
    named = {_identity(entry.location) for entry in entries if entry.is_named}
    seen: set[str] = set()
    kept, repeated = [], []
    for entry in entries:
        identity = _identity(entry.location)
        if not entry.is_named and (identity in seen or identity in named):
            repeated.append(entry)
            continue
        if identity in seen:
            say_once(f"{entry} is named more than once, and is read each time")
        seen.add(identity)
        kept.append(entry)
    if repeated:
        say_once(f"the inputs overlap; reading {some(repeated)} only once")
    search = uuid.uuid4().int
    return [entry._replace(search=search) for entry in kept]


def _identity(location: Location) -> str:
    return os.path.normpath(location.address) if location.is_local else location.url


def _expand(name: str | os.PathLike[str], exclude: Location | None) -> list[Entry]:
    location = Location.of(name)
    shown = os.fspath(name) if location.is_local else str(location)
    finder = _Finder(exclude)
    with storage_errors(f"read {quoted(shown)}"):
        entry = look_up(shown, location)
        if entry is not None and entry.size is not None:
            return [entry._replace(is_named=True)]
        if entry is not None:
            found = list(finder.files(entry))
        elif _WILDCARD.search(shown):
            found = list(finder.glob(shown, location))
        else:
            raise FileNotFoundError(errno.ENOENT, shown)
    if finder.skipped:
        say_once(f"skipping {some(finder.skipped)}; names that begin with _ are read only if named")
    if not found:
        problem = "holds no data files" if entry else "matches no data files"
        raise InputError(f"{quoted(shown)} {problem}")
    return found


class _Finder:
    def __init__(self, exclude: Location | None) -> None:
        self._exclude = real_path(exclude) if exclude else ""
        self.skipped: list[Entry] = []

    def files(self, entry: Entry, above: tuple[str, ...] = ()) -> Iterator[Entry]:
        """The entry if it is a file, or else the data files under it."""
        if entry.size is not None:
            yield entry
        elif (path := real_path(entry.location)) not in above:  # a link may lead back up
            names = listing(entry)
            for name in saved_order(entry, names) or self._visible(entry, names):
                if child := self._child(entry, name, names):
                    yield from self.files(child, (*above, path))

    def glob(self, name: str, location: Location) -> Iterator[Entry]:
        path = name.replace(os.sep, "/") if location.is_local else location.address
        parts = path.rstrip("/").split("/")
        fixed = list(itertools.takewhile(lambda part: not _WILDCARD.search(part), parts))
        patterns = [part for part in parts[len(fixed) :] if part not in ("", ".")]
        root = location.ancestor(len(patterns))
        shown = "".join(f"{part}/" for part in fixed) if root.is_local else str(root)
        if folder := look_up(shown, root):
            matches = {match.name: match for match in self._matches(folder, patterns)}
            for match in sorted(matches, key=_natural_order):
                yield from self.files(matches[match])

    def _matches(self, entry: Entry, patterns: list[str]) -> Iterator[Entry]:
        if patterns in ([], ["**"], ["**", "*"]):
            yield entry
            return
        if entry.size is not None:
            return
        (pattern, *rest), names = patterns, listing(entry)
        if pattern == "**":
            yield from self._matches(entry, rest)
            for name in self._visible(entry, [name for name in names if names[name].is_folder]):
                child = self._child(entry, name, names)
                if child and not names[name].is_link:
                    yield from self._matches(child, patterns)
            return
        if pattern == "..":
            yield from self._matches(entry.child(pattern, None), rest)
            return
        if pattern in names:
            matching = [pattern]
        else:
            matching = [name for name in names if fnmatch.fnmatchcase(name, pattern)]
            if not pattern.startswith((".", "_")):
                saved = saved_order(entry, names)
                matching = self._visible(entry, [n for n in matching if not saved or n in saved])
        for name in matching:
            if child := self._child(entry, name, names):
                yield from self._matches(child, rest)

    def _visible(self, folder: Entry, names: Iterable[str]) -> list[str]:
        data = sorted(itertools.filterfalse(_NOT_DATA.fullmatch, names), key=_natural_order)
        self.skipped += [folder.child(name, None) for name in data if name.startswith("_")]
        return [name for name in data if not name.startswith("_")]

    def _child(self, folder: Entry, name: str, names: Listing) -> Entry | None:
        """None for the output."""
        child = listed_child(folder, name, names)
        is_link = name in names and names[name].is_link
        may_be_output = self._exclude and (is_link or self._exclude.endswith(name))
        return None if may_be_output and real_path(child.location) == self._exclude else child


def _natural_order(name: str) -> list[tuple[list[str | int], str]]:
    """Puts part-2 before part-10."""
    return [
        ([int(run) if i % 2 else run for i, run in enumerate(re.split(r"([0-9]+)", part))], part)
        for part in name.split("/")
    ]
