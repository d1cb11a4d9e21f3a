"""Divides the input files into tasks of about the same size, and reads the rows of one task."""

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

from arrowtok.core.columns.layout import size_in_bytes
from arrowtok.io.formats.interfaces import BATCH_BYTES, Batch, Chunk, Extent, Place, table_bytes

SMALL_CHUNK_BYTES = 32 << 10  # later stages pay for each chunk, so smaller ones are joined
# An extent that is not seekable is divided only if it is this much of the corpus. Each worker then
# decodes it once and skips the rows of the others, which pays only when there is little else to do.
DOMINANT_SHARE = 1 / 3


class FileRange(msgspec.Struct, frozen=True, array_like=True):
    """The rows of one file with positions from `start` up to `stop`. Plans store these."""

    file: int
    size: int
    origin: int = 0  # where reading begins
    start: int = 0
    stop: int | None = None  # None is the end of the file


class Task(msgspec.Struct, frozen=True):
    """One worker's share of the inputs. Plans store these."""

    parts: tuple[FileRange, ...]
    size: int  # in the unit of its inputs: stored bytes for files
    first_row: int | None = None  # counted through all inputs, if they state their rows


def plan_tasks(
    files: Sequence[tuple[int, list[Extent]]], rows: Sequence[int | None], task_bytes: int
) -> list[Task]:
    """Groups and divides files into tasks of about `task_bytes` each.

    `files` has the size of each file, and its extents if it may be divided.
    """
    dominant_bytes = DOMINANT_SHARE * sum(size for size, _ in files)
    tasks: list[list[FileRange]] = [[]]
    filled = 0
    for file, (size, extents) in enumerate(files):
        for file_range in _divide_file(file, size, extents, task_bytes, dominant_bytes):
            if tasks[-1] and filled + file_range.size > task_bytes:
                tasks.append([])
                filled = 0
            _append_range(tasks[-1], file_range)
            filled += file_range.size
    is_counted = None not in rows
    rows_before = [0, *itertools.accumulate(count or 0 for count in rows)]
    return [
        Task(
            tuple(ranges),
            sum(file_range.size for file_range in ranges),
            rows_before[ranges[0].file] + ranges[0].start if is_counted else None,
        )
        for ranges in tasks
    ]


def _divide_file(
    file: int, size: int, extents: list[Extent], task_bytes: int, dominant_bytes: float
) -> Iterator[FileRange]:
    """Yields ranges that cover the file, and whose sizes add up to the file's."""
    extents = [extent for extent in extents if extent.stop > extent.start]
    cuts = [(0, 0, 0)]  # the origin, the position and the stored bytes before it
    before = 0
    for extent in extents:
        length = extent.stop - extent.start
        is_divided = extent.is_seekable or extent.size >= dominant_bytes
        count = max(1, min(-(-extent.size // task_bytes), length)) if is_divided else 1
        for index in range(count):
            if start := extent.start + length * index // count:
                stored = min(before + extent.size * index // count, size)
                cuts.append((start if extent.is_seekable else extent.start, start, stored))
        before += extent.size
    for (origin, start, stored), (_, stop, stored_after) in itertools.pairwise(cuts):
        yield FileRange(file, stored_after - stored, origin, start, stop)
    origin, start, stored = cuts[-1]
    yield FileRange(file, size - stored, origin, start)


def _append_range(ranges: list[FileRange], new: FileRange) -> None:
    """Adds a range to a task, merging it with the last one if both are of one file."""
    if ranges and ranges[-1].file == new.file:
        last = ranges.pop()
        new = msgspec.structs.replace(last, stop=new.stop, size=last.size + new.size)
    ranges.append(new)


class _Cursor(NamedTuple):
    """A file left open where a task ended, for a later task that cannot seek to its start."""

    key: tuple[object, ...]
    position: int
    chunk: Chunk
    rest: Iterator[Chunk]


_thread_state = threading.local()  # each thread keeps at most one cursor


def read_chunks(
    file_range: FileRange, read: Callable[[FileRange], Iterator[Chunk]], run_key: object
) -> Iterator[Chunk]:
    """Yields the chunks that cover a range, continuing from this thread's cursor if it can.

    `read` gives a file's chunks from a range's origin, and `run_key` tells one run from the next.
    """
    key = run_key, os.getpid(), file_range.file, file_range.origin
    cursor: _Cursor | None = vars(_thread_state).pop("cursor", None)
    if cursor and cursor.key == key and cursor.position <= file_range.start:
        chunks, first = cursor.rest, [cursor.chunk]
    else:
        chunks, first = read(file_range), []
    del cursor
    for chunk in itertools.chain(first, chunks):
        yield chunk
        if file_range.stop is not None and chunk.stop >= file_range.stop:
            _thread_state.cursor = _Cursor(key, file_range.stop, chunk, chunks)
            return


def read_batches(
    task: Task,
    ranges: Iterator[tuple[FileRange, Iterator[Chunk]]],
    added_row_bytes: int,
    scale: int,
) -> Generator[Batch, None, None]:
    """Yields a task's rows in batches of about `scale` times BATCH_BYTES, from its ranges' chunks.

    `added_row_bytes` is what a row will gain however short it is, as by padding.
    """
    max_rows = max(BATCH_BYTES // 4 // (added_row_bytes + 1), 1)
    pending: list[Batch] = []
    size, input_bytes = 0, task.size
    for file_range, chunks in ranges:
        for batch in _load_range(file_range, chunks, max_rows):
            pending.append(batch._replace(input_bytes=min(batch.input_bytes, input_bytes)))
            input_bytes -= pending[-1].input_bytes
            size += table_bytes(batch.table) + added_row_bytes * len(batch.table)
            # A bad row is reported before a later fault in the file can end the run.
            if size >= 0.8 * scale * BATCH_BYTES or batch.unreadable:
                yield _concat_batches(pending)
                pending, size = [], 0
    if pending:
        batch = _concat_batches(pending)
        yield batch._replace(input_bytes=batch.input_bytes + input_bytes)


def _load_range(file_range: FileRange, chunks: Iterator[Chunk], max_rows: int) -> Iterator[Batch]:
    end = np.iinfo(np.int64).max if file_range.stop is None else file_range.stop
    for chunk in chunks:
        first, last = np.searchsorted(chunk.positions, [file_range.start, end]).tolist()
        for start in range(first, last, max_rows):
            stop = min(start + max_rows, last)
            batch = chunk.load(start, stop)
            file_rows = batch.file_rows or [(0, len(batch.table) + len(batch.unreadable))]
            yield batch._replace(
                input_bytes=chunk.size * (stop - start) // len(chunk.positions),
                file_rows=[(file_range.file + offset, rows) for offset, rows in file_rows],
            )


def _concat_batches(batches: Sequence[Batch]) -> Batch:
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
    is_flat = not any("dictionary" in str(data_type) for data_type in table.schema.types)
    if chunks > 1 and is_flat and size_in_bytes(table) < chunks * SMALL_CHUNK_BYTES:
        table = table.combine_chunks()
    counts = sum((Counter(batch.counts) for batch in batches if batch.counts), Counter[str]())
    file_rows = [pair for batch in batches for pair in batch.file_rows]
    input_bytes = sum(batch.input_bytes for batch in batches)
    return Batch(table, place, unreadable, input_bytes, counts, file_rows)
