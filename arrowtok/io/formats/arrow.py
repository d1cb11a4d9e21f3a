"""Arrow IPC files and streams. A batch's rows have positions spread evenly over its bytes."""

import bisect
import functools
import itertools
import mmap
import struct
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from arrowtok.core.columns.layout import has_dictionary, looked_up_bytes
from arrowtok.errors import InputError
from arrowtok.io.filesystem.errors import storage_errors
from arrowtok.io.filesystem.listing import Entry
from arrowtok.io.formats.base import (
    BATCH_BYTES,
    BaseWriter,
    Chunk,
    Extent,
    Made,
    Place,
    Survey,
    TableReader,
    joined,
    table_bytes,
    with_dictionaries,
    without_views,
)

SLICE_BYTES = BATCH_BYTES // 4
FILE_MARK = b"ARROW1"
END_MARK = b"\xff" * 4 + bytes(4)  # without it, a stream that is cut between batches looks whole
PADDING_BYTES = 128  # the most before a footer, with the end mark; any whole file is longer
# The numbers of fields in Arrow's Message.fbs and File.fbs.
HEADER, DICTIONARY_DATA, ROWS, BUFFERS, COMPRESSION = 2, 1, 0, 2, 3
DICTIONARIES, BATCHES = 2, 3

Span = tuple[int, int]  # where a message starts and stops


class Reader(TableReader):
    damaged = "it is not an Arrow file, or is cut off or damaged"

    def survey(self, budget: int) -> Survey:
        content = _Content(self.entry, self.file)
        # Reading finds this too, but only at the end.
        is_stream = self.file.read_at(4, 0) == END_MARK[:4]
        if is_stream and self.file.read_at(8, self.file.size() - 8) != END_MARK:
            raise _without_end(self.entry)
        return self._survey(content.schema)

    def extents(self) -> list[Extent]:
        content, size = _Content(self.entry, self.file), self.file.size()
        # A batch needs the dictionaries before it, and a remote file is slow to walk.
        if content.has_dictionaries or not self.entry.location.is_local:
            return [Extent(0, size, size)]
        starts = [start for (start, _), message in content.messages() if _sizes(message)[0]]
        bounds = itertools.pairwise([0, *starts[1:], size])
        return [Extent(start, stop, stop - start) for start, stop in bounds]

    def chunks(self, origin: int) -> Iterator[Chunk]:
        content, row = _Content(self.entry, self.file), 0
        paths = self.selection.paths(self.entry, content.schema)
        for (start, stop), message in content.messages(origin):
            count, expanded = _sizes(message)
            self._check_size(f"the batch at byte {start}", count, stop - start, expanded)
            if message.type != "record batch":
                continue
            rows = content.batch(start, stop, message)
            rows = _checked(rows.select(sorted({path[0] for path in paths.values()})))
            encoded = (column for column in rows.columns if has_dictionary(column.type))
            self._check_dictionaries(sum(int(looked_up_bytes(c).sum()) for c in encoded))
            for offset, part in _slices(rows):
                place = functools.partial(_place, self.entry, origin, row + offset)
                spread = start + np.arange(offset, offset + len(part) + 1) * (stop - start) // count
                yield self._table_chunk(part, paths, spread, int(spread[-1] - spread[0]), place)
                if content.memory is not None and hasattr(content.memory, "madvise"):
                    content.memory.madvise(mmap.MADV_DONTNEED)
            row += count


class Writer(BaseWriter):
    """The file format, uncompressed so that it can be mapped into memory."""

    def write(
        self, tables: Iterable[pa.Table], sinks: Sequence[BinaryIO], schema: pa.Schema, made: Made
    ) -> None:
        # The format allows a column one dictionary, and each batch of the input has its own.
        stored = pa.schema(map(spelled_out, schema), schema.metadata)
        writer = pa.ipc.new_file(sinks[0], stored)
        for table in tables:
            writer.write_table(table if table.schema == stored else table.cast(stored))
        writer.close()


class _Content:
    """A file's messages are those that its footer lists. A stream's follow one another."""

    def __init__(self, entry: Entry, file: pa.NativeFile) -> None:
        self._entry, self._data, self.memory = entry, file, None
        if entry.location.is_local and file.size():  # a mapped batch takes no memory
            with Path(entry.location.path).open("rb") as local:
                self.memory = mmap.mmap(local.fileno(), 0, access=mmap.ACCESS_READ)
            self._data = pa.BufferReader(pa.py_buffer(self.memory))
        self._is_file = self._data.read_at(len(FILE_MARK), 0) == FILE_MARK
        opened = pa.ipc.open_file if self._is_file else pa.ipc.open_stream
        self._data.seek(0)
        self._reader = opened(self._data, options=pa.ipc.IpcReadOptions(use_threads=False))
        self.schema: pa.Schema = self._reader.schema
        self.has_dictionaries = "dictionary" in str(self.schema.types).lower()
        self._first = self._position = self._data.tell()
        self._dictionaries, self._batches = self._footer() if self._is_file else ([], [])

    def messages(self, origin: int = 0) -> Iterator[tuple[Span, pa.Message]]:
        """None is decoded. Each dictionary comes before the batches that need it."""
        data = self._data
        if self._is_file:
            for span in self._dictionaries + [span for span in self._batches if span[0] >= origin]:
                data.seek(span[0])
                if (message := next(pa.ipc.MessageReader.open_stream(data), None)) is None:
                    raise pa.ArrowInvalid("a message that its footer lists is missing")
                yield span, message
            return
        data.seek(start := origin or self._first)
        self._position = start
        for message in pa.ipc.MessageReader.open_stream(data):
            if message.type == "schema":
                raise joined(self._entry)
            yield (start, start := data.tell()), message
            data.seek(start)
        if start == data.size():
            raise _without_end(self._entry)
        if start + len(END_MARK) < data.size():
            is_arrow = data.read_at(6, start + len(END_MARK)).startswith((END_MARK[:4], FILE_MARK))
            raise joined(self._entry) if is_arrow else pa.ArrowInvalid("more follows its end")

    def batch(self, start: int, stop: int, message: pa.Message) -> pa.RecordBatch:
        if self.memory is None and not self.has_dictionaries:  # spares a second download
            return pa.ipc.read_record_batch(message, self.schema)
        if self._is_file:
            return self._reader.get_batch(bisect.bisect_left(self._batches, (start,)))
        self._data.seek(self._position)
        self._position = stop
        return self._reader.read_next_batch()

    def _footer(self) -> tuple[list[Span], list[Span]]:
        """Where the dictionaries and the batches are, which PyArrow does not tell."""
        end = self._data.size() - len(FILE_MARK) - 4
        size = int.from_bytes(self._data.read_at(4, end), "little")
        footer = self._data.read_at(size, end - size)
        dictionaries, batches = (
            [(at, at + head + body) for at, head, body in _vector(footer, 0, number, "<qi4xq")]
            for number in (DICTIONARIES, BATCHES)
        )
        bounds = [0, *itertools.chain.from_iterable(batches), end]
        if bounds != sorted(bounds) or any(not 0 < at < end for at, _ in dictionaries):
            raise pa.ArrowInvalid("its footer is out of order")
        # The footer of the last of several files counts from that file's start, so it falls short.
        # With no batches, there is only the schema, which the footer repeats.
        covered = max((stop for _, stop in dictionaries + batches), default=size)
        if end - size - covered > PADDING_BYTES:
            raise joined(self._entry)
        return dictionaries, batches


def _without_end(entry: Entry) -> InputError:
    return InputError(
        f"{entry} is an Arrow stream that does not end in its end marker, so it may be cut off; "
        "write it again, and close the writer"
    )


def _field(data: Any, pointer: int, number: int) -> int:
    """Where it is in the FlatBuffers table that is pointed to, or 0 if it is absent."""
    table = pointer + struct.unpack_from("<I", data, pointer)[0]
    slots = table - struct.unpack_from("<i", data, table)[0]
    is_listed = 4 + 2 * number < struct.unpack_from("<H", data, slots)[0]
    offset = is_listed and struct.unpack_from("<H", data, slots + 4 + 2 * number)[0]
    return offset and table + offset


def _vector(data: Any, pointer: int, number: int, layout: str) -> Iterable[tuple[int, ...]]:
    """The structs in such a field."""
    if not (at := _field(data, pointer, number)):
        return ()
    start = at + struct.unpack_from("<I", data, at)[0]
    size = struct.unpack_from("<I", data, start)[0] * struct.calcsize(layout)
    return struct.iter_unpack(layout, memoryview(data)[start + 4 :][:size])


def _sizes(message: pa.Message) -> tuple[int, int]:
    """Its rows, and the bytes that it will expand to. PyArrow tells neither before it expands."""
    data, body = message.metadata, message.body
    try:
        batch, rows = _field(data, 0, HEADER), 0
        if message.type == "dictionary":
            batch = _field(data, batch, DICTIONARY_DATA)
        elif at := _field(data, batch, ROWS):
            rows = struct.unpack_from("<q", data, at)[0]
        if not _field(data, batch, COMPRESSION):
            return rows, len(body or b"")
        buffers = _vector(data, batch, BUFFERS, "<qq")
        lengths = (struct.unpack_from("<q", body, at)[0] for at, size in buffers if size >= 8)
        return rows, sum(max(length, 0) for length in lengths)
    except struct.error:
        raise pa.ArrowInvalid("a message is malformed") from None


def _is_flat(kind: pa.DataType) -> bool:
    return not (kind.num_fields or pa.types.is_dictionary(kind))


def _checked(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Arrow trusts offsets and indices. Those of flat columns are checked a slice at a time."""
    rows.validate()
    # Checking any slice of the others checks every value under them.
    _check(column for column in rows.columns if not _is_flat(column.type))
    schema = pa.schema(with_dictionaries(field, without_views) for field in rows.schema)
    return rows if schema == rows.schema else rows.cast(schema)


def _slices(rows: pa.RecordBatch) -> Iterator[tuple[int, pa.Table]]:
    flat = [column for column in rows.columns if _is_flat(column.type)]
    table = pa.Table.from_batches([rows])
    usual = max(len(rows) * SLICE_BYTES // max(table_bytes(table), 1), 1)
    offset = 0
    while offset < len(rows):
        count = min(usual, len(rows) - offset, SLICE_BYTES)
        while count > 1 + usual // 256 and table_bytes(table.slice(offset, count)) > BATCH_BYTES:
            count //= 2
        _check(column.slice(offset, count) for column in flat)
        yield offset, table.slice(offset, count)
        offset += count


def _check(columns: Iterable[pa.Array]) -> None:
    for column in columns:
        try:
            column.validate(full=True)
        except pa.ArrowInvalid as error:
            if "UTF8" not in str(error):  # the encoder reports that, with its row
                raise


def _place(entry: Entry, origin: int, first_row: int, row: int) -> Place:
    return Place(entry.name, _rows_before(entry, origin) + first_row + row)


@functools.lru_cache(1)
def _rows_before(entry: Entry, origin: int) -> int:
    with storage_errors(f"read {entry}"), entry.open() as file:
        earlier = itertools.takewhile(lambda m: m[0][0] < origin, _Content(entry, file).messages())
        return sum(_sizes(message)[0] for _, message in earlier)


def spelled_out(field: pa.Field) -> pa.Field:
    """The field with its dictionaries, at any depth, replaced by their values."""
    return with_dictionaries(field, lambda kind: kind.value_type)
