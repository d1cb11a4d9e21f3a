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

from arrowtok.core.columns.layout import has_dictionary, measure_dictionary_strings
from arrowtok.errors import InputError
from arrowtok.io.filesystem.errors import storage_errors
from arrowtok.io.filesystem.listing import FileEntry
from arrowtok.io.formats.interfaces import (
    BATCH_BYTES,
    BaseWriter,
    Chunk,
    Extent,
    InferredSchema,
    Names,
    Place,
    table_bytes,
)
from arrowtok.io.formats.tables import (
    BaseBlockReader,
    TableReader,
    concatenated_error,
    map_dictionaries,
    without_views,
)

SLICE_BYTES = BATCH_BYTES // 4
FILE_MAGIC = b"ARROW1"
END_MARKER = b"\xff" * 4 + bytes(4)  # without it, a stream that is cut between batches looks whole
MAX_PADDING_BYTES = 128  # before a footer, with the end marker; any whole file is longer
# The numbers of fields in Arrow's Message.fbs and File.fbs.
HEADER, DICTIONARY_DATA, ROWS, BUFFERS, COMPRESSION = 2, 1, 0, 2, 3
DICTIONARIES, BATCHES = 2, 3

ByteRange = tuple[int, int]  # where a message starts and stops


class Reader(TableReader):
    damaged = "it is not an Arrow file, or is cut off or damaged"

    def infer_schema(self, budget: int) -> InferredSchema:
        ipc = _IpcFile(self.entry, self.file)
        # Reading finds this too, but only at the end.
        is_stream = self.file.read_at(4, 0) == END_MARKER[:4]
        if is_stream and self.file.read_at(8, self.file.size() - 8) != END_MARKER:
            raise _missing_end_error(self.entry)
        return self._select_schema(ipc.schema)

    def extents(self) -> list[Extent]:
        ipc, size = _IpcFile(self.entry, self.file), self.file.size()
        # A batch needs the dictionaries before it, and a remote file is slow to walk.
        if ipc.has_dictionaries or not self.entry.location.is_local:
            return [Extent(0, size, size)]
        starts = [start for (start, _), message in ipc.messages() if _message_sizes(message)[0]]
        bounds = itertools.pairwise([0, *starts[1:], size])
        return [Extent(start, stop, stop - start) for start, stop in bounds]

    def chunks(self, origin: int, until: int | None = None) -> Iterator[Chunk]:
        ipc, row = _IpcFile(self.entry, self.file), 0
        paths = self.selection.column_paths(self.entry, ipc.schema)
        for (start, stop), message in ipc.messages(origin):
            count, expanded = _message_sizes(message)
            self._check_size(f"the batch at byte {start}", count, stop - start, expanded)
            if message.type != "record batch":
                continue
            rows = ipc.batch(start, stop, message)
            rows = _validate_batch(rows.select(sorted({path[0] for path in paths.values()})))
            encoded = (column for column in rows.columns if has_dictionary(column.type))
            self._check_dictionaries(sum(int(measure_dictionary_strings(c).sum()) for c in encoded))
            for offset, table in _validated_slices(rows):
                place = functools.partial(_place, self.entry, origin, row + offset)
                spread = (
                    start + np.arange(offset, offset + len(table) + 1) * (stop - start) // count
                )
                yield self._table_chunk(table, paths, spread, int(spread[-1] - spread[0]), place)
                if ipc.memory is not None and hasattr(ipc.memory, "madvise"):
                    ipc.memory.madvise(mmap.MADV_DONTNEED)
            row += count


class Writer(BaseWriter):
    """Writes the file format, uncompressed so that it can be memory-mapped."""

    def write(
        self, tables: Iterable[pa.Table], sinks: Sequence[BinaryIO], schema: pa.Schema, added: Names
    ) -> None:
        # The format allows a column one dictionary, and each batch of the input has its own.
        stored = pa.schema(map(without_dictionaries, schema), schema.metadata)
        writer = pa.ipc.new_file(sinks[0], stored)
        for table in tables:
            writer.write_table(table if table.schema == stored else table.cast(stored))
        writer.close()


class BlockReader(BaseBlockReader):
    """Reads the file format by record batches, which are views of the mapped file."""

    is_mappable = True

    def read_schema(self) -> pa.Schema:
        return self._open().schema

    def count_rows(self) -> list[int]:
        return list(map(len, self._batches))

    def read_block(self, number: int, columns: Sequence[str]) -> pa.RecordBatch:
        return self._batches[number]

    def _open(self) -> pa.ipc.RecordBatchFileReader:
        options = pa.ipc.IpcReadOptions(use_threads=False)
        return pa.ipc.open_file(self.location.map_or_download(), options=options)

    @functools.cached_property
    def _batches(self) -> list[pa.RecordBatch]:
        reader = self._open()
        batches = [reader.get_batch(number) for number in range(reader.num_record_batches)]
        for batch in batches:
            batch.validate()
        return batches


class _IpcFile:
    """The messages of an Arrow file, which its footer lists, or of a stream, in sequence."""

    def __init__(self, entry: FileEntry, file: pa.NativeFile) -> None:
        self._entry, self._data, self.memory = entry, file, None
        if entry.location.is_local and file.size():  # a mapped batch takes no memory
            with Path(entry.location.path).open("rb") as local:
                self.memory = mmap.mmap(local.fileno(), 0, access=mmap.ACCESS_READ)
            self._data = pa.BufferReader(pa.py_buffer(self.memory))
        self._is_file = self._data.read_at(len(FILE_MAGIC), 0) == FILE_MAGIC
        open_ipc = pa.ipc.open_file if self._is_file else pa.ipc.open_stream
        self._data.seek(0)
        self._reader = open_ipc(self._data, options=pa.ipc.IpcReadOptions(use_threads=False))
        self.schema: pa.Schema = self._reader.schema
        self.has_dictionaries = "dictionary" in str(self.schema.types).lower()
        self._first = self._position = self._data.tell()
        self._dictionaries, self._batches = self._read_footer() if self._is_file else ([], [])

    def messages(self, origin: int = 0) -> Iterator[tuple[ByteRange, pa.Message]]:
        """Yields the undecoded messages from `origin`, each dictionary before its batches."""
        data = self._data
        if self._is_file:
            for byte_range in self._dictionaries + [
                byte_range for byte_range in self._batches if byte_range[0] >= origin
            ]:
                data.seek(byte_range[0])
                if (message := next(pa.ipc.MessageReader.open_stream(data), None)) is None:
                    raise pa.ArrowInvalid("a message that its footer lists is missing")
                yield byte_range, message
            return
        data.seek(start := origin or self._first)
        self._position = start
        for message in pa.ipc.MessageReader.open_stream(data):
            if message.type == "schema":
                raise concatenated_error(self._entry)
            yield (start, start := data.tell()), message
            data.seek(start)
        if start == data.size():
            raise _missing_end_error(self._entry)
        if start + len(END_MARKER) < data.size():
            is_arrow = data.read_at(6, start + len(END_MARKER)).startswith(
                (END_MARKER[:4], FILE_MAGIC)
            )
            raise (
                concatenated_error(self._entry)
                if is_arrow
                else pa.ArrowInvalid("more follows its end")
            )

    def batch(self, start: int, stop: int, message: pa.Message) -> pa.RecordBatch:
        """Decodes the record batch of a message that `messages` has just yielded."""
        if self.memory is None and not self.has_dictionaries:  # spares a second download
            return pa.ipc.read_record_batch(message, self.schema)
        if self._is_file:
            return self._reader.get_batch(bisect.bisect_left(self._batches, (start,)))
        self._data.seek(self._position)
        self._position = stop
        return self._reader.read_next_batch()

    def _read_footer(self) -> tuple[list[ByteRange], list[ByteRange]]:
        """Returns the byte ranges of the dictionaries and the batches, which PyArrow hides."""
        end = self._data.size() - len(FILE_MAGIC) - 4
        size = int.from_bytes(self._data.read_at(4, end), "little")
        footer = self._data.read_at(size, end - size)
        dictionaries, batches = (
            [
                (at, at + head + body)
                for at, head, body in _flatbuffer_vector(footer, 0, number, "<qi4xq")
            ]
            for number in (DICTIONARIES, BATCHES)
        )
        bounds = [0, *itertools.chain.from_iterable(batches), end]
        if bounds != sorted(bounds) or any(not 0 < at < end for at, _ in dictionaries):
            raise pa.ArrowInvalid("its footer is out of order")
        # The footer of the last of several files counts from that file's start, so it falls short.
        # With no batches, there is only the schema, which the footer repeats.
        covered = max((stop for _, stop in dictionaries + batches), default=size)
        if end - size - covered > MAX_PADDING_BYTES:
            raise concatenated_error(self._entry)
        return dictionaries, batches


def _missing_end_error(entry: FileEntry) -> InputError:
    return InputError(
        f"{entry} is an Arrow stream that does not end in its end marker, so it may be cut off; "
        "write it again, and close the writer"
    )


def _flatbuffer_field(data: Any, pointer: int, number: int) -> int:
    """Returns the offset of a field of the FlatBuffers table at `pointer`, or 0 if it is absent."""
    table = pointer + struct.unpack_from("<I", data, pointer)[0]
    slots = table - struct.unpack_from("<i", data, table)[0]
    is_listed = 4 + 2 * number < struct.unpack_from("<H", data, slots)[0]
    offset = is_listed and struct.unpack_from("<H", data, slots + 4 + 2 * number)[0]
    return offset and table + offset


def _flatbuffer_vector(
    data: Any, pointer: int, number: int, layout: str
) -> Iterable[tuple[int, ...]]:
    """Unpacks a field of a FlatBuffers table that holds a vector of structs."""
    if not (at := _flatbuffer_field(data, pointer, number)):
        return ()
    start = at + struct.unpack_from("<I", data, at)[0]
    size = struct.unpack_from("<I", data, start)[0] * struct.calcsize(layout)
    return struct.iter_unpack(layout, memoryview(data)[start + 4 :][:size])


def _message_sizes(message: pa.Message) -> tuple[int, int]:
    """Returns a message's rows and its decompressed size, without decompressing it."""
    data, body = message.metadata, message.body
    try:
        batch, rows = _flatbuffer_field(data, 0, HEADER), 0
        if message.type == "dictionary":
            batch = _flatbuffer_field(data, batch, DICTIONARY_DATA)
        elif at := _flatbuffer_field(data, batch, ROWS):
            rows = struct.unpack_from("<q", data, at)[0]
        if not _flatbuffer_field(data, batch, COMPRESSION):
            return rows, len(body or b"")
        buffers = _flatbuffer_vector(data, batch, BUFFERS, "<qq")
        lengths = (struct.unpack_from("<q", body, at)[0] for at, size in buffers if size >= 8)
        return rows, sum(max(length, 0) for length in lengths)
    except struct.error:
        raise pa.ArrowInvalid("a message is malformed") from None


def _is_flat(data_type: pa.DataType) -> bool:
    return not (data_type.num_fields or pa.types.is_dictionary(data_type))


def _validate_batch(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Validates a batch's nested and dictionary columns, since Arrow trusts offsets and indices."""
    rows.validate()
    # Checking any slice of the others checks every value under them.
    _validate_columns(column for column in rows.columns if not _is_flat(column.type))
    schema = pa.schema(map_dictionaries(field, without_views) for field in rows.schema)
    return rows if schema == rows.schema else rows.cast(schema)


def _validated_slices(rows: pa.RecordBatch) -> Iterator[tuple[int, pa.Table]]:
    """Yields slices of a batch with their first rows, and validates the flat columns of each."""
    flat = [column for column in rows.columns if _is_flat(column.type)]
    table = pa.Table.from_batches([rows])
    typical = max(len(rows) * SLICE_BYTES // max(table_bytes(table), 1), 1)
    offset = 0
    while offset < len(rows):
        count = min(typical, len(rows) - offset, SLICE_BYTES)
        while count > 1 + typical // 256 and table_bytes(table.slice(offset, count)) > BATCH_BYTES:
            count //= 2
        _validate_columns(column.slice(offset, count) for column in flat)
        yield offset, table.slice(offset, count)
        offset += count


def _validate_columns(columns: Iterable[pa.Array]) -> None:
    for column in columns:
        try:
            column.validate(full=True)
        except pa.ArrowInvalid as error:
            if "UTF8" not in str(error):  # the encoder reports that, with its row
                raise


def _place(entry: FileEntry, origin: int, first_row: int, row: int) -> Place:
    return Place(entry.name, _rows_before(entry, origin) + first_row + row)


@functools.lru_cache(1)
def _rows_before(entry: FileEntry, origin: int) -> int:
    """Counts the rows before byte `origin`, to report a row of a task that starts there."""
    with storage_errors(f"read {entry}"), entry.open() as file:
        earlier = itertools.takewhile(lambda m: m[0][0] < origin, _IpcFile(entry, file).messages())
        return sum(_message_sizes(message)[0] for _, message in earlier)


def without_dictionaries(field: pa.Field) -> pa.Field:
    """Returns the field with each dictionary type, at any depth, replaced by that of its values."""
    return map_dictionaries(field, lambda data_type: data_type.value_type)
