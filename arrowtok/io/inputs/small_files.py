"""Reads many small text files as one. Setting up a reader costs far more than such a file's rows.

Only files in plain UTF-8 whose rows are all valid go this way. If one is not, the general reader
reads them all, and gives the same rows or says what is wrong.
"""

import bisect
import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from arrowtok.errors import InputError
from arrowtok.io import formats
from arrowtok.io.filesystem import text_stream
from arrowtok.io.filesystem.listing import FileEntry
from arrowtok.io.formats.column_selection import ColumnSelection
from arrowtok.io.formats.interfaces import Batch, Chunk, Place
from arrowtok.io.formats.text_reader import TextReader

# A file that begins like this is not what its name says.
_OTHER_STARTS = formats.LFS_POINTER, *(m for f in formats.FORMATS.values() for m in f.magic)


def format_of(entry: FileEntry, selection: ColumnSelection) -> str | None:
    """The format of a small local file, by its name. None for any other file."""
    is_small = 0 < entry.size < text_stream.HEAD_BYTES and entry.location.is_local
    if not is_small or selection.format_of or selection.options["encoding"]:
        return None
    return selection.options["input_format"] or formats.detect_by_name(entry.name)


def read_plain(entry: FileEntry) -> bytes | None:
    """Reads a whole file, or returns None unless it is plain UTF-8 of its listed size."""
    with suppress(OSError):
        content = entry.location.read_start(entry.size + 1)
        is_plain = text_stream.is_plain_utf8(content) and not content.startswith(_OTHER_STARTS)
        return content if is_plain and len(content) == entry.size else None
    return None


def read_together(
    reader: TextReader, entries: Sequence[FileEntry], read_alone: Callable[[int], Iterator[Chunk]]
) -> Chunk | None:
    """Reads the files as one chunk, or returns None if the general reader must read them.

    `reader` is that of the first file. `read_alone` reads one file, to find a row's place in it.
    """
    if reader.selection.spellings:  # two keys of one table would become one column
        return None
    records: list[bytes] = []
    first_rows = []
    for entry in entries:
        content = read_plain(entry)
        if not content or len(content) > reader.row_limit or not (rows := reader.split(content)):
            return None
        first_rows.append(len(records))
        records += rows
    if len(records) > reader.max_rows:
        return None
    try:
        columns, problems = reader.parse(pa.array(records, pa.large_binary()).cast("large_string"))
    except (pa.ArrowInvalid, InputError):
        return None
    if problems:
        return None
    table = reader.selection.conform(entries[0], columns, len(records))

    @functools.lru_cache(1)
    def places_in(file: int) -> list[Place]:
        batches = (chunk.load(0, len(chunk.positions)) for chunk in read_alone(file))
        return [batch.place(row) for batch in batches for row in range(len(batch.table))]

    def place(row: int) -> Place:
        file = bisect.bisect_right(first_rows, row) - 1
        return places_in(file)[row - first_rows[file]]

    def load(start: int, stop: int) -> Batch:
        rows = np.diff(np.clip([*first_rows, len(table)], start, stop)).tolist()
        return Batch(
            table[start:stop], lambda row: place(start + row), file_rows=[*enumerate(rows)]
        )

    return Chunk(np.arange(len(table)), len(table), sum(entry.size for entry in entries), load)
