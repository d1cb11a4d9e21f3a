"""Reads what the messages of an Arrow IPC file say of themselves, without decoding their bodies.

pyarrow shows neither where a batch lies nor what it will expand to.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

FILE_MARK = b"ARROW1"
CONTINUATION = b"\xff\xff\xff\xff"
PEEK_BYTES = 4096
# The numbers of kinds and fields in Arrow's Message.fbs.
DICTIONARY_BATCH, RECORD_BATCH = 2, 3
HEADER_KIND, HEADER, BODY_LENGTH = 1, 2, 3
DICTIONARY_DATA = 1
ROWS, BUFFERS, COMPRESSION = 0, 2, 3


class Message(NamedTuple):
    start: int
    stop: int
    rows: int | None  # None for a schema or a dictionary
    compressed: list[int]  # where such buffers are; each begins with its expanded size


def stream_start(file: pa.NativeFile) -> int:
    """An IPC file is a stream between a mark and an index."""
    head = file.read_at(PEEK_BYTES, 0)
    if not head.startswith(FILE_MARK):
        return 0
    if file.read_at(len(FILE_MARK), file.size() - len(FILE_MARK)) != FILE_MARK:
        raise pa.ArrowInvalid("its index is missing")
    return max(head.find(CONTINUATION, 0, 72), 8)


def messages(file: pa.NativeFile, start: int) -> Iterator[Message]:
    size = file.size()
    while start < size:
        try:
            message = _message(file, start)
        except struct.error:
            raise pa.ArrowInvalid(f"the message at byte {start} is malformed") from None
        if message is None:
            if start + 8 < size and not stream_start(file):
                raise pa.ArrowInvalid("more follows the end of the stream")
            return
        if not start < message.stop <= size:
            raise pa.ArrowInvalid(f"the message at byte {start} runs past the end")
        yield message
        start = message.stop


def expanded_bytes(file: pa.NativeFile, message: Message) -> int:
    lengths = (file.read_at(8, offset) for offset in message.compressed)
    return sum(max(int.from_bytes(length, "little", signed=True), 0) for length in lengths)


def _message(file: pa.NativeFile, start: int) -> Message | None:
    data = file.read_at(PEEK_BYTES, start)
    prefix = 8 if data.startswith(CONTINUATION) else 4
    length = struct.unpack_from("<i", data, prefix - 4)[0]
    body = start + prefix + length
    if length == 0:
        return None
    if length < 0 or body > file.size():
        raise struct.error
    if prefix + length > len(data):
        data = file.read_at(prefix + length, start)
    root = _Table(data, prefix)
    stop, kind = body + root.number(BODY_LENGTH, "<q"), root.number(HEADER_KIND, "B")
    if kind not in (DICTIONARY_BATCH, RECORD_BATCH):
        return Message(start, stop, None, [])
    batch = _Table(data, root.field(HEADER))
    if kind == DICTIONARY_BATCH:
        batch = _Table(data, batch.field(DICTIONARY_DATA))
    buffers = batch.pairs(BUFFERS) if batch.field(COMPRESSION) else []
    compressed = [body + offset for offset, size in buffers if size >= 8]
    rows = batch.number(ROWS, "<q") if kind == RECORD_BATCH else None
    return Message(start, stop, rows, compressed)


class _Table:
    """A FlatBuffers table, given the place of a pointer to it."""

    def __init__(self, data: bytes, pointer: int) -> None:
        self._data = data
        self._start = pointer + self._read("<I", pointer)
        self._offsets = self._start - self._read("<i", self._start)

    def field(self, number: int) -> int:
        """Where it is, or 0 if it is absent."""
        slot = 4 + 2 * number
        is_listed = slot < self._read("<H", self._offsets)
        offset = self._read("<H", self._offsets + slot) if is_listed else 0
        return offset and self._start + offset

    def number(self, number: int, layout: str) -> int:
        place = self.field(number)
        return place and self._read(layout, place)

    def pairs(self, number: int) -> list[tuple[int, int]]:
        pointer = self.field(number)
        first = pointer + self._read("<I", pointer) + 4
        count = self._read("<I", first - 4)
        return list(struct.iter_unpack("<qq", self._data[first : first + 16 * count]))

    def _read(self, layout: str, place: int) -> int:
        return struct.unpack_from(layout, self._data, place)[0]
