"""Megatron's indexed dataset: ids in a .bin file, and where each sequence lies in an .idx file.

The index has a header, then each sequence's length in ids (int32), each sequence's start in bytes
(int64), and the documents' boundaries as numbers of sequences (int64), from 0 to the last.
"""

import struct
from collections.abc import Iterable, Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from arrowtok.core.columns.layout import lengths_to_offsets
from arrowtok.io.formats.flat_files import sibling
from arrowtok.io.formats.flat_reader import (
    FlatReader,
    Layout,
    LayoutError,
    read_array,
)
from arrowtok.io.formats.flat_writer import FlatWriter
from arrowtok.io.formats.interfaces import Names
from arrowtok.kernels.arrays import Int64s

MAGIC, VERSION = b"MMIDIDX\0\0", 1
HEADER = struct.Struct("<9sQBQQ")  # magic, version, type code, sequences, boundaries
TYPE_CODES = {"uint8": 1, "int8": 2, "int16": 3, "int32": 4, "int64": 5, "uint16": 8}


class Reader(FlatReader):
    def read_layout(self) -> Layout:
        with sibling(self.entry.location, ".idx").open() as index:
            return Layout(*_read_index(index, self.file.size()))


class Writer(FlatWriter):
    """Writes each row as a document of one sequence, or of none if it is empty, like Megatron."""

    id_types = ("uint16", "int32")

    def write(
        self, tables: Iterable[pa.Table], sinks: Sequence[BinaryIO], schema: pa.Schema, added: Names
    ) -> None:
        (bin, index), row_lengths = sinks, [np.empty(0, np.int64)]
        for ids, lengths in map(self.flatten_ids, tables):
            bin.write(ids.data)
            row_lengths.append(lengths)
        rows = np.concatenate(row_lengths)
        lengths, boundaries = rows[rows > 0], lengths_to_offsets(rows > 0)
        starts = lengths_to_offsets(lengths)[:-1] * np.dtype(self.dtype).itemsize
        index.write(
            HEADER.pack(MAGIC, VERSION, TYPE_CODES[self.dtype], len(lengths), len(boundaries))
        )
        for array, dtype in (lengths, "<i4"), (starts, "<i8"), (boundaries, "<i8"):
            index.write(array.astype(dtype, copy=False).data)


def _read_index(file: pa.NativeFile, bin_size: int) -> tuple[str, Int64s]:
    """Returns the ids' type and the documents' offsets, checked against the .bin file's size."""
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
    offsets, width = lengths_to_offsets(lengths), np.dtype(dtype).itemsize
    if (lengths < 0).any() or (starts != offsets[:-1] * width).any():
        raise LayoutError("the lengths and the starts in its index disagree")
    if offsets[-1] * width != bin_size:
        raise LayoutError(f"it has {bin_size:,} bytes, but its index says {offsets[-1] * width:,}")
    if ((boundaries < 0) | (boundaries > sequences)).any() or (np.diff(boundaries) < 0).any():
        raise LayoutError("the document boundaries in its index are out of order")
    if boundary_count <= 1:  # written without ending any document
        return dtype, offsets
    if boundaries[0] != 0 or boundaries[-1] != sequences:
        raise LayoutError("the documents in its index leave out some sequences")
    return dtype, offsets[boundaries]
