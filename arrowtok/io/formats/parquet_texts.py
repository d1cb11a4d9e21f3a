"""Reads a column of text straight from its Parquet pages, as the common writers lay them out.

PyArrow copies each string twice after it decompresses, and its Snappy is slow on text. At anything
else, damage included, this raises UnusualError, and PyArrow reads the rows that are left.
"""

import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from arrowtok.core.columns import layout
from arrowtok.io.formats import thrift
from arrowtok.kernels.arrays import Bytes, Int64s
from arrowtok.kernels.io import snappy
from arrowtok.kernels.io.parquet import close_up_strings, read_runs

CODECS = "SNAPPY", "ZSTD", "UNCOMPRESSED"
HEADER_BYTES = 16 << 10  # statistics in a header may hold two whole texts
MOST_PAGE_ROWS = 1 << 24
# The numbers in parquet.thrift: of fields in PageHeader and in the header within it, and of enums.
TYPE, SIZE, STORED_SIZE, CHECKSUM, OF_DATA, OF_DICTIONARY, OF_DATA_2 = 1, 2, 3, 4, 5, 7, 8
COUNT, ENCODING, DEFINITION_ENCODING = 1, 2, 3
ENCODING_2, DEFINITION_BYTES, REPETITION_BYTES, IS_COMPRESSED = 4, 5, 6, 7
DATA_PAGE, DICTIONARY_PAGE, DATA_PAGE_2 = 0, 2, 3
PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY = 0, 2, 3, 8
_MALFORMED = LookupError, AttributeError, TypeError, ValueError, RecursionError, OSError


class UnusualError(Exception):
    pass


def _require(condition: object) -> None:
    if not condition:
        raise UnusualError


def texts(
    file: pa.NativeFile, chunk: pq.ColumnChunkMetaData, is_optional: bool, step_bytes: int
) -> Iterator[pa.Array]:
    """A flat column's rows, in steps of about that size. Their UTF-8 is not checked."""
    position, left = chunk.dictionary_page_offset or chunk.data_page_offset, chunk.num_values
    stop, dictionary = position + chunk.total_compressed_size, None
    largest = min(chunk.total_uncompressed_size, (1 << 31) - 1)
    try:
        _require(0 < position < stop <= file.size())
        while left:
            header, size = thrift.read(file.read_at(HEADER_BYTES, position))
            start, position = position + size, position + size + header[STORED_SIZE]
            _require(start < position <= stop and 0 < header[SIZE] <= largest)
            levels, page = _page(file, start, header, chunk.compression)
            if header[TYPE] == DICTIONARY_PAGE:
                own = header[OF_DICTIONARY]
                _require(dictionary is None and own[ENCODING] in (PLAIN, PLAIN_DICTIONARY))
                dictionary = _strings(page, own[COUNT])
                continue
            own = header[{DATA_PAGE: OF_DATA, DATA_PAGE_2: OF_DATA_2}[header[TYPE]]]
            rows, encoding = own[COUNT], own[ENCODING if header[TYPE] == DATA_PAGE else ENCODING_2]
            if header[TYPE] == DATA_PAGE and is_optional:
                end = 4 + int.from_bytes(page[:4].data, "little")
                _require(own[DEFINITION_ENCODING] == RLE and end <= len(page))
                levels, page = page[4:end], page[end:]
            _require(0 < rows <= min(left, MOST_PAGE_ROWS))
            valid = _numbers(levels, 1, rows) > 0 if is_optional else np.ones(rows, np.bool_)
            strings, indexes = _values(page, encoding, dictionary, int(valid.sum()))
            yield from _steps(strings, indexes, valid, step_bytes)
            left -= rows
    except _MALFORMED:
        raise UnusualError from None


def may_repeat(file: pa.NativeFile, chunk: pq.ColumnChunkMetaData, size: int) -> bool:
    """False if the headers of its pages show that its dictionary adds at most `size` bytes."""
    position, repeats = chunk.dictionary_page_offset or chunk.data_page_offset, 0
    stop, entries, longest = position + chunk.total_compressed_size, 0, 0
    try:
        while position < stop:
            header, length = thrift.read(file.read_at(HEADER_BYTES, position))
            position += length + max(header[STORED_SIZE], 0)
            if header[TYPE] == DICTIONARY_PAGE:
                entries, longest = header[OF_DICTIONARY][COUNT], header[SIZE]
                repeats = -entries
                continue
            own = header[{DATA_PAGE: OF_DATA, DATA_PAGE_2: OF_DATA_2}[header[TYPE]]]
            encoding = own[ENCODING if header[TYPE] == DATA_PAGE else ENCODING_2]
            if encoding not in (PLAIN_DICTIONARY, RLE_DICTIONARY):
                break  # the dictionary is full, and writers do not return to it
            if (repeats := repeats + own[COUNT]) > entries or repeats * longest > size:
                return True
    except _MALFORMED:
        return True
    return False


def _page(
    file: pa.NativeFile, start: int, header: thrift.Struct, codec: str
) -> tuple[Bytes, Bytes]:
    """The levels that version 2 keeps apart, and the rest, decompressed."""
    own = header.get(OF_DATA_2, {})
    _require(own.get(DEFINITION_BYTES, 0) <= min(header[SIZE], header[STORED_SIZE]))
    levels = np.empty(own.get(DEFINITION_BYTES, 0), np.uint8)
    size, stored_size = header[SIZE] - len(levels), header[STORED_SIZE] - len(levels)
    _require(not own.get(REPETITION_BYTES))
    codec = codec if own.get(IS_COMPRESSED, True) else "UNCOMPRESSED"
    preamble = thrift.varint(size) * (codec == "SNAPPY")
    before = size + snappy.SPARE - len(preamble) if preamble else 0
    memory = np.empty(before + stored_size + snappy.SPARE, np.uint8)
    stored = memory[before : before + stored_size]
    file.seek(start)
    _require(sum(file.readinto(part) for part in (levels, stored)) == header[STORED_SIZE])
    if CHECKSUM in header:
        _require(zlib.crc32(stored.data, zlib.crc32(levels.data)) == header[CHECKSUM] % (1 << 32))
    if codec == "ZSTD":
        return levels, np.frombuffer(pa.decompress(stored, size, "zstd"), np.uint8)
    _require(stored[: len(preamble)].tobytes() == preamble)
    _require(snappy.decompress(memory, size) if preamble else size == stored_size)
    return levels, memory[:size]


def _strings(page: Bytes, count: int) -> pa.Array:
    _require(0 <= 4 * count <= len(page))
    offsets = np.empty(count + 1, np.int32)
    _require(close_up_strings(page, offsets))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(page[: offsets[-1]])]
    return pa.Array.from_buffers(pa.string(), count, buffers)


def _numbers(page: Bytes, width: int, count: int) -> Int64s:
    numbers = np.empty(count, np.int64)
    _require(width <= 32 and read_runs(page, width, numbers))
    return numbers


def _values(page: Bytes, encoding: int, dictionary: Any, count: int) -> tuple[pa.Array, Int64s]:
    """Strings, and the index among them of each row that is not null."""
    if encoding == PLAIN:
        return _strings(page, count), np.arange(count)
    _require(encoding in (PLAIN_DICTIONARY, RLE_DICTIONARY) and dictionary is not None)
    return dictionary, _numbers(page[1:], int(page[0]), count)


def _steps(
    strings: pa.Array, indexes: Int64s, valid: layout.Mask, step_bytes: int
) -> Iterator[pa.Array]:
    offsets = np.frombuffer(strings.buffers()[1], np.int32)
    lengths = layout.spread(offsets[indexes + 1] - offsets[indexes], valid)
    # Texts seldom repeat, so even a dictionary mostly lists them in the order of the rows.
    is_in_order = valid.all() and (np.diff(indexes) == 1).all()
    indexes = layout.spread(indexes, valid)
    for start, stop in layout.spans_within(layout.offsets_of(lengths + 4), step_bytes):
        if is_in_order:
            yield strings.slice(indexes[start], stop - start)
        else:
            yield strings.take(pa.array(indexes[start:stop], mask=~valid[start:stop]))
