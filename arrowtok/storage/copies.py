"""Finds the files that repeat another's rows, among those that a folder or a glob gave.

Only a name raises the suspicion. A file is left out if its content confirms it.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from arrowtok.errors import ArrowtokError
from arrowtok.storage.failures import storage_errors
from arrowtok.storage.listing import Entry, each
from arrowtok.storage.text_stream import TextStream

START_BYTES = 4096
ENDING = re.compile(r"\.(gz|gzip|zst|zstd|bz2|xz|lz4)$", re.IGNORECASE)
# As file managers, browsers and people name a copy.
_COPY_MARK = re.compile(
    r"(?: ?\(\d+\)| \(copy\)|[ ._-]+(?:copy|bak|backup|old|orig)(?: ?\(?\d+\)?)?)(?=\.\w+$)"
    r"|(?<=[a-z])\.\d+$|^copy of ",
    re.IGNORECASE,
)
_WORD_END = re.compile(r"(?<=.)[\W_]")
_OPENING = re.compile(rb"[^\n]*(?s:.{0,64})[^\n]*")  # more than a header, which all parts may have
_LETTER = re.compile(r"[A-Za-z]")

Starts = dict[Entry, bytes]


def twins(entries: Sequence[Entry], format_of: Callable[[str], str | None]) -> list[Entry]:
    """Such as a.jsonl beside a.jsonl.gz, and "a copy.jsonl". Of each set, the fullest stays."""
    entries = [entry for entry in entries if not entry.is_named]
    alike = _begun_alike(_sets(entries, _originals(entries)))
    found = each(lambda starts: _repeats(starts, format_of), alike, not alike)
    return list(itertools.chain.from_iterable(found))


def namesakes(entries: Sequence[Entry]) -> list[Entry]:
    """Files that may share rows, all but the first of each set.

    Such as a.parquet or a.jsonl.new beside a.jsonl, an edited copy, or two links to one file.
    """

    def stem(entry: Entry, original: str) -> str:
        name = ENDING.sub("", entry.name)
        # A number alone marks a part, and anything else a version.
        is_version = name.startswith(original) and _LETTER.search(name, len(original))
        return re.sub(r"\.[A-Za-z]+$", "", original if is_version else name)

    entries = sorted(entries, key=lambda entry: not entry.is_named)
    originals = _originals(entries)
    alike = [
        *_sets(entries, map(stem, entries, originals)),
        *_sets(entries, (entry.inode or entry.name for entry in entries)),
        *map(list, _begun_alike(_sets(entries, originals))),
    ]
    return list(
        dict.fromkeys(entry for _, *others in alike for entry in others if not entry.is_named)
    )


def _originals(entries: Sequence[Entry]) -> list[str]:
    """For each, the name that it would be a copy of: a.jsonl for a.jsonl_2 and for a.x.jsonl."""
    folders: dict[str, dict[str, str]] = {}
    places = []
    for entry in entries:
        folder, slash, name = entry.name.rpartition("/")
        name = _COPY_MARK.sub("", ENDING.sub("", name))
        folders.setdefault(folder + slash, {})[name] = name
        places.append((folder + slash, name))
    for names in folders.values():
        for name in sorted(names, key=len):
            stem, dot, ending = name.rpartition(".")
            shorter = [name[: end.start()] for end in _WORD_END.finditer(name)]
            shorter.append(stem.rpartition(".")[0] + dot + ending)
            names[name] = next((names[other] for other in shorter if other in names), name)
    return [folder + folders[folder][name] for folder, name in places]


def _sets(entries: Sequence[Entry], keys: Iterable[object]) -> list[list[Entry]]:
    sets: dict[object, list[Entry]] = {}
    for entry, key in zip(entries, keys, strict=True):
        sets.setdefault(key, []).append(entry)
    return [members for members in sets.values() if members[1:] and not members[-1].is_named]


def _begun_alike(sets: list[list[Entry]]) -> list[Starts]:
    """Divides the sets by how their files begin, so that mere parts are never read through."""
    suspects = [entry for members in sets for entry in members]
    is_local = all(entry.location.is_local for entry in suspects)
    starts = dict(zip(suspects, each(_start_of, suspects, is_local), strict=True))
    found: list[Starts] = []
    for members in sets:
        opening, groups = b"", {}
        for start in sorted(filter(None, map(starts.get, members))):
            if not (opening and start.startswith(opening)):
                opening = _OPENING.findall(start)[0]
            groups[start] = opening
        alike = _sets(members, (groups.get(starts[entry], entry) for entry in members))
        found += [{entry: starts[entry] for entry in group} for group in alike]
    return found


def _repeats(starts: Starts, format_of: Callable[[str], str | None]) -> list[Entry]:
    def may_replace(entry: Entry, other: Entry) -> bool:  # a.csv.new would not be read
        is_readable = format_of(entry.name) or starts[entry].startswith(b'{"')
        return bool(is_readable or not format_of(other.name))

    def is_within(entry: Entry, other: Entry) -> bool:
        is_begun = starts[other].startswith(starts[entry])
        # Less than a line may well begin another text by chance.
        is_telling = b"\n" in starts[entry] or starts[entry] == starts[other]
        return is_begun and is_telling and may_replace(other, entry) and _begins(entry, other)

    kept: list[Entry] = []
    for entry in sorted(starts, key=lambda entry: (not format_of(entry.name), len(entry.name))):
        if not any(is_within(entry, other) for other in kept):
            kept = [other for other in kept if not is_within(other, entry)] + [entry]
    return [entry for entry in starts if entry not in kept]


def _begins(entry: Entry, other: Entry) -> bool:
    """Whether all of its content is at the start of the other's."""
    with suppress(ArrowtokError):  # reading it will say what is wrong
        blocks, ahead = _blocks(other), b""
        for block in _blocks(entry):
            while len(ahead) < len(block) and (more := next(blocks, b"")):
                ahead += more
            if not ahead.startswith(block):
                return False
            ahead = ahead[len(block) :]
        return True
    return False


def _start_of(entry: Entry) -> bytes:
    with suppress(ArrowtokError):
        return next(_blocks(entry, START_BYTES), b"")[:START_BYTES]
    return b""


def _blocks(entry: Entry, size: int | None = None) -> Iterator[bytes]:
    with storage_errors("read it"), entry.open() as file:
        yield from TextStream(entry, file, "utf-8", None).blocks(0, size)
