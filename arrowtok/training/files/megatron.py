"""Megatron's indexed dataset: ids in a .bin file, and where each sequence lies in an .idx file.

The index has a header, then each sequence's length in ids (int32), each sequence's start in bytes
(int64), and the documents' boundaries as numbers of sequences (int64), from 0 to the last.
"""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from arrowtok.columns.layout import offsets_of
from arrowtok.kernels.arrays import Int64s
from arrowtok.training.files.ids import IdType, LayoutError, read_array, stored

MAGIC, VERSION = b"MMIDIDX\0\0", 1
HEADER = struct.Struct("<9sQBQQ")  # magic, version, type code, sequences, boundaries
TYPE_CODES = {"uint8": 1, "int8": 2, "int16": 3, "int32": 4, "int64": 5, "uint16": 8}


@dataclass(frozen=True)
class Megatron:
    """A ShardFormat. Each row is a document of one sequence.

    A row without ids is a document of no sequence, as in Megatron's own preprocessing.
    """

    dtype: IdType
    suffixes = (".bin", ".idx")

    @property
    def settings(self) -> dict[str, Any]:
        return {"dtype": self.dtype}

    @contextmanager
    def writer(self, sinks: Sequence[BinaryIO], schema: pa.Schema) -> Iterator["_Writer"]:
        writer = _Writer(sinks[0], self.dtype)
        yield writer
        writer.write_index(sinks[1])

    def count(self, files: Sequence[pa.NativeFile]) -> tuple[int, int]:
        offsets = read_index(files[1], files[0].size()).offsets
        return len(offsets) - 1, int(offsets[-1])


class _Writer:
    def __init__(self, sink: BinaryIO, dtype: IdType) -> None:
        self._sink, self._dtype = sink, dtype
        self._lengths = [np.empty(0, np.int64)]

    def write_table(self, table: pa.Table) -> None:
        ids, lengths = stored(table, self._dtype)
        self._sink.write(ids.data)
        self._lengths.append(lengths)

    def write_index(self, sink: BinaryIO) -> None:
        rows = np.concatenate(self._lengths)
        lengths, boundaries = rows[rows > 0], offsets_of(rows > 0)
        starts = offsets_of(lengths)[:-1] * np.dtype(self._dtype).itemsize
        code = TYPE_CODES[self._dtype]
        sink.write(HEADER.pack(MAGIC, VERSION, code, len(lengths), len(boundaries)))
        for array, kind in (lengths, "<i4"), (starts, "<i8"), (boundaries, "<i8"):
            sink.write(array.astype(kind, copy=False).data)


class Index(NamedTuple):
    dtype: str
    offsets: Int64s  # of the documents, in ids


def read_index(file: pa.NativeFile, bin_size: int) -> Index:
    """Checks the index against itself and against the size of its .bin file."""
    header = file.read_at(HEADER.size, 0)
    if len(header) < HEADER.size or not header.startswith(MAGIC):
        raise LayoutError("its index does not start with Megatron's header")
    _, version, code, sequences, boundary_count = HEADER.unpack(header)
    if version != VERSION:
        raise LayoutError(f"its index has version {version}, and only {VERSION} is known")
    dtype = next((name for name, known in TYPE_CODES.items() if known == code), None)
    if dtype is None:
        raise LayoutError(f"its index has the type code {code}, which is not that of integers")
    size = HEADER.size + 12 * sequences + 8 * boundary_count
    if file.size() not in (size, size + sequences):  # a multimodal index adds a byte for each
        raise LayoutError(f"its index has {file.size():,} bytes, but describes {size:,}")

    lengths = read_array(file, HEADER.size, sequences, "int32")
    starts = read_array(file, HEADER.size + 4 * sequences, sequences, "int64")
    boundaries = read_array(file, HEADER.size + 12 * sequences, boundary_count, "int64")
    offsets, width = offsets_of(lengths), np.dtype(dtype).itemsize
    if (lengths < 0).any() or (starts != offsets[:-1] * width).any():
        raise LayoutError("the lengths and the starts in its index disagree")
    if offsets[-1] * width != bin_size:
        raise LayoutError(f"it has {bin_size:,} bytes, but its index says {offsets[-1] * width:,}")
    if ((boundaries < 0) | (boundaries > sequences)).any() or (np.diff(boundaries) < 0).any():
        raise LayoutError("the document boundaries in its index are out of order")
    if boundary_count <= 1:  # written without ending any document
        return Index(dtype, offsets)
    if boundaries[0] != 0 or boundaries[-1] != sequences:
        raise LayoutError("the documents in its index leave out some sequences")
    return Index(dtype, offsets[boundaries])
