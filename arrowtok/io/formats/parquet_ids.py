"""Writes lists of ids straight into Parquet pages, and splices them into PyArrow's row groups.

PyArrow works out levels and hashes for each id, which takes longer than tokenizing. Here a row's
levels are two runs, and an id is its place in a dictionary, in whole bytes, so that LZ4 can find
repeats. Every reader knows that encoding.

PyArrow writes each table as a file of its own, with empty lists in place of the ids. Its other
columns are copied from there, and its footers are joined.
"""

from collections.abc import Callable, Collection, Iterable
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import layout
from arrowtok.io.formats import parquet_texts as page
from arrowtok.io.formats import thrift
from arrowtok.io.formats.list_items import flatten_lists
from arrowtok.io.formats.thrift import I16, I32
from arrowtok.kernels.arrays import Bytes, Int32s, Int64s, frozen
from arrowtok.kernels.io.parquet import encode_dictionary, write_runs

MAGIC = b"PAR1"
GROUP_ROWS = 1 << 20
MIN_IDS, MAX_IDS = 1 << 18, 1 << 26  # a dictionary must pay, and a page must fit in 2 GiB
MAX_SPREAD = 1 << 22  # from the least value to the greatest
PAGE_IDS = 1 << 19
SAMPLE_BYTES, SAMPLES = 32 << 10, 4
# The share that LZ4 leaves of a sample, up to which each codec is worth its time.
ZSTD_SHARE, LZ4_SHARE = 0.45, 0.85
BYTES_PER_RUN = 6
SHORT_ROW_IDS = 32  # below this, a bit for each id is less than two runs for each row
# The numbers in parquet.thrift, of fields in FileMetaData, RowGroup, ColumnChunk, ColumnMetaData.
FILE_ROWS, GROUPS = 3, 4
COLUMNS, GROUP_SIZE, GROUP_START, GROUP_STORED_SIZE, ORDINAL = 1, 2, 5, 6, 7
OLD_START, METADATA = 2, 3
TYPE, ENCODINGS, PATH, CODEC, VALUES, SIZE, STORED_SIZE, DATA_START, DICTIONARY_START = (
    *range(1, 8),
    *(9, 11),
)
CODECS = {None: 0, "zstd": 6, "lz4_raw": 7}


class _ColumnChunk(NamedTuple):
    parts: list[Any]  # bytes, or anything else that can be written
    metadata: thrift.Struct  # its starts count from the first part


def write(
    tables: Iterable[pa.Table],
    sink: BinaryIO,
    schema: pa.Schema,
    lists: Collection[str],
    write_with_pyarrow: Callable[[pa.Table], pa.Buffer],
) -> None:
    """Writes the tables as one file. `lists` names the token columns to encode here."""
    groups, rows, position = thrift.List(thrift.STRUCT, ()), 0, sink.write(MAGIC)
    for table in (t[at : at + GROUP_ROWS] for t in tables for at in range(0, len(t), GROUP_ROWS)):
        group, chunks = _encode_row_group(table, lists, write_with_pyarrow)
        group[GROUP_START] = position
        for column, (parts, metadata) in zip(group[COLUMNS], chunks, strict=True):
            for field in metadata.keys() & {DATA_START, DICTIONARY_START}:
                metadata[field] += position
            column |= {OLD_START: 0, METADATA: metadata}
            position += sum(map(sink.write, parts))
        group[GROUP_SIZE] = sum(chunk.metadata[SIZE] for chunk in chunks)
        group[GROUP_STORED_SIZE] = position - group[GROUP_START]
        if group.pop(ORDINAL, None) is not None and len(groups) < 1 << 15:
            group[ORDINAL] = I16(len(groups))
        groups.append(thrift.encode(group))
        rows += len(table)
    empty = write_with_pyarrow(pa.Table.from_batches([], schema))
    footer = thrift.encode(_read_footer(empty) | {FILE_ROWS: rows, GROUPS: groups})
    sink.write(footer + len(footer).to_bytes(4, "little") + MAGIC)


def _read_footer(file: pa.Buffer) -> thrift.Struct:
    size = int.from_bytes(file[-8:-4], "little")
    return thrift.decode(file[-8 - size : -8].to_pybytes())[0]


def _encode_row_group(
    table: pa.Table, lists: Collection[str], write_with_pyarrow: Callable[[pa.Table], pa.Buffer]
) -> tuple[thrift.Struct, list[_ColumnChunk]]:
    """Returns the metadata of a table's row group, and its column chunks."""
    encoded = {}
    for name in lists:
        field, index = table.field(name), table.schema.get_field_index(name)
        if chunk := _encode_lists(table[name], field):
            encoded[name.encode()] = chunk
            zeros = pa.py_buffer(np.zeros(len(table) + 1, np.int32))  # `pa.array` imports pandas
            items = pa.nulls(0, field.type.value_type)
            empty = pa.Array.from_buffers(field.type, len(table), [None, zeros], children=[items])
            table = table.set_column(index, field, empty)
    file = write_with_pyarrow(table)
    (group,), chunks = _read_footer(file)[GROUPS], []
    for metadata in (column[METADATA] for column in group[COLUMNS]):
        if chunk := encoded.get(metadata[PATH][0]):
            chunk.metadata.update({TYPE: metadata[TYPE], PATH: metadata[PATH]})
        else:
            start = metadata.get(DICTIONARY_START, metadata[DATA_START])
            starts = {
                f: metadata[f] - start for f in metadata.keys() & {DATA_START, DICTIONARY_START}
            }
            chunk = _ColumnChunk([file[start : start + metadata[STORED_SIZE]]], metadata | starts)
        chunks.append(chunk)
    return group, chunks


def _encode_lists(column: pa.ChunkedArray, field: pa.Field) -> _ColumnChunk | None:
    """Encodes a column of token lists, or returns None if it is better left to PyArrow."""
    if field.type not in (pa.list_(pa.int32()), pa.list_(pa.int8())):
        return None
    lengths = layout.list_lengths(column)
    if not MIN_IDS <= lengths.sum() <= MAX_IDS or (items := flatten_lists(column)) is None:
        return None
    if not (encoded := _dictionary_encode(items.astype(np.int32, copy=False))):
        return None
    dictionary, indexes, width = encoded
    # How much of a row is there: 0 for null, then 1 for its list, its item, and the item's value.
    valid = column.is_valid().to_numpy() if column.null_count else True
    depths = valid * (1 + 2 * (lengths > 0)) - (not field.nullable)
    counts, offsets = np.maximum(lengths, 1), layout.lengths_to_offsets(lengths)
    pages: list[tuple[thrift.Struct, list[Any]]] = []
    for start, stop in layout.split_by_size(offsets, PAGE_IDS):
        page_indexes, rows = (
            indexes[offsets[start] * width : offsets[stop] * width],
            slice(start, stop),
        )
        groups = -(-len(page_indexes) // (8 * width))
        packed = bytes([8 * width]) + thrift.varint((groups << 1) | 1)
        levels = _repetition_levels(counts[rows]) + _definition_levels(counts[rows], depths[rows])
        values = counts[rows].sum(), page.RLE_DICTIONARY, page.RLE, page.RLE
        header = {page.TYPE: I32(page.DATA_PAGE), page.OF_DATA: _int_struct(values)}
        pages.append(
            (
                header,
                [levels + packed, page_indexes.data, bytes(8 * width * groups - len(page_indexes))],
            )
        )
    fields = _int_struct([len(dictionary), page.PLAIN])
    header = {page.TYPE: I32(page.DICTIONARY_PAGE), page.OF_DICTIONARY: fields}
    pages.insert(0, (header, [dictionary.astype("<i4").tobytes()]))
    return _compress_pages(pages, int(counts.sum()), _choose_codec(indexes))


def _int_struct(values: Iterable[int]) -> thrift.Struct:
    return {number: I32(value) for number, value in enumerate(values, 1)}


def _dictionary_encode(values: Int32s) -> tuple[Int32s, Bytes, int] | None:
    """Returns the distinct values, each value's index among them, and the bytes in an index."""
    least = int(values.min())
    if (spread := int(values.max()) - least + 1) > MAX_SPREAD:
        return None
    width = 1 if spread <= 1 << 8 else 2
    while True:
        numbers, dictionary = np.zeros(spread, np.int32), np.empty(spread, np.int32)
        indexes = np.empty(width * len(values) + 8, np.uint8)
        count = encode_dictionary(frozen(values), least, numbers, dictionary, width, indexes)
        if count <= 1 << (8 * width):
            return dictionary[:count], indexes[:-8], width
        width += 1


def _repetition_levels(counts: Int64s) -> bytes:
    """Encodes a 0 where each row begins, and a 1 for each further id."""
    if counts.sum() >= SHORT_ROW_IDS * len(counts):
        runs = np.stack([np.ones_like(counts), counts - 1], 1).ravel()
        return _encode_runs(runs, np.arange(len(runs)) & 1)
    bits = np.ones(counts.sum(), np.bool_)
    bits[layout.lengths_to_offsets(counts)[:-1]] = False
    packed = np.packbits(bits, bitorder="little").tobytes()
    return _length_prefixed(thrift.varint((len(packed) << 1) | 1) + packed)


def _definition_levels(counts: Int64s, depths: Int64s) -> bytes:
    firsts = np.flatnonzero(np.diff(depths, prepend=-1))
    return _encode_runs(np.add.reduceat(counts, firsts), depths[firsts])


def _encode_runs(counts: Int64s, levels: Int64s) -> bytes:
    runs = np.empty(BYTES_PER_RUN * len(counts), np.uint8)
    return _length_prefixed(runs[: write_runs(counts, levels, runs)].tobytes())


def _length_prefixed(levels: bytes) -> bytes:
    return len(levels).to_bytes(4, "little") + levels


def _choose_codec(indexes: Bytes) -> str | None:
    """Chooses a codec from samples: prose has few repeats, while code and padding have many."""
    samples = [part[:SAMPLE_BYTES] for part in np.array_split(indexes, SAMPLES)]
    compressed = sum(len(pa.compress(sample, "lz4_raw")) for sample in samples)
    share = compressed / sum(map(len, samples))
    return "zstd" if share <= ZSTD_SHARE else "lz4_raw" if share <= LZ4_SHARE else None


def _compress_pages(
    pages: list[tuple[thrift.Struct, list[Any]]], values: int, codec: str | None
) -> _ColumnChunk:
    """Compresses pages into a column chunk. The first page is the dictionary."""
    parts, sizes, stored_sizes = [], [], []
    for header, content in pages:
        size = sum(map(len, content))
        content = [pa.compress(b"".join(content), codec)] if codec else content
        stored_size = sum(map(len, content))
        head = thrift.encode(header | {page.SIZE: I32(size), page.STORED_SIZE: I32(stored_size)})
        parts += [head, *content]
        sizes.append(len(head) + size)
        stored_sizes.append(len(head) + stored_size)
    metadata = {
        ENCODINGS: thrift.List(thrift.INT32, [page.PLAIN, page.RLE, page.RLE_DICTIONARY]),
        CODEC: I32(CODECS[codec]),
        VALUES: values,
        SIZE: sum(sizes),
        STORED_SIZE: sum(stored_sizes),
        DATA_START: stored_sizes[0],
        DICTIONARY_START: 0,
    }
    return _ColumnChunk(parts, metadata)
