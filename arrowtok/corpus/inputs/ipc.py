"""Arrow IPC files and streams. A batch's rows have positions spread evenly over its bytes."""

import functools
import itertools
import mmap
from collections.abc import Generator, Iterator

import numpy as np
import pyarrow as pa

from arrowtok.corpus.failures import storage_errors
from arrowtok.corpus.inputs.batch import BATCH_BYTES, Place, table_bytes
from arrowtok.corpus.inputs.ipc_messages import Message, expanded_bytes, messages, stream_start
from arrowtok.corpus.inputs.listing import Entry
from arrowtok.corpus.inputs.source import Chunk, Span, Survey
from arrowtok.corpus.inputs.tables import TableSource

SLICE_BYTES = BATCH_BYTES // 4


class IpcSource(TableSource):
    def survey(self, budget: int) -> Survey:
        return self._survey(self._stream(self.file).schema)

    def spans(self) -> list[Span]:
        # A batch needs the dictionaries before it, and a remote file is slow to walk.
        is_whole = "dictionary" in str(self._stream(self.file).schema.types).lower()
        if is_whole or not self.entry.location.is_local:
            return [Span(0, self.file.size(), self.file.size())]
        starts = [message.start for message in messages(self.file, self._start) if message.rows]
        bounds = itertools.pairwise([0, *starts[1:], self.file.size()])
        return [Span(start, stop, stop - start) for start, stop in bounds]

    def chunks(self, origin: int) -> Generator[Chunk, None, None]:
        # A mapped batch takes no memory, however large it is.
        is_local = self.entry.location.is_local
        mapped = mmap.mmap(self.file.fileno(), 0, access=mmap.ACCESS_READ) if is_local else None
        content = self.file if mapped is None else pa.BufferReader(pa.py_buffer(mapped))
        stream = self._stream(content)
        paths = self.selection.paths(self.entry, stream.schema)
        position, row = origin or content.tell(), 0
        for message in messages(self.file, position):
            self._check_sizes(message)
            if message.rows is None:
                continue
            content.seek(position)
            rows, position = stream.read_next_batch(), message.stop
            for offset, part in _slices(rows.select(sorted({path[0] for path in paths.values()}))):
                place = functools.partial(_place, self.entry, origin, row + offset)
                numbers = np.arange(offset, offset + len(part) + 1)
                spread = message.start + numbers * (message.stop - message.start) // len(rows)
                size = int(spread[-1] - spread[0])
                yield self._table_chunk(part, paths, spread[:-1], int(spread[-1]), size, place)
                if mapped is not None and hasattr(mapped, "madvise"):
                    mapped.madvise(mmap.MADV_DONTNEED)
            row += len(rows)

    @functools.cached_property
    def _start(self) -> int:
        return stream_start(self.file)

    def _stream(self, content: pa.NativeFile) -> pa.ipc.RecordBatchStreamReader:
        next(messages(self.file, self._start), None)  # Arrow would allocate whatever it claims
        content.seek(self._start)
        return pa.ipc.open_stream(content, options=pa.ipc.IpcReadOptions(use_threads=False))

    def _check_sizes(self, message: Message) -> None:
        stored = message.stop - message.start
        size = expanded_bytes(self.file, message) or stored
        where = f"the batch at byte {message.start}"
        self._check_size(where, message.rows, stored, size)


def _slices(rows: pa.RecordBatch) -> Iterator[tuple[int, pa.Table]]:
    """Arrow trusts offsets and indices, so each slice is checked first."""
    rows.validate()
    # Checking any slice of these checks every value under them.
    shared = [
        i
        for i, kind in enumerate(rows.schema.types)
        if kind.num_fields or pa.types.is_dictionary(kind)
    ]
    _check(rows.select(shared))
    flat = rows.select([index for index in range(rows.num_columns) if index not in shared])
    table = pa.Table.from_batches([rows])
    usual = max(len(rows) * SLICE_BYTES // max(table_bytes(table), 1), 1)
    offset = 0
    while offset < len(rows):
        count = min(usual, len(rows) - offset, SLICE_BYTES)
        while count > 1 + usual // 256 and table_bytes(table.slice(offset, count)) > BATCH_BYTES:
            count //= 2
        _check(flat.slice(offset, count))
        yield offset, table.slice(offset, count)
        offset += count


def _check(rows: pa.RecordBatch) -> None:
    for column in rows.columns:
        try:
            column.validate(full=True)
        except pa.ArrowInvalid as error:
            if "UTF8" not in str(error):  # the encoder reports that, with its row
                raise


def _place(entry: Entry, origin: int, first_row: int, row: int) -> Place:
    return Place(entry.name, _rows_before(entry, origin) + first_row + row)


@functools.lru_cache(1)
def _rows_before(entry: Entry, origin: int) -> int:
    with storage_errors(f"read {entry}"), entry.location.open() as file:
        earlier = itertools.takewhile(
            lambda m: m.start < origin, messages(file, stream_start(file))
        )
        return sum(message.rows or 0 for message in earlier)
