"""Divides the files into tasks of about the same size in bytes, and reads the rows of one."""

import bisect
import itertools
import os
import threading
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from arrowtok.core.columns.layout import size_of
from arrowtok.io.formats.base import BATCH_BYTES, Batch, Chunk, Extent, Place, table_bytes

SMALL_CHUNK_BYTES = 32 << 10  # later stages pay for each chunk, so smaller ones are joined
# An extent that cannot be entered midway is divided only if it is this much of the corpus. Each
# worker then decodes it once, passing over the rows of the others, which pays only when there
# is little else to do.
DOMINANT_SHARE = 1 / 3


class Part(msgspec.Struct, frozen=True, array_like=True):
    """The rows of one file with positions from `start` up to `stop`. Outputs store these."""

    file: int
    size: int
    origin: int = 0  # where reading begins
    start: int = 0
    stop: int | None = None  # None is the end of the file


class Task(msgspec.Struct, frozen=True):
    parts: tuple[Part, ...]
    size: int  # bytes of input, as stored
    first_row: int | None = None  # counted through the corpus, where files state their rows


def plan(
    files: Sequence[tuple[int, list[Extent]]], rows: Sequence[int | None], task_bytes: int
) -> list[Task]:
    """`files` has the size of each, and the extents of any that may be divided."""
    dominant = DOMINANT_SHARE * sum(size for size, _ in files)
    tasks: list[list[Part]] = [[]]
    filled = 0
    for file, (size, extents) in enumerate(files):
        for part in _parts(file, size, extents, task_bytes, dominant):
            if tasks[-1] and filled + part.size > task_bytes:
                tasks.append([])
                filled = 0
            _append(tasks[-1], part)
            filled += part.size
    is_counted = None not in rows
    rows_before = [0, *itertools.accumulate(count or 0 for count in rows)]
    return [
        Task(
            tuple(parts),
            sum(part.size for part in parts),
            rows_before[parts[0].file] + parts[0].start if is_counted else None,
        )
        for parts in tasks
    ]


def _parts(
    file: int, size: int, extents: list[Extent], task_bytes: int, dominant: float
) -> Iterator[Part]:
    """Their sizes add up to the file's."""
    extents = [extent for extent in extents if extent.stop > extent.start]
    cuts = [(0, 0, 0)]  # the origin, the position and the stored bytes before it
    before = 0
    for extent in extents:
        length = extent.stop - extent.start
        is_divided = extent.is_seekable or extent.size >= dominant
        count = max(1, min(-(-extent.size // task_bytes), length)) if is_divided else 1
        for index in range(count):
            if start := extent.start + length * index // count:
                stored = min(before + extent.size * index // count, size)
                cuts.append((start if extent.is_seekable else extent.start, start, stored))
        before += extent.size
    for (origin, start, stored), (_, stop, stored_after) in itertools.pairwise(cuts):
        yield Part(file, stored_after - stored, origin, start, stop)
    origin, start, stored = cuts[-1]
    yield Part(file, size - stored, origin, start)


def _append(parts: list[Part], part: Part) -> None:
    if parts and parts[-1].file == part.file:
        last = parts.pop()
        part = msgspec.structs.replace(last, stop=part.stop, size=last.size + part.size)
    parts.append(part)


class _Cursor(NamedTuple):
    """A file left open where a task ended, for a later task that cannot seek to its start."""

    key: tuple[object, ...]
    position: int
    chunk: Chunk
    rest: Iterator[Chunk]


_parked = threading.local()  # each thread keeps at most one cursor


def batches(
    task: Task, parts: Iterator[tuple[Part, Iterator[Chunk]]], added_row_bytes: int
) -> Generator[Batch, None, None]:
    """`added_row_bytes` is what a row will gain however short it is, as by padding."""
    most_rows = max(BATCH_BYTES // 4 // (added_row_bytes + 1), 1)
    gathered: list[Batch] = []
    size, input_bytes = 0, task.size
    for part, found in parts:
        for batch in _slices(part, found, most_rows):
            gathered.append(batch._replace(input_bytes=min(batch.input_bytes, input_bytes)))
            input_bytes -= gathered[-1].input_bytes
            size += table_bytes(batch.table) + added_row_bytes * len(batch.table)
            # A bad row is reported before a later fault in the file can end the run.
            if size >= 0.8 * BATCH_BYTES or batch.unreadable:
                yield _joined(gathered)
                gathered, size = [], 0
    if gathered:
        batch = _joined(gathered)
        yield batch._replace(input_bytes=batch.input_bytes + input_bytes)


def _slices(part: Part, chunks: Iterator[Chunk], most_rows: int) -> Iterator[Batch]:
    end = np.iinfo(np.int64).max if part.stop is None else part.stop
    for chunk in chunks:
        first, last = np.searchsorted(chunk.positions, [part.start, end]).tolist()
        for start in range(first, last, most_rows):
            stop = min(start + most_rows, last)
            share = chunk.size * (stop - start) // len(chunk.positions)
            batch = chunk.load(start, stop)
            own = batch.file_rows or [(0, len(batch.table) + len(batch.unreadable))]
            yield batch._replace(input_bytes=share, file_rows=[(part.file + i, n) for i, n in own])


def chunks(part: Part, read: Callable[[int, int], Iterator[Chunk]], run: object) -> Iterator[Chunk]:
    """`read` gives a file's chunks from an origin, and `run` tells one run from the next."""
    key = run, os.getpid(), part.file, part.origin
    cursor: _Cursor | None = vars(_parked).pop("cursor", None)
    if cursor and cursor.key == key and cursor.position <= part.start:
        chunks, first = cursor.rest, [cursor.chunk]
    else:
        chunks, first = read(part.file, part.origin), []
    del cursor
    for chunk in itertools.chain(first, chunks):
        yield chunk
        if part.stop is not None and chunk.stop >= part.stop:
            _parked.cursor = _Cursor(key, part.stop, chunk, chunks)
            return


def _joined(batches: Sequence[Batch]) -> Batch:
    starts = [0, *itertools.accumulate(len(batch.table) for batch in batches[:-1])]
    places = [batch.place for batch in batches]

    def place(row: int) -> Place:
        index = bisect.bisect_right(starts, row) - 1
        return places[index](row - starts[index])

    unreadable = [
        (start + row, rejection)
        for start, batch in zip(starts, batches, strict=True)
        for row, rejection in batch.unreadable
    ]
    table = pa.concat_tables(batch.table for batch in batches)
    chunks = table.column(0).num_chunks if table.num_columns else 0
    is_flat = not any("dictionary" in str(kind) for kind in table.schema.types)
    if chunks > 1 and is_flat and size_of(table) < chunks * SMALL_CHUNK_BYTES:
        table = table.combine_chunks()
    counts = sum((Counter(batch.counts) for batch in batches if batch.counts), Counter[str]())
    file_rows = [each for batch in batches for each in batch.file_rows]
    return Batch(
        table, place, unreadable, sum(batch.input_bytes for batch in batches), counts, file_rows
    )
