"""Reads a column of text straight from its Parquet pages, as the common writers lay them out.

PyArrow copies each string twice after it decompresses, and its Snappy is slow on text. Any other
layout, or damage, raises UnsupportedPageError, and PyArrow then reads the remaining rows.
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
from arrowtok.kernels.io.parquet import read_runs, strip_length_prefixes

CODECS = "SNAPPY", "ZSTD", "UNCOMPRESSED"
HEADER_BYTES = 16 << 10  # statistics in a header may hold two whole texts
MAX_PAGE_ROWS = 1 << 24
# The numbers in parquet.thrift: of fields in PageHeader and in the header within it, and of enums.
TYPE, SIZE, STORED_SIZE, CHECKSUM, OF_DATA, OF_DICTIONARY, OF_DATA_2 = 1, 2, 3, 4, 5, 7, 8
COUNT, ENCODING, DEFINITION_ENCODING = 1, 2, 3
ENCODING_2, DEFINITION_BYTES, REPETITION_BYTES, IS_COMPRESSED = 4, 5, 6, 7
DATA_PAGE, DICTIONARY_PAGE, DATA_PAGE_2 = 0, 2, 3
PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY = 0, 2, 3, 8
_MALFORMED = LookupError, AttributeError, TypeError, ValueError, RecursionError, OSError


class UnsupportedPageError(Exception):
    """A page is damaged, or is laid out in a way that only PyArrow reads."""


def _require(condition: object) -> None:
    if not condition:
        raise UnsupportedPageError


def read_texts(
    file: pa.NativeFile, chunk: pq.ColumnChunkMetaData, is_optional: bool, step_bytes: int
) -> Iterator[pa.Array]:
    """Yields a flat text column's rows in steps of about `step_bytes`. UTF-8 is not checked."""
    position, left = chunk.dictionary_page_offset or chunk.data_page_offset, chunk.num_values
    stop, dictionary = position + chunk.total_compressed_size, None
    largest = min(chunk.total_uncompressed_size, (1 << 31) - 1)
    try:
        _require(0 < position < stop <= file.size())
        while left:
            header, size = thrift.decode(file.read_at(HEADER_BYTES, position))
            start, position = position + size, position + size + header[STORED_SIZE]
            _require(start < position <= stop and 0 < header[SIZE] <= largest)
            levels, page = _read_page(file, start, header, chunk.compression)
            if header[TYPE] == DICTIONARY_PAGE:
                inner = header[OF_DICTIONARY]
                _require(dictionary is None and inner[ENCODING] in (PLAIN, PLAIN_DICTIONARY))
                dictionary = _decode_plain(page, inner[COUNT])
                continue
            rows, encoding = _count_and_encoding(header)
            if header[TYPE] == DATA_PAGE and is_optional:
                end = 4 + int.from_bytes(page[:4].data, "little")
                _require(header[OF_DATA][DEFINITION_ENCODING] == RLE and end <= len(page))
                levels, page = page[4:end], page[end:]
            _require(0 < rows <= min(left, MAX_PAGE_ROWS))
            valid = _decode_rle(levels, 1, rows) > 0 if is_optional else np.ones(rows, np.bool_)
            strings, indexes = _decode_values(page, encoding, dictionary, int(valid.sum()))
            yield from _steps(strings, indexes, valid, step_bytes)
            left -= rows
    except _MALFORMED:
        raise UnsupportedPageError from None


def may_repeat(file: pa.NativeFile, chunk: pq.ColumnChunkMetaData, size: int) -> bool:
    """Whether a column's dictionary may add more than `size` bytes, judging by its page headers."""
    position, repeats = chunk.dictionary_page_offset or chunk.data_page_offset, 0
    stop, entries, longest = position + chunk.total_compressed_size, 0, 0
    try:
        while position < stop:
            header, length = thrift.decode(file.read_at(HEADER_BYTES, position))
            position += length + max(header[STORED_SIZE], 0)
            if header[TYPE] == DICTIONARY_PAGE:
                entries, longest = header[OF_DICTIONARY][COUNT], header[SIZE]
                repeats = -entries
                continue
            count, encoding = _count_and_encoding(header)
            if encoding not in (PLAIN_DICTIONARY, RLE_DICTIONARY):
                break  # the dictionary is full, and writers do not return to it
            if (repeats := repeats + count) > entries or repeats * longest > size:
                return True
    except _MALFORMED:
        return True
    return False


def _count_and_encoding(header: thrift.Struct) -> tuple[int, int]:
    """Returns what the header of a data page, in either version, says of its values."""
    fields = {DATA_PAGE: (OF_DATA, ENCODING), DATA_PAGE_2: (OF_DATA_2, ENCODING_2)}
    inner, encoding = fields[header[TYPE]]
    return header[inner][COUNT], header[inner][encoding]


def _read_page(
    file: pa.NativeFile, start: int, header: thrift.Struct, codec: str
) -> tuple[Bytes, Bytes]:
    """Returns the levels that version 2 stores apart, and the rest of the page, decompressed."""
    inner = header.get(OF_DATA_2, {})
    _require(inner.get(DEFINITION_BYTES, 0) <= min(header[SIZE], header[STORED_SIZE]))
    levels = np.empty(inner.get(DEFINITION_BYTES, 0), np.uint8)
    size, stored_size = header[SIZE] - len(levels), header[STORED_SIZE] - len(levels)
    _require(not inner.get(REPETITION_BYTES))
    codec = codec if inner.get(IS_COMPRESSED, True) else "UNCOMPRESSED"
    preamble = thrift.varint(size) if codec == "SNAPPY" else b""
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


def _decode_plain(page: Bytes, count: int) -> pa.Array:
    _require(0 <= 4 * count <= len(page))
    offsets = np.empty(count + 1, np.int32)
    _require(strip_length_prefixes(page, offsets))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(page[: offsets[-1]])]
    return pa.Array.from_buffers(pa.string(), count, buffers)


def _decode_rle(page: Bytes, width: int, count: int) -> Int64s:
    numbers = np.empty(count, np.int64)
    _require(width <= 32 and read_runs(page, width, numbers))
    return numbers


def _decode_values(
    page: Bytes, encoding: int, dictionary: Any, count: int
) -> tuple[pa.Array, Int64s]:
    """Returns a page's strings, and the index among them of each row that is not null."""
    if encoding == PLAIN:
        return _decode_plain(page, count), np.arange(count)
    _require(encoding in (PLAIN_DICTIONARY, RLE_DICTIONARY) and dictionary is not None)
    return dictionary, _decode_rle(page[1:], int(page[0]), count)


def _steps(
    strings: pa.Array, indexes: Int64s, valid: layout.Mask, step_bytes: int
) -> Iterator[pa.Array]:
    offsets = np.frombuffer(strings.buffers()[1], np.int32)
    lengths = layout.fill_null_rows(offsets[indexes + 1] - offsets[indexes], valid)
    # Texts seldom repeat, so even a dictionary mostly lists them in the order of the rows.
    is_in_order = valid.all() and (np.diff(indexes) == 1).all()
    indexes = layout.fill_null_rows(indexes, valid)
    for start, stop in layout.split_by_size(layout.lengths_to_offsets(lengths + 4), step_bytes):
        if is_in_order:
            yield strings.slice(indexes[start], stop - start)
        else:
            yield strings.take(pa.array(indexes[start:stop], mask=~valid[start:stop]))
