"""The base class for reading flat formats: ids back to back in one file, and an index in another.

A file is read as rows of input_ids, whichever program wrote it.
"""

import functools
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowtok.core.columns import layout, results
from arrowtok.core.columns.tables import IDS
from arrowtok.core.options.values import DEFAULTS
from arrowtok.core.postprocess.special_tokens import find_role
from arrowtok.errors import InputError, StorageError
from arrowtok.io.filesystem.ranges import read_exactly
from arrowtok.io.formats import FORMATS
from arrowtok.io.formats.flat_files import sibling
from arrowtok.io.formats.interfaces import BaseReader, Batch, Chunk, InferredSchema, Place
from arrowtok.kernels.arrays import Int64s
from arrowtok.util.messages import option, plural

CHUNK_IDS = 1 << 20
MAX_ROW_IDS = 16 << 20  # ids, in a file that does not say where its documents end


class LayoutError(InputError):
    """A file is not laid out as its format demands. The reader adds the file's name."""


class Delimiters(NamedTuple):
    """The tokens that divide a file with no index into documents."""

    vocab_size: int
    bos: int | None = None
    eos: int | None = None
    is_eos_first: bool = False


class Layout(NamedTuple):
    """Where a flat file's ids and rows are, according to its header and the files beside it."""

    dtype: str | None
    offsets: Int64s | None  # of the rows, in ids
    start: int = 0  # of the ids, in bytes
    documents: Int64s | None = None  # their offsets, if they are stored apart from the rows'
    delimiters: Delimiters | None = None  # those that the header implies


class FlatReader(BaseReader):
    """Reads a flat file by its index or, without one, divides it at special tokens."""

    @abstractmethod
    def read_layout(self) -> Layout:
        """Reads the header and the index, and raises LayoutError if they are damaged."""

    @functools.cached_property
    def file_layout(self) -> Layout:
        try:
            return self.read_layout()
        except LayoutError as error:
            raise self._damaged_error(error) from None

    @functools.cached_property
    def dtype(self) -> str:
        requested, stored = self.options["dtype"], self.file_layout.dtype
        if requested and stored and np.dtype(requested).itemsize != np.dtype(stored).itemsize:
            raise InputError(f"{self.entry} holds {stored}; leave out {option('dtype', requested)}")
        return stored or requested or self._guess_dtype()

    @functools.cached_property
    def id_count(self) -> int:
        size = self.file.size()
        count, rest = divmod(size - self.file_layout.start, np.dtype(self.dtype).itemsize)
        if rest:
            raise self._damaged_error(
                f"its {size:,} bytes are not a whole number of {self.dtype} ids"
            )
        return count

    @functools.cached_property
    def delimiters(self) -> Delimiters:
        """The tokens that divide documents: the tokenizer's, or those that the header implies."""
        encoder, implied = self.selection.encoder, self.file_layout.delimiters
        if implied and (encoder is None or encoder.engine.vocab_size == implied.vocab_size):
            found = implied
        elif encoder is None:
            raise self._unknown_rows_error("no index")
        else:
            eos = role.id if (role := find_role(encoder.source, "eos")) else None
            bos = next((id for id in encoder.encode([""], DEFAULTS)[0].as_py() if id != eos), None)
            found = Delimiters(encoder.engine.vocab_size, bos, eos)
        if found.eos is None or not (count := self.id_count):
            return found
        # llm.c's documents run across shards, so a shard need not start with the token.
        is_llmc = implied is not None and self._read(count - 1, count)[0] != found.eos
        return found._replace(is_eos_first=bool(is_llmc or self._read(0, 1)[0] == found.eos))

    def infer_schema(self, budget: int) -> InferredSchema:
        _ = self.file_layout  # a damaged file is refused before any work
        return InferredSchema(pa.schema([(IDS, pa.list_(pa.int64()))]), ((IDS, "ids"),))

    def chunks(self, origin: int, until: int | None = None) -> Iterator[Chunk]:
        row = 0
        for ids, offsets in self.rows():
            column = results.list_column(pa.array(ids.astype(np.int64)), np.diff(offsets), None)
            load = functools.partial(self._batch, pa.table({IDS: column}), row)
            yield Chunk(np.arange(row, row := row + len(column)), row, ids.nbytes, load)

    def rows(self) -> Iterator[tuple[NDArray[Any], Int64s]]:
        """Yields the ids of a few rows at a time, with the rows' offsets."""
        if (offsets := self.file_layout.offsets) is None:
            yield from self._split_at_delimiters()
            return
        for first, last in layout.split_by_size(offsets, CHUNK_IDS):
            yield self._read(offsets[first], offsets[last]), offsets[first : last + 1]

    def _unknown_rows_error(self, reason: str) -> InputError:
        index = sibling(self.entry.location, FORMATS[self.format or "bin"].writes[1])
        return InputError(
            f"{self.entry} has {reason}, so its rows are unknown; pass the {option('tokenizer')} "
            f"that wrote it, or put {index.name!r} beside it"
        )

    def _layout_from_index(
        self, documents: Int64s, dtypes: Iterable[str], start: int = 0
    ) -> Layout:
        """Builds the layout from an index of documents, and the rows' ends if they are stored."""
        index, ends = FORMATS[self.format or ""].writes[1:3]
        dtype = infer_dtype(self.file.size() - start, int(documents[-1]), dtypes, index)
        if (rows := self._read_ends(ends)) is None:
            return Layout(dtype, documents, start)
        if rows[-1] != documents[-1]:
            raise LayoutError(f"its {index} and {ends} files disagree")
        return Layout(dtype, rows, start, documents)

    def _read_ends(self, suffix: str) -> Int64s | None:
        """Reads a file of cumulative lengths as offsets from 0, or returns None if it is absent."""
        if not (location := sibling(self.entry.location, suffix)).exists():
            return None
        with location.open() as file:
            size = file.size()
            offsets = np.concatenate([[0], read_array(file, 0, size // 8, "int64")])
        if size % 8 or (offsets[1:] < offsets[:-1]).any():
            raise LayoutError(f"its {suffix} file is not a series of rising 8-byte numbers")
        return offsets

    def _batch(self, table: pa.Table, first_row: int, start: int, stop: int) -> Batch:
        return Batch(table[start:stop], lambda row: Place(self.entry.name, first_row + start + row))

    def _damaged_error(self, problem: object) -> StorageError:
        return StorageError(f"{self.entry} is damaged: {problem}; copy or encode it again")

    def _read(self, start: int, stop: int) -> NDArray[Any]:
        position = self.file_layout.start + start * np.dtype(self.dtype).itemsize
        return read_array(self.file, position, stop - start, self.dtype)

    def _guess_dtype(self) -> str:
        """Infers the width of a bare file's ids from the tokenizer, and raises if in doubt."""
        if not (size := self.file.size()):
            return "uint16"
        if (encoder := self.selection.encoder) is None:
            raise self._unknown_rows_error("no index and no header")
        if encoder.engine.vocab_size > 1 << 16:
            return "uint32"
        sample = read_array(self.file, 0, min(size // 2, CHUNK_IDS), "uint16")
        if len(sample) > 1 and not sample[1::2].any():
            raise InputError(
                f"{self.entry} does not say how wide its ids are, and every second "
                f"uint16 in it is zero; pass {option('dtype', 'uint32')}, or "
                f"{option('dtype', 'uint16')} if that is right"
            )
        return "uint16"

    def _split_at_delimiters(self) -> Iterator[tuple[NDArray[Any], Int64s]]:
        count, (vocab_size, bos, eos, is_eos_first) = self.id_count, self.delimiters
        opening, closing = (eos, None) if is_eos_first else (bos, eos)
        start, buffer_ids = 0, CHUNK_IDS
        while start < count:
            ids = self._read(start, min(start + buffer_ids, count))
            if self.selection.encoder is None and ids.max() >= vocab_size:
                raise self._unknown_rows_error("no index, and ids that its header does not imply")
            is_end = np.zeros(len(ids), np.bool_) if closing is None else ids == closing
            if opening is not None:
                is_end[:-1] |= ids[1:] == opening
            is_end[-1] |= start + len(ids) == count
            if not is_end.any():
                if buffer_ids < MAX_ROW_IDS:
                    buffer_ids *= 2
                    continue
                raise self._unknown_rows_error(
                    f"no index, and no end-of-text token in {buffer_ids:,} ids"
                )
            offsets = np.concatenate([[0], np.flatnonzero(is_end) + 1])
            yield ids[: offsets[-1]], offsets
            start, buffer_ids = start + int(offsets[-1]), CHUNK_IDS


def infer_dtype(size: int, count: int, dtypes: Iterable[str], index: str) -> str | None:
    """Returns the type in which `count` ids take `size` bytes, or None if there are no ids."""
    for dtype in dtypes:
        if size == count * np.dtype(dtype).itemsize:
            return dtype if count else None
    raise LayoutError(f"its {size:,} bytes cannot be the {plural(count, 'id')} of its {index} file")


def read_array(file: pa.NativeFile, offset: int, count: int, dtype: str) -> NDArray[Any]:
    """Reads `count` little-endian numbers from byte `offset`."""
    item = np.dtype(dtype).newbyteorder("<")
    return np.frombuffer(read_exactly(file.read_at, int(count) * item.itemsize, int(offset)), item)
