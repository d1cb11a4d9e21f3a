"""Flat ids in a .bin file, as nanoGPT reads them, or behind llm.c's header.

The .ends file beside it holds one little-endian uint64 for each document: where it ends, in ids.
"""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from arrowtok.errors import InputError
from arrowtok.kernels.arrays import Int64s
from arrowtok.training.files.ids import IdType, LayoutError, read_array, stored

HEADER = struct.Struct("<3i1012x")  # magic, version, number of ids
HEADER_STARTS = {"uint16": (20240520, 1), "uint32": (20240801, 7)}
MAX_HEADER_IDS = (1 << 31) - 1


@dataclass(frozen=True)
class Flat:
    """A ShardFormat. `eos_first` is for rows that all end in one and the same token."""

    dtype: IdType
    llmc_header: bool = False
    eos_first: bool = False
    suffixes = (".bin", ".ends")

    @property
    def settings(self) -> dict[str, Any]:
        return {"dtype": self.dtype, "llmc_header": self.llmc_header, "eos_first": self.eos_first}

    @contextmanager
    def writer(self, sinks: Sequence[BinaryIO], schema: pa.Schema) -> Iterator["_Writer"]:
        writer = _Writer(self, *sinks)
        sinks[0].seek(self._start)
        yield writer
        if self.llmc_header:
            sinks[0].seek(0)
            sinks[0].write(HEADER.pack(*HEADER_STARTS[self.dtype], writer.count))

    def count(self, files: Sequence[pa.NativeFile]) -> tuple[int, int]:
        offsets = read_ends(files[1])
        size = self._start + offsets[-1] * np.dtype(self.dtype).itemsize
        if files[0].size() != size:
            raise LayoutError(f"it has {files[0].size():,} bytes, but its .ends file says {size:,}")
        return len(offsets) - 1, int(offsets[-1])

    @property
    def _start(self) -> int:
        return HEADER.size if self.llmc_header else 0


class _Writer:
    def __init__(self, format: Flat, ids: BinaryIO, ends: BinaryIO) -> None:
        self._format, self._ids, self._ends = format, ids, ends
        self.count = 0

    def write_table(self, table: pa.Table) -> None:
        ids, lengths = stored(table, self._format.dtype)
        if self._format.llmc_header and self.count + len(ids) > MAX_HEADER_IDS:
            raise InputError(
                f"llm.c's header counts at most {MAX_HEADER_IDS:,} ids; write smaller shards"
            )
        # A shift by one hands each row's last token to the next, and the very last to the first.
        self._ids.write((np.roll(ids, 1) if self._format.eos_first else ids).data)
        self._ends.write((self.count + np.cumsum(lengths)).astype("<u8").data)
        self.count += len(ids)


def read_header(file: pa.NativeFile) -> str | None:
    """The type of the ids, if the file starts with llm.c's header."""
    header = file.read_at(HEADER.size, 0)
    start = struct.unpack("<2i", header[:8].ljust(8, b"\0"))
    dtype = next((name for name, known in HEADER_STARTS.items() if known[0] == start[0]), None)
    if dtype is None or any(header[12:]):  # two ids can spell a magic number by chance
        return None
    if len(header) < HEADER.size or start != HEADER_STARTS[dtype]:
        raise LayoutError("its llm.c header is cut short, or of an unknown version")
    size = HEADER.size + HEADER.unpack(header)[2] * np.dtype(dtype).itemsize
    if file.size() != size:
        raise LayoutError(f"it has {file.size():,} bytes, but its header says {size:,}")
    return dtype


def read_ends(file: pa.NativeFile) -> Int64s:
    """The offsets of the documents, from 0."""
    offsets = np.concatenate([[0], read_array(file, 0, file.size() // 8, "int64")])
    if file.size() % 8 or (offsets[1:] < offsets[:-1]).any():
        raise LayoutError("its .ends file is not a series of rising 8-byte numbers")
    return offsets
