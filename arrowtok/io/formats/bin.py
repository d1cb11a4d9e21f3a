"""Flat ids in a .bin file, as nanoGPT reads them, or behind llm.c's header.

The .ends file beside it holds one little-endian uint64 for each document: where it ends, in ids.
"""

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from arrowtok.errors import InputError
from arrowtok.io.formats.flat_reader import (
    Delimiters,
    FlatReader,
    Layout,
    LayoutError,
    infer_dtype,
)
from arrowtok.io.formats.flat_writer import FlatWriter
from arrowtok.io.formats.interfaces import Names

HEADER = struct.Struct("<3i1012x")  # magic, version, number of ids
HEADER_STARTS = {"uint16": (20240520, 1), "uint32": (20240801, 7)}
# llm.c writes the first header for GPT-2's tokenizer, and the second for Llama 3's.
DELIMITERS = {"uint16": Delimiters(50257, eos=50256), "uint32": Delimiters(128256, bos=128000)}
MAX_HEADER_IDS = (1 << 31) - 1


class Reader(FlatReader):
    def read_layout(self) -> Layout:
        dtype = _read_header(self.file)
        start = HEADER.size if dtype else 0
        if (offsets := self._read_ends(".ends")) is None:
            return Layout(dtype, None, start, delimiters=DELIMITERS[dtype] if dtype else None)
        size, dtypes = self.file.size() - start, [dtype] if dtype else HEADER_STARTS
        return Layout(infer_dtype(size, int(offsets[-1]), dtypes, ".ends") or dtype, offsets, start)


@dataclass(frozen=True)
class Writer(FlatWriter):
    llmc_header: bool = False
    eos_first: bool = False  # for rows that all end in one and the same token
    id_types = ("uint16", "int32", "uint32")

    def write(
        self, tables: Iterable[pa.Table], sinks: Sequence[BinaryIO], schema: pa.Schema, added: Names
    ) -> None:
        (bin, ends), count = sinks, 0
        bin.seek(HEADER.size if self.llmc_header else 0)
        for ids, lengths in map(self.flatten_ids, tables):
            if self.llmc_header and count + len(ids) > MAX_HEADER_IDS:
                raise InputError(
                    f"llm.c's header counts at most {MAX_HEADER_IDS:,} ids; write smaller shards"
                )
            # A shift hands each row's last token to the next, and the very last to the first.
            bin.write((np.roll(ids, 1) if self.eos_first else ids).data)
            ends.write((count + np.cumsum(lengths)).astype("<u8").data)
            count += len(ids)
        if self.llmc_header:
            bin.seek(0)
            bin.write(HEADER.pack(*HEADER_STARTS[self.dtype], count))


def _read_header(file: pa.NativeFile) -> str | None:
    """Returns the type of the ids if the file starts with llm.c's header, and else None."""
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
