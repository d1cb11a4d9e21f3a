"""Finds the files that repeat another's rows, among those that a folder or a glob gave.

Only a name raises the suspicion. A file is left out if its content confirms it.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from arrowtok.errors import ArrowtokError
from arrowtok.storage.failures import storage_errors
from arrowtok.storage.listing import Entry, each
from arrowtok.storage.text_stream import TextStream

COMPARED_BYTES = 4 << 20
ENDING = re.compile(r"\.(gz|gzip|zst|zstd|bz2|xz|lz4)$", re.IGNORECASE)
# As file managers, browsers and people name a copy.
_COPY_MARK = re.compile(
    r"(?: ?\(\d+\)| \(copy\)|[ ._-]+(?:copy|bak|backup|old|orig)(?: ?\(?\d+\)?)?)(?=\.\w+$)"
    r"|(?<=[a-z])\.\d+$|(?:(?<=/)|^)copy of ",
    re.IGNORECASE,
)


def twins(entries: Sequence[Entry]) -> list[Entry]:
    """Such as a.jsonl beside a.jsonl.gz, and "a copy.jsonl". Of each set, the fullest stays."""
    originals = (_COPY_MARK.sub("", ENDING.sub("", entry.name)) for entry in entries)
    suspects = _sets(entries, originals)
    return [twin for found in each(_repeats, suspects, not suspects) for twin in found]


def namesakes(entries: Sequence[Entry]) -> list[Entry]:
    """Such as a.parquet beside a.jsonl, or two links to one file: all but the first of each."""
    plain = [ENDING.sub("", entry.name) for entry in entries]
    stems = (re.sub(r"\.[A-Za-z]+$", "", name) for name in plain)
    inodes = (entry.inode or entry.name for entry in entries)
    alike = [*_sets(entries, stems), *_sets(entries, inodes)]
    return list(dict.fromkeys(entry for _, *others in alike for entry in others))


def _sets(entries: Sequence[Entry], keys: Iterable[object]) -> list[list[Entry]]:
    sets: dict[object, list[Entry]] = {}
    for entry, key in zip(entries, keys, strict=True):
        if not entry.is_named:
            sets.setdefault(key, []).append(entry)
    return [members for members in sets.values() if members[1:]]


def _repeats(entries: list[Entry]) -> list[Entry]:
    starts = {entry: start for entry in entries if (start := _start_of(entry))}

    def fullness(entry: Entry) -> tuple[int, bool, int, int]:
        # An archive that is cut short fails when it is read. A plain file would not.
        return len(starts[entry]), bool(ENDING.search(entry.name)), entry.size, -len(entry.name)

    ranked = sorted(starts, key=fullness, reverse=True)
    return [
        entry
        for rank, entry in enumerate(ranked)
        if any(starts[fuller].startswith(starts[entry]) for fuller in ranked[:rank])
    ]


def _start_of(entry: Entry) -> bytes | None:
    with suppress(ArrowtokError), storage_errors("read it"), entry.open() as file:
        return next(TextStream(entry, file, "utf-8", None).blocks(0, COMPARED_BYTES), None)
    return None  # reading it will say what is wrong
