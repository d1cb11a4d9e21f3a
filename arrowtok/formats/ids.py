"""What trainers' formats share: ids back to back in a .bin file, as little-endian integers.

A file is read as rows of input_ids whoever wrote it. docs/training.md gives the layouts.
"""

import functools
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowtok.columns import compute as pc
from arrowtok.columns import layout, results
from arrowtok.columns.tables import IDS
from arrowtok.encoder import Encoder
from arrowtok.errors import InputError, StorageError
from arrowtok.formats import FORMATS
from arrowtok.formats.base import BaseReader, BaseWriter, Batch, Chunk, Place, Survey
from arrowtok.kernels.arrays import Int64s
from arrowtok.options import Options
from arrowtok.storage.failures import quoted, storage_errors
from arrowtok.storage.location import Location

SUFFIXES = tuple(end for each in FORMATS.values() if ".bin" in each.writes for end in each.writes)
TABLE_IDS = 1 << 20
LONGEST_ROW = 16 << 20  # ids, in a file that does not say where its documents end


class LayoutError(InputError):
    """A file is not as its format demands. Whoever knows the file's name adds it."""


class Layout(NamedTuple):
    """What a .bin file's header and the files beside it say."""

    dtype: str | None
    offsets: Int64s | None  # of the documents, in ids
    start: int = 0  # of the ids, in bytes


@dataclass(frozen=True)
class IdWriter(BaseWriter):
    dtype: str

    @classmethod
    def of(cls, options: Options, vocab_size: int) -> Self:
        narrow, *_, wide = cls.id_types
        largest = vocab_size - 1
        dtype = options.dtype or (narrow if largest <= np.iinfo(narrow).max else wide)
        if largest > np.iinfo(dtype).max:
            raise InputError(
                f"the tokenizer has ids up to {largest:,}, which do not fit in {dtype}; "
                f"pass dtype={wide}"
            )
        return super().of(options.replace(dtype=dtype), vocab_size)

    def stored(self, table: pa.Table) -> tuple[NDArray[Any], Int64s]:
        """All ids in the width to write, and the length of each row. A null row is empty."""
        items, lengths = pc.list_flatten(table[IDS]), layout.lengths_of(table[IDS])
        if items.null_count:
            raise InputError(f"{IDS} has a null among its ids, which no trainer's file can hold")
        ids = items.to_numpy()
        unsigned = ids.view(f"u{ids.itemsize}")  # so that one pass finds a negative id too
        if unsigned.max(initial=0) > min(np.iinfo(self.dtype).max, np.iinfo(ids.dtype).max):
            extreme = ids[unsigned.argmax()]
            raise InputError(f"id {extreme} does not fit in {self.dtype}; pass a wider dtype=...")
        return unsigned.astype(f"<u{np.dtype(self.dtype).itemsize}", copy=False), lengths


class IdReader(BaseReader):
    """One row for each document. Without an index, the tokenizer's special tokens divide them."""

    @abstractmethod
    def inspect(self) -> Layout: ...

    def survey(self, budget: int) -> Survey:
        given, found = self.options.dtype, self.layout_of_file.dtype
        if given and found and np.dtype(given).itemsize != np.dtype(found).itemsize:
            raise InputError(f"{self.entry} holds {found}; drop dtype={given}")
        return Survey(pa.schema([(IDS, pa.list_(pa.int64()))]), ((IDS, "ids"),))

    def chunks(self, origin: int) -> Iterator[Chunk]:
        row = 0
        for ids, offsets in self._documents():
            column = results.lists(pa.array(ids.astype(np.int64)), np.diff(offsets), None)
            load = functools.partial(self._batch, pa.table({IDS: column}), row)
            yield Chunk(np.arange(row, row := row + len(column)), row, ids.nbytes, load)

    def _batch(self, table: pa.Table, first_row: int, start: int, stop: int) -> Batch:
        return Batch(table[start:stop], lambda row: Place(self.entry.name, first_row + start + row))

    @functools.cached_property
    def layout_of_file(self) -> Layout:
        try:
            return self.inspect()
        except LayoutError as error:
            raise self._damaged(error) from None

    def _damaged(self, fault: object) -> StorageError:
        return StorageError(f"{self.entry} is damaged: {fault}; copy or encode it again")

    def _documents(self) -> Iterator[tuple[NDArray[Any], Int64s]]:
        encoder, offsets = self.selection.encoder, self.layout_of_file.offsets
        assert encoder
        dtype = self.layout_of_file.dtype or self.options.dtype or self._likely_type(encoder)
        if offsets is None:
            yield from self._delimited(dtype, encoder)
            return
        for first, last in layout.spans_within(offsets, TABLE_IDS):
            yield self._read(dtype, offsets[first], offsets[last]), offsets[first : last + 1]

    def _read(self, dtype: str, start: int, stop: int) -> NDArray[Any]:
        position = self.layout_of_file.start + start * np.dtype(dtype).itemsize
        return read_array(self.file, position, stop - start, dtype)

    def _likely_type(self, encoder: Encoder) -> str:
        if encoder.pipeline.vocab_size > 1 << 16:
            return "uint32"
        sample = self._read("uint16", 0, min(self.entry.size // 2, TABLE_IDS))
        if len(sample) > 1 and not sample[1::2].any():
            raise InputError(
                f"{self.entry} does not say how wide its ids are, and every second "
                "uint16 in it is zero; pass dtype=uint32, or dtype=uint16 if that is right"
            )
        return "uint16"

    def _delimited(self, dtype: str, encoder: Encoder) -> Iterator[tuple[NDArray[Any], Int64s]]:
        count, rest = divmod(self.entry.size - self.layout_of_file.start, np.dtype(dtype).itemsize)
        if rest:
            raise self._damaged(
                f"its {self.entry.size:,} bytes are not a whole number of {dtype} ids"
            )
        closing = encoder.pipeline.eos_id
        opening = next(
            (id for id in encoder.encode([""], Options())[0].as_py() if id != closing), None
        )
        if count and self._read(dtype, 0, 1)[0] == closing:  # as in llm.c's files
            opening, closing = closing, None
        start, wanted = 0, TABLE_IDS
        while start < count:
            ids = self._read(dtype, start, min(start + wanted, count))
            is_end = np.zeros(len(ids), np.bool_) if closing is None else ids == closing
            if opening is not None:
                is_end[:-1] |= ids[1:] == opening
            is_end[-1] |= start + len(ids) == count
            if not is_end.any():
                if wanted < LONGEST_ROW:
                    wanted *= 2
                    continue
                raise InputError(
                    f"{self.entry} has no index, and no end-of-text token in {wanted:,} ids; "
                    "pass the tokenizer= that wrote it, or put its .idx or .ends file beside it"
                )
            offsets = np.concatenate([[0], np.flatnonzero(is_end) + 1])
            yield ids[: offsets[-1]], offsets
            start, wanted = start + int(offsets[-1]), TABLE_IDS


def bin_files(named: Location) -> list[Location]:
    """The .bin files that a file, a prefix or a folder stands for. Empty if it is none of those."""
    with storage_errors(f"read {quoted(named)}"):
        if (kind := named.info().kind) == "folder":
            names = [name for name, info in named.children().items() if info.kind == "file"]
            if any(name.endswith((".parquet", ".arrow")) for name in names):
                return []  # a .bin file among tables is more likely a model's than one of ids
            files = [named / n for n in names if n.endswith(SUFFIXES) and n[0] not in "._"]
            return sorted({beside(file, ".bin") for file in files}, key=str)
        if kind == "file":
            is_ours = named.name.endswith(SUFFIXES) and not _is_parquet(named)
            return [beside(named, ".bin")] if is_ours else []
        whole = replace(named, address=f"{named.address}.bin")
        return [whole] if whole.info().kind == "file" else []


def format_of(file: Location) -> str:
    """That of a .bin file, by the file beside it."""
    kinds = ((name, each.writes[1]) for name, each in FORMATS.items() if ".bin" in each.writes)
    return next((name for name, ending in kinds if beside(file, ending).exists()), "bin")


def read_array(file: pa.NativeFile, offset: int, count: int, dtype: str) -> NDArray[Any]:
    kind = np.dtype(dtype).newbyteorder("<")
    size = int(count) * kind.itemsize
    data = file.read_at(size, int(offset)) if size else b""
    if len(data) != size:
        raise OSError(f"{len(data):,} bytes came of the {size:,} at byte {offset:,}")
    return np.frombuffer(data, kind)


def beside(file: Location, suffix: str) -> Location:
    return replace(file, address=file.address.rpartition(".")[0] + suffix)


def _is_parquet(location: Location) -> bool:
    with location.open() as file:
        return file.size() > 8 and file.read_at(4, 0) == file.read_at(4, file.size() - 4) == b"PAR1"
