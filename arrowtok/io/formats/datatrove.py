"""datatrove's tokenized files, which nanotron reads: ids in X.ds, and the files beside it.

X.ds.index has each document's end as a uint64, and X.ds.metadata the tokenizer and the width.
datatrove does not restart positions after an empty document, so the index lists none.
"""

import json
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from arrowtok.io.formats.flat_files import sibling
from arrowtok.io.formats.flat_reader import (
    FlatReader,
    Layout,
    LayoutError,
)
from arrowtok.io.formats.flat_writer import DocumentWriter
from arrowtok.kernels.arrays import Int64s

TYPES = {b"2": "uint16", b"4": "uint32"}  # by their width in bytes


class Reader(FlatReader):
    def read_layout(self) -> Layout:
        lines = (sibling(self.entry.location, ".ds.metadata").content() or b"").splitlines()
        dtype = TYPES.get(lines[0].rpartition(b"|")[2]) if lines else None
        if (documents := self._read_ends(".ds.index")) is not None:
            return self._layout_from_index(documents, [dtype] if dtype else TYPES.values())
        if dtype and lines[1:] and lines[1].isdigit():
            size = int(lines[1]) * np.dtype(dtype).itemsize
            if self.file.size() != size:
                raise LayoutError(
                    f"it has {self.file.size():,} bytes, but its metadata says {size:,}"
                )
        return Layout(dtype, None)


class Writer(DocumentWriter):
    def write_index(self, documents: Int64s, sinks: Sequence[BinaryIO], schema: pa.Schema) -> None:
        index, metadata = sinks
        index.write(documents[1:].astype("<u8").data)
        # nanotron loads the tokenizer by this name, and takes the width from here.
        record = (schema.metadata or {}).get(b"arrowtok")
        name = (record and json.loads(record)["tokenizer"]["name"]) or "Unknown Tokenizer"
        count, width = documents[-1], np.dtype(self.dtype).itemsize
        metadata.write(f"{name}|{width}\n{count}\n{count} T".encode(errors="surrogateescape"))
