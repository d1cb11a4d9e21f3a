"""Random access to one file of stored ids, in any output format, by blocks of rows."""

import functools
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowtok.core.columns import compute as pc
from arrowtok.core.columns import layout
from arrowtok.core.columns.id_lists import is_ids
from arrowtok.core.columns.tables import SEQ_LENGTHS
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.values import DEFAULTS, updated
from arrowtok.errors import InputError, StorageError
from arrowtok.io import formats
from arrowtok.io.filesystem.errors import quoted, storage_errors
from arrowtok.io.filesystem.listing import FileEntry
from arrowtok.io.filesystem.location import Location
from arrowtok.io.formats.column_selection import ColumnSelection
from arrowtok.io.formats.flat_files import sibling
from arrowtok.io.formats.flat_reader import FlatReader
from arrowtok.io.formats.tables import BaseBlockReader
from arrowtok.kernels.arrays import Int64s
from arrowtok.shards.pinned import PinnedFile
from arrowtok.util.messages import plural

DAMAGED = "it is cut off or damaged"
LOSS_MASK = "completion_mask"  # the column that a flat format's loss mask is read as
COPY_BYTES = 8 << 20


class Block(NamedTuple):
    """Consecutive rows of a file. A flat file is a single block."""

    ids: NDArray[Any]
    offsets: Int64s  # of each row, from 0
    table: pa.RecordBatch | None = None  # in a format that has other columns too


@dataclass(eq=False)
class IdFile:
    """One file of ids, which gives what was at `location` when it was opened, or raises.

    It holds no descriptor, so there may be many thousands. Its pickle holds no rows.
    """

    location: Location
    format: str
    column: str
    # These two are for a flat file with no index.
    encoder: Encoder | None = None
    dtype: str | None = None
    files: dict[str, PinnedFile] = field(default_factory=dict)  # by suffix, the ids first

    def __post_init__(self) -> None:
        if self.files:
            return
        format = formats.FORMATS[self.format]
        first, *others = format.writes
        self.files = {first: PinnedFile(self.location)}
        for suffix in filter(None, [*others, format.loss_mask]):
            if (location := sibling(self.location, suffix)).exists():
                self.files[suffix] = PinnedFile(location)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def is_flat(self) -> bool:
        return formats.FORMATS[self.format].is_flat

    @functools.cached_property
    def is_mapped(self) -> bool:
        """Whether its blocks are memory-mapped, and so cost nothing to keep."""
        return self.location.is_local and formats.is_mappable(self.format)

    @property
    def has_index(self) -> bool:
        """Whether the rows' bounds are stored. If not, a scan for special tokens finds them."""
        return not self.is_flat or formats.FORMATS[self.format].writes[1] in self.files

    @functools.cached_property
    def stored_schema(self) -> pa.Schema:
        """The file's schema, whether or not it has a column of ids."""
        if self.is_flat:
            mask = {LOSS_MASK: pa.list_(pa.int8())} if self._mask_file else {}
            return pa.schema({self.column: pa.list_(pa.int32())} | mask)
        with self._reading():
            return self._table_reader.read_schema()

    @functools.cached_property
    def schema(self) -> pa.Schema:
        """The file's schema. Raises if it has no column of ids."""
        schema = self.stored_schema
        if self.column not in schema.names or not is_ids(schema.field(self.column).type):
            raise InputError(
                f"{quoted(self.location)} has no column {self.column!r} of ids; encode it first"
            )
        return schema

    @functools.cached_property
    def first_rows(self) -> Int64s:
        """Cumulative row offset of each block."""
        if self.is_flat:
            return np.array([0, len(self._offsets) - 1])
        with self._reading():
            return layout.lengths_to_offsets(np.array(self._table_reader.count_rows(), np.int64))

    @functools.cached_property
    def first_tokens(self) -> Int64s:
        """Cumulative token offset of each block. It takes one pass over a table's ids."""
        if self.is_flat:
            return np.array([0, self._id_array[1]])
        blocks = map(self.block, range(len(self.first_rows) - 1))
        return layout.lengths_to_offsets(np.array([len(block.ids) for block in blocks], np.int64))

    @functools.cached_property
    def leading_eos(self) -> int | None:
        """The end-of-text token, if the file has no index and puts it before each document."""
        if self.has_index:
            return None
        with self._flat_reader() as reader:
            return reader.delimiters.eos if reader.delimiters.is_eos_first else None

    def block(self, number: int, with_others: bool | Collection[str] = False) -> Block:
        """Reads a block's ids. `with_others` adds all other columns, or those that it names."""
        if self.is_flat:
            return self._flat_block
        others = self.schema.names if with_others is True else with_others or ()
        columns = [name for name in self.schema.names if name == self.column or name in others]
        with self._reading():
            rows = self._table_reader.read_block(number, columns)
            items = pc.list_flatten(rows[self.column])
            if items.null_count:
                raise InputError(f"{quoted(self.location)} has a null among its ids; drop it")
            offsets = layout.lengths_to_offsets(layout.list_lengths(rows[self.column]))
            return Block(items.to_numpy() if len(items) else np.empty(0, np.int32), offsets, rows)

    def tokens(self, number: int) -> NDArray[Any]:
        """Reads a block's ids without their rows' bounds, so a flat file needs no index."""
        if not self.is_flat:
            return self.block(number).ids
        dtype, count, start = self._id_array
        with self._reading():
            return np.frombuffer(self.location.map_or_download(), dtype, count, start)

    def segment_lengths(self) -> Int64s | None:
        """Returns the lengths of the segments of packed rows, or None if they are not stored."""
        if formats.writer_class(self.format).indexes_documents:
            with self._flat_reader() as reader:
                documents, rows = reader.file_layout.documents, reader.file_layout.offsets
            if documents is None or rows is None or np.isin(documents, rows).all():
                return None
            return np.diff(documents)
        if SEQ_LENGTHS not in self.schema.names or not is_ids(self.schema.field(SEQ_LENGTHS).type):
            return None
        segments = [np.empty(0, np.int64)]
        for number in range(len(self.first_rows) - 1):
            _, offsets, table = self.block(number, [SEQ_LENGTHS])
            assert table is not None
            lengths = pc.list_flatten(table[SEQ_LENGTHS]).cast(pa.int64()).fill_null(-1).to_numpy()
            firsts = layout.lengths_to_offsets(layout.list_lengths(table[SEQ_LENGTHS]))
            if (lengths < 0).any() or (layout.lengths_to_offsets(lengths)[firsts] != offsets).any():
                raise InputError(
                    f"{quoted(self.location)} has {SEQ_LENGTHS} that do not add up to the lengths "
                    "of their rows; pack the rows again"
                )
            segments.append(lengths)
        return np.concatenate(segments)

    def has_delimiter(self) -> bool:
        """Whether a file with no index holds a token that divides documents."""
        if self.first_rows[-1] != 1:
            return bool(self.first_rows[-1])
        with self._flat_reader() as reader:
            delimiters = reader.delimiters
        return not {delimiters.bos, delimiters.eos}.isdisjoint(self.tokens(0)[[0, -1]].tolist())

    def require_mapping_unchanged(self) -> None:
        """Raises if the file was written in place. Call it before reusing a mapped block."""
        if self.is_mapped:
            self._ids_file.require_mapping_unchanged()
            if self._mask_file:
                self._mask_file.require_mapping_unchanged()

    def copy_to(self, stem: Path) -> "IdFile":
        """Copies the files unchanged to `stem` plus their suffixes, and opens the copy."""
        with self._reading("copy"):
            stem.parent.mkdir(parents=True, exist_ok=True)
            for suffix, file in self.files.items():
                with file.location.open() as source, Path(f"{stem}{suffix}").open("wb") as sink:
                    shutil.copyfileobj(source, sink, COPY_BYTES)
        return replace(self, location=Location.of(f"{stem}{next(iter(self.files))}"), files={})

    def free_offsets(self) -> None:
        """Frees the rows' offsets, unless only a scan could restore them."""
        vars(self).pop("_flat_block", None)
        if self.has_index:
            vars(self).pop("_offsets", None)

    @functools.cached_property
    def _ids_file(self) -> PinnedFile:
        return next(iter(self.files.values()))

    @functools.cached_property
    def _mask_file(self) -> PinnedFile | None:
        return self.files.get(formats.FORMATS[self.format].loss_mask)

    @contextmanager
    def _reading(self, action: str = "read") -> Iterator[None]:
        """Wraps a read, and checks the files for changes afterwards, so no write is missed."""
        try:
            with storage_errors(f"{action} {quoted(self.location)}", DAMAGED):
                yield
        finally:  # after an error too, since a file that was replaced looks damaged
            for file in self.files.values():
                file.require_unchanged()

    @contextmanager
    def _flat_reader(self) -> Iterator[FlatReader]:
        entry = FileEntry(str(self.location), self.location)
        selection = ColumnSelection(
            updated(DEFAULTS, {"dtype": self.dtype}), {}, encoder=self.encoder
        )
        with self._reading(), self.location.open() as file:
            yield formats.load_module(self.format).Reader(entry, file, selection, self.format)

    @functools.cached_property
    def _table_reader(self) -> BaseBlockReader:
        return formats.load_module(self.format).BlockReader(self.location)

    @functools.cached_property
    def _id_array(self) -> tuple[np.dtype[Any], int, int]:
        """The type of a flat file's ids, their number, and their first byte."""
        with self._flat_reader() as reader:
            dtype = np.dtype(reader.dtype).newbyteorder("<")
            return dtype, reader.id_count, reader.file_layout.start

    @functools.cached_property
    def _offsets(self) -> Int64s:
        with self._flat_reader() as reader:
            if (offsets := reader.file_layout.offsets) is not None:
                return offsets
            lengths = [np.diff(offsets) for _, offsets in reader.rows()]
            return layout.lengths_to_offsets(np.concatenate([np.empty(0, np.int64), *lengths]))

    @functools.cached_property
    def _flat_block(self) -> Block:
        tokens, offsets = self.tokens(0), self._offsets
        if not self._mask_file:
            return Block(tokens, offsets)
        with self._reading():
            mask = np.frombuffer(self._mask_file.location.map_or_download(), np.int8)
        if len(mask) != len(tokens):
            raise StorageError(
                f"{quoted(self._mask_file.location)} is damaged: it has "
                f"{plural(len(mask), 'byte')} for {plural(len(tokens), 'id')}; copy it again"
            )
        columns = [pa.LargeListArray.from_arrays(offsets, values) for values in (tokens, mask)]
        return Block(tokens, offsets, pa.record_batch(columns, [self.column, LOSS_MASK]))
