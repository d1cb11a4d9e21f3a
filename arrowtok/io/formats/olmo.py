"""OLMo-core's files: ids in X.npy, which has no NumPy header, and documents in X.csv.gz.

Each line of X.csv.gz starts with a document's start and end, as in "0,17". Dolma adds
more columns. OLMo-core refuses an empty document at the end of a file, so the index lists none.
"""

import gzip
import io
import zlib
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from arrowtok.io.formats.flat_files import sibling
from arrowtok.io.formats.flat_reader import (
    FlatReader,
    Layout,
    LayoutError,
)
from arrowtok.io.formats.flat_writer import DocumentWriter
from arrowtok.kernels.arrays import Int64s

TYPES = "uint8", "uint16", "uint32", "int64"
NUMPY_MAGIC = b"\x93NUMPY"
NUMPY_HEADER_BYTES = 1 << 16


class Reader(FlatReader):
    def read_layout(self) -> Layout:
        dtype, start = _read_numpy_header(self.file)
        if (index := sibling(self.entry.location, ".csv.gz").content()) is None:
            return Layout(dtype, None, start)
        return self._layout_from_index(_read_index(index), [dtype] if dtype else TYPES, start)


class Writer(DocumentWriter):
    def write_index(self, documents: Int64s, sinks: Sequence[BinaryIO], schema: pa.Schema) -> None:
        (index,), text = sinks, io.BytesIO()
        lines = pa.table({"start": documents[:-1], "end": documents[1:]})
        pyarrow.csv.write_csv(lines, text, pyarrow.csv.WriteOptions(include_header=False))
        index.write(gzip.compress(text.getvalue(), compresslevel=1, mtime=0))


def _read_index(content: bytes) -> Int64s:
    """Parses the compressed index into the offsets of the documents, from 0."""
    columns = {"f0": pa.int64(), "f1": pa.int64()}
    try:
        if not (text := gzip.decompress(content)):
            return np.zeros(1, np.int64)
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text + b"\n"),  # Arrow cannot count the columns of one unended line
            pyarrow.csv.ReadOptions(autogenerate_column_names=True, use_threads=False),
            pyarrow.csv.ParseOptions(newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=columns, include_columns=list(columns), null_values=[]
            ),
        )
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise LayoutError(f"its .csv.gz file is not a list of offsets ({error!s:.200})") from None
    starts, ends = (column.to_numpy() for column in table.columns)
    offsets = np.concatenate([[0], ends])
    if (starts != offsets[:-1]).any() or (ends < starts).any():
        raise LayoutError("the documents in its .csv.gz file do not follow one another")
    return offsets


def _read_numpy_header(file: pa.NativeFile) -> tuple[str | None, int]:
    """Returns the ids' type and first byte if `np.save` wrote the file, and else (None, 0)."""
    if not file.size() or file.read_at(len(NUMPY_MAGIC), 0) != NUMPY_MAGIC:
        return None, 0
    header, format = io.BytesIO(file.read_at(NUMPY_HEADER_BYTES, 0)), np.lib.format
    try:
        is_first_version = format.read_magic(header) == (1, 0)
        read = format.read_array_header_1_0 if is_first_version else format.read_array_header_2_0
        shape, _, dtype = read(header)
    except ValueError as error:
        raise LayoutError(f"its NumPy header cannot be read ({error!s:.200})") from None
    if len(shape) != 1 or dtype.kind not in "iu" or dtype != dtype.newbyteorder("<"):
        raise LayoutError(f"it holds {dtype} of shape {shape}, and not one row of integers")
    if file.size() != (size := header.tell() + shape[0] * dtype.itemsize):
        raise LayoutError(f"it has {file.size():,} bytes, but its header says {size:,}")
    return dtype.name, header.tell()
