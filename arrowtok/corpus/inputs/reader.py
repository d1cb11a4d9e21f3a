"""Reads the rows of a task."""

import itertools
import os
import threading
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from arrowtok.corpus.inputs.batch import BATCH_BYTES, Batch, joined, table_bytes
from arrowtok.corpus.inputs.formats import opened
from arrowtok.corpus.inputs.listing import Entry
from arrowtok.corpus.inputs.options import ReadOptions
from arrowtok.corpus.inputs.planning import Part, Task
from arrowtok.corpus.inputs.selection import Selection
from arrowtok.corpus.inputs.source import Chunk

SMALL_CHUNK_BYTES = 32 << 10  # later stages pay for each chunk, so smaller ones are joined


class _Cursor(NamedTuple):
    """A file left open where a task ended, for a later task that cannot seek to its start."""

    key: tuple[object, ...]
    position: int
    chunk: Chunk
    rest: Generator[Chunk, None, None]


_parked = threading.local()  # each thread keeps at most one cursor


@dataclass(frozen=True)
class Reader:
    entries: Sequence[Entry]
    options: ReadOptions
    selection: Selection

    def batches(self, task: Task, *, added_row_bytes: int = 0) -> Generator[Batch, None, None]:
        """`added_row_bytes` is what a row will gain however short it is, as by padding."""
        most_rows = max(BATCH_BYTES // 4 // (added_row_bytes + 1), 1)
        gathered: list[Batch] = []
        size, input_bytes = 0, task.size
        for part in task.parts:
            for batch in self._slices(part, most_rows):
                gathered.append(batch._replace(input_bytes=min(batch.input_bytes, input_bytes)))
                input_bytes -= gathered[-1].input_bytes
                size += table_bytes(batch.table) + added_row_bytes * len(batch.table)
                # A bad row is reported before a later fault in the file can end the run.
                if size >= 0.8 * BATCH_BYTES or batch.unreadable:
                    yield _compact(joined(gathered))
                    gathered, size = [], 0
        if gathered:
            batch = _compact(joined(gathered))
            yield batch._replace(input_bytes=batch.input_bytes + input_bytes)

    def _slices(self, part: Part, most_rows: int) -> Iterator[Batch]:
        end = np.iinfo(np.int64).max if part.stop is None else part.stop
        for chunk in self._chunks(part):
            first, last = np.searchsorted(chunk.positions, [part.start, end]).tolist()
            for start in range(first, last, most_rows):
                stop = min(start + most_rows, last)
                share = chunk.size * (stop - start) // len(chunk.positions)
                yield chunk.load(start, stop)._replace(input_bytes=share)

    def _chunks(self, part: Part) -> Iterator[Chunk]:
        key = self.entries[part.file], os.getpid(), part.file, part.origin
        cursor: _Cursor | None = vars(_parked).pop("cursor", None)
        if cursor and cursor.key == key and cursor.position <= part.start:
            chunks, first = cursor.rest, [cursor.chunk]
        else:
            chunks, first = self._read(self.entries[part.file], part.origin), []
        del cursor
        for chunk in itertools.chain(first, chunks):
            yield chunk
            if part.stop is not None and chunk.stop >= part.stop:
                _parked.cursor = _Cursor(key, part.stop, chunk, chunks)
                return

    def _read(self, entry: Entry, origin: int) -> Generator[Chunk, None, None]:
        with opened(entry, self.options, self.selection) as source:
            yield from source.chunks(origin)


def _compact(batch: Batch) -> Batch:
    table = batch.table
    chunks = table.column(0).num_chunks if table.num_columns else 0
    is_flat = not any("dictionary" in str(kind) for kind in table.schema.types)
    if chunks > 1 and is_flat and table.nbytes < chunks * SMALL_CHUNK_BYTES:
        return batch._replace(table=table.combine_chunks())
    return batch
