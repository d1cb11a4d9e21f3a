"""Reads Megatron and flat files back as tables of input_ids, whoever wrote them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import fs

from arrowtok.columns import layout, results
from arrowtok.corpus.failures import quoted, storage_errors
from arrowtok.corpus.storage import Location
from arrowtok.corpus.stored import kind_of
from arrowtok.errors import InputError, StorageError
from arrowtok.kernels.arrays import Int64s
from arrowtok.notices import say_once
from arrowtok.tokenizer import Tokenizer
from arrowtok.training.files import flat, megatron
from arrowtok.training.files.ids import IDS, LayoutError, read_array

SUFFIXES = (".bin", ".idx", ".ends")
TABLE_IDS = 1 << 20
LONGEST_ROW = 16 << 20  # ids, in a file that does not say where its documents end
SCHEMA = pa.schema([(IDS, pa.list_(pa.int64()))])


def bin_files(named: Location) -> list[Location]:
    """The .bin files that a file, a prefix or a folder stands for. Empty if it is none of those."""
    with storage_errors(f"read {quoted(named)}"):
        if kind_of(named) == fs.FileType.Directory:
            entries = named.filesystem.get_file_info(fs.FileSelector(named.path))
            names = {entry.base_name for entry in entries if entry.type == fs.FileType.File}
            if any(name.endswith((".parquet", ".arrow")) for name in names):
                return []  # a .bin file among tables is more likely a model's than one of ids
            files = [named / n for n in names if n.endswith(SUFFIXES) and n[0] not in "._"]
            return sorted({_beside(file, ".bin") for file in files}, key=str)
        if kind_of(named) == fs.FileType.File:
            is_ours = named.name.endswith(SUFFIXES) and not _is_parquet(named)
            return [_beside(named, ".bin")] if is_ours else []
        whole = replace(named, address=f"{named.address}.bin")
        return [whole] if kind_of(whole) == fs.FileType.File else []


@dataclass(frozen=True)
class IdFile:
    """A .bin file, and what its header and the files beside it say."""

    location: Location
    size: int
    start: int  # of the ids, in bytes
    dtype: str | None
    offsets: Int64s | None  # of the documents

    @classmethod
    def open(cls, location: Location, dtype: str | None = None) -> "IdFile":
        """`dtype` is the user's word, for a file that does not give its own."""
        with _reading(location), location.open() as file:
            found = _inspected(location, file)
        if dtype and found.dtype and np.dtype(dtype).itemsize != np.dtype(found.dtype).itemsize:
            raise InputError(f"{quoted(location)} holds {found.dtype}; drop dtype={dtype}")
        return replace(found, dtype=found.dtype or dtype)

    def tables(self, tok: Tokenizer) -> Iterator[pa.Table]:
        """One row for each document. Without an index, `tok`'s special tokens divide them."""
        with _reading(self.location), self.location.open() as file:
            dtype = self.dtype or self._likely_type(file, tok)
            if self.offsets is None:
                yield from self._delimited(file, dtype, tok)
                return
            for first, last in layout.spans_within(self.offsets, TABLE_IDS):
                own = self.offsets[first : last + 1]
                yield _table(self._read(file, dtype, own[0], own[-1]), own)

    def _read(self, file: pa.NativeFile, dtype: str, start: int, stop: int) -> NDArray[Any]:
        width = np.dtype(dtype).itemsize
        return read_array(file, self.start + start * width, stop - start, dtype)

    def _likely_type(self, file: pa.NativeFile, tok: Tokenizer) -> str:
        if tok.vocab_size > 1 << 16:
            return "uint32"
        sample = self._read(file, "uint16", 0, min(self.size // 2, TABLE_IDS))
        if len(sample) > 1 and not sample[1::2].any():
            raise InputError(
                f"{quoted(self.location)} does not say how wide its ids are, and every second "
                "uint16 in it is zero; pass dtype=uint32, or dtype=uint16 if that is right"
            )
        return "uint16"

    def _delimited(self, file: pa.NativeFile, dtype: str, tok: Tokenizer) -> Iterator[pa.Table]:
        count, rest = divmod(self.size - self.start, np.dtype(dtype).itemsize)
        if rest:
            raise LayoutError(f"its {self.size:,} bytes are not a whole number of {dtype} ids")
        closing = tok._runner.pipeline.eos_id
        opening = next((id for id in tok.encode([""])[0].as_py() if id != closing), None)
        if count and self._read(file, dtype, 0, 1)[0] == closing:  # as in llm.c's files
            opening, closing = closing, None
        start, wanted = 0, TABLE_IDS
        while start < count:
            ids = self._read(file, dtype, start, min(start + wanted, count))
            is_end = np.zeros(len(ids), np.bool_) if closing is None else ids == closing
            if opening is not None:
                is_end[:-1] |= ids[1:] == opening
            is_end[-1] |= start + len(ids) == count
            if not is_end.any():
                if wanted < LONGEST_ROW:
                    wanted *= 2
                    continue
                say_once(
                    f"{quoted(self.location)} has no document end in {wanted:,} ids, "
                    "so a row ends there, perhaps inside a character"
                )
                is_end[-1] = True
            offsets = np.concatenate([[0], np.flatnonzero(is_end) + 1])
            yield _table(ids[: offsets[-1]], offsets)
            start, wanted = start + int(offsets[-1]), TABLE_IDS


def _inspected(location: Location, file: pa.NativeFile) -> IdFile:
    size = file.size()
    if kind_of(index := _beside(location, ".idx")) == fs.FileType.File:
        with index.open() as index_file:
            return IdFile(location, size, 0, *megatron.read_index(index_file, size))
    dtype = flat.read_header(file)
    start = flat.HEADER.size if dtype else 0
    if kind_of(ends := _beside(location, ".ends")) != fs.FileType.File:
        return IdFile(location, size, start, dtype, None)
    with ends.open() as ends_file:
        offsets = flat.read_ends(ends_file)
    count = int(offsets[-1])
    for kind in [dtype] if dtype else flat.HEADER_STARTS:
        if size == start + count * np.dtype(kind).itemsize:
            return IdFile(location, size, start, kind if count else dtype, offsets)
    raise LayoutError(f"its {size:,} bytes cannot be the {count:,} ids that its .ends file counts")


@contextmanager
def _reading(location: Location) -> Iterator[None]:
    try:
        with storage_errors(f"read {quoted(location)}"):
            yield
    except LayoutError as error:
        raise StorageError(
            f"{quoted(location)} is damaged: {error}; copy or encode it again"
        ) from None


def _table(ids: NDArray[Any], offsets: Int64s) -> pa.Table:
    column = results.lists(pa.array(ids.astype(np.int64)), np.diff(offsets), None)
    return pa.table([column], SCHEMA.names)


def _beside(file: Location, suffix: str) -> Location:
    return replace(file, address=file.address.rpartition(".")[0] + suffix)


def _is_parquet(location: Location) -> bool:
    with location.open() as file:
        return file.size() > 8 and file.read_at(4, 0) == file.read_at(4, file.size() - 4) == b"PAR1"
