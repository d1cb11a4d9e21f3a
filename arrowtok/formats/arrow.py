"""Arrow IPC files and streams. A batch's rows have positions spread evenly over its bytes."""

import functools
import itertools
import mmap
import struct
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from arrowtok.columns.tables import IDS, stored_ids
from arrowtok.formats.base import (
    BATCH_BYTES,
    BaseWriter,
    Chunk,
    Extent,
    Made,
    Place,
    Survey,
    TableReader,
    table_bytes,
)
from arrowtok.storage.failures import storage_errors
from arrowtok.storage.listing import Entry

SLICE_BYTES = BATCH_BYTES // 4
FILE_MARK = b"ARROW1"
END_MARK = b"\xff" * 4 + bytes(4)  # without it, a stream that is cut between batches looks whole
# The numbers of fields in Arrow's Message.fbs.
HEADER, DICTIONARY_DATA, ROWS, BUFFERS, COMPRESSION = 2, 1, 0, 2, 3


class Reader(TableReader):
    damaged = "it is not an Arrow file, or is cut off or damaged"

    def survey(self, budget: int) -> Survey:
        survey = self._survey(_stream(_mapped(self.entry, self.file)[0]).schema)
        is_whole = self.file.read_at(len(END_MARK), self.file.size() - len(END_MARK)).endswith(
            (END_MARK, FILE_MARK)
        )
        return survey._replace(counts=() if is_whole else (("streams_without_end", 1),))

    def extents(self) -> list[Extent]:
        content, size = _mapped(self.entry, self.file)[0], self.file.size()
        # A batch needs the dictionaries before it, and a remote file is slow to walk.
        if _has_dictionaries(_stream(content).schema) or not self.entry.location.is_local:
            return [Extent(0, size, size)]
        starts = [at for at, _, message in _messages(content, content.tell()) if _sizes(message)[0]]
        bounds = itertools.pairwise([0, *starts[1:], size])
        return [Extent(start, stop, stop - start) for start, stop in bounds]

    def chunks(self, origin: int) -> Iterator[Chunk]:
        content, memory = _mapped(self.entry, self.file)
        stream = _stream(content)
        paths = self.selection.paths(self.entry, stream.schema)
        position, row = origin or content.tell(), 0
        for start, stop, message in _messages(content, position):
            count, expanded = _sizes(message)
            self._check_size(f"the batch at byte {start}", count, stop - start, expanded)
            if message.type != "record batch":
                continue
            if memory is None and not _has_dictionaries(stream.schema):  # spares a second download
                rows = pa.ipc.read_record_batch(message, stream.schema)
            else:
                content.seek(position)
                rows, position = stream.read_next_batch(), stop
            for offset, part in _slices(rows.select(sorted({path[0] for path in paths.values()}))):
                place = functools.partial(_place, self.entry, origin, row + offset)
                spread = start + np.arange(offset, offset + len(part) + 1) * (stop - start) // count
                yield self._table_chunk(part, paths, spread, int(spread[-1] - spread[0]), place)
                if memory is not None and hasattr(memory, "madvise"):
                    memory.madvise(mmap.MADV_DONTNEED)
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

    def count(self, files: Sequence[pa.NativeFile], column: str = IDS) -> tuple[int, int]:
        file = pa.ipc.open_file(files[0])
        batches = map(file.get_batch, range(file.num_record_batches))
        sizes = [(len(batch), stored_ids(batch, column)) for batch in batches]
        return sum(rows for rows, _ in sizes), sum(ids for _, ids in sizes)


def _mapped(entry: Entry, file: pa.NativeFile) -> tuple[pa.NativeFile, mmap.mmap | None]:
    """A mapped batch takes no memory, however large it is."""
    if not entry.location.is_local or not file.size():
        return file, None
    with Path(entry.location.path).open("rb") as local:
        memory = mmap.mmap(local.fileno(), 0, access=mmap.ACCESS_READ)
    return pa.BufferReader(pa.py_buffer(memory)), memory


def _stream(content: pa.NativeFile) -> pa.ipc.RecordBatchStreamReader:
    """An IPC file is a stream between a mark and an index."""
    head, start = content.read_at(72, 0), 0
    if head.startswith(FILE_MARK):
        if content.read_at(len(FILE_MARK), content.size() - len(FILE_MARK)) != FILE_MARK:
            raise pa.ArrowInvalid("its index is missing")
        start = max(head.find(b"\xff" * 4), 8)
    content.seek(start)
    return pa.ipc.open_stream(content, options=pa.ipc.IpcReadOptions(use_threads=False))


def _messages(content: pa.NativeFile, start: int) -> Iterator[tuple[int, int, pa.Message]]:
    """Each with where it starts and stops. None is decoded."""
    content.seek(start)
    for message in pa.ipc.MessageReader.open_stream(content):
        yield start, (start := content.tell()), message
        content.seek(start)
    if start + 8 < content.size() and content.read_at(len(FILE_MARK), 0) != FILE_MARK:
        raise pa.ArrowInvalid("more follows the end of the stream")


def _sizes(message: pa.Message) -> tuple[int, int]:
    """Its rows, and the bytes that it will expand to. PyArrow tells neither before it expands."""
    data, body = message.metadata, message.body

    def field(pointer: int, number: int) -> int:
        """Where it is in the FlatBuffers table that is pointed to, or 0 if it is absent."""
        table = pointer + struct.unpack_from("<I", data, pointer)[0]
        slots = table - struct.unpack_from("<i", data, table)[0]
        is_listed = 4 + 2 * number < struct.unpack_from("<H", data, slots)[0]
        offset = is_listed and struct.unpack_from("<H", data, slots + 4 + 2 * number)[0]
        return offset and table + offset

    try:
        batch, rows = field(0, HEADER), 0
        if message.type == "dictionary":
            batch = field(batch, DICTIONARY_DATA)
        elif at := field(batch, ROWS):
            rows = struct.unpack_from("<q", data, at)[0]
        if not field(batch, COMPRESSION):
            return rows, len(body or b"")
        vector = (at := field(batch, BUFFERS)) + struct.unpack_from("<I", data, at)[0]
        count = struct.unpack_from("<I", data, vector)[0]
        buffers = struct.iter_unpack("<qq", memoryview(data)[vector + 4 :][: 16 * count])
        lengths = (struct.unpack_from("<q", body, at)[0] for at, size in buffers if size >= 8)
        return rows, sum(max(length, 0) for length in lengths)
    except struct.error:
        raise pa.ArrowInvalid("a message is malformed") from None


def _has_dictionaries(schema: pa.Schema) -> bool:
    return "dictionary" in str(schema.types).lower()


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
    with storage_errors(f"read {entry}"), entry.open() as file:
        _stream(content := _mapped(entry, file)[0])
        earlier = itertools.takewhile(lambda m: m[0] < origin, _messages(content, content.tell()))
        return sum(_sizes(message)[0] for *_, message in earlier)


def spelled_out(field: pa.Field) -> pa.Field:
    """The field with its dictionaries, at any depth, replaced by their values."""
    kind = field.type
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    elif pa.types.is_struct(kind):
        kind = pa.struct(map(spelled_out, kind))
    elif pa.types.is_map(kind):
        kind = pa.map_(spelled_out(kind.key_field), spelled_out(kind.item_field))
    elif pa.types.is_large_list(kind):
        kind = pa.large_list(spelled_out(kind.value_field))
    elif pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        kind = pa.list_(spelled_out(kind.value_field), getattr(kind, "list_size", -1))
    return field.with_type(kind)
