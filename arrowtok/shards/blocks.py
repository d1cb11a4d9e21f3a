"""One file of stored ids, in any format, as blocks of rows. They are mapped where possible."""

import functools
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from arrowtok.core.columns import layout
from arrowtok.core.columns.id_lists import is_ids
from arrowtok.core.columns.tables import SEQ_LENGTHS
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.values import DEFAULTS
from arrowtok.errors import InputError, StorageError
from arrowtok.io import formats
from arrowtok.io.filesystem.errors import quoted, storage_errors
from arrowtok.io.filesystem.listing import Entry
from arrowtok.io.filesystem.location import Location
from arrowtok.io.formats import ids
from arrowtok.io.formats.selection import Selection
from arrowtok.kernels.arrays import Int64s
from arrowtok.shards.pinned import PinnedFile

DAMAGED = "it is cut off or damaged"
LOSS_MASK = "completion_mask"  # the column that a flat format's loss mask is read as
COPY_BYTES = 8 << 20


class Block(NamedTuple):
    ids: NDArray[Any]
    offsets: Int64s  # of each row, from 0
    table: pa.RecordBatch | None = None  # in a format that has other columns too


@dataclass(eq=False)
class IdFile:
    """It holds no descriptor, so there may be many thousands. Its pickle holds no rows.

    It gives the ids that were at `location` when it was made, or raises.
    """

    location: Location
    format: str
    column: str
    # These two are for a flat file with no index.
    encoder: Encoder | None = None
    dtype: str | None = None
    files: dict[str, PinnedFile] = field(default_factory=dict)  # by ending, the ids first

    def __post_init__(self) -> None:
        if self.files:
            return
        format = formats.FORMATS[self.format]
        first, *others = format.writes
        self.files = {first: PinnedFile(self.location)}
        for ending in filter(None, [*others, format.loss_mask]):
            if (location := ids.beside(self.location, ending)).exists():
                self.files[ending] = PinnedFile(location)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def is_flat(self) -> bool:
        return formats.FORMATS[self.format].is_flat

    @property
    def is_mapped(self) -> bool:
        return self.location.is_local and self.format != "parquet"

    @property
    def has_index(self) -> bool:
        """Whether its rows are stored. If not, they are found by scanning for special tokens."""
        return not self.is_flat or formats.FORMATS[self.format].writes[1] in self.files

    @functools.cached_property
    def stored_schema(self) -> pa.Schema:
        if self.is_flat:
            mask = {LOSS_MASK: pa.list_(pa.int8())} if self._loss_mask else {}
            return pa.schema({self.column: pa.list_(pa.int32())} | mask)
        with self._reading():
            if self.format == "parquet":
                return pq.read_schema(self.location.open())
            return self._arrow().schema

    @functools.cached_property
    def schema(self) -> pa.Schema:
        """Raises unless it has the ids."""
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
        if self.format == "parquet":
            groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
            return layout.offsets_of(np.array([group.num_rows for group in groups], np.int64))
        return layout.offsets_of(np.array(list(map(len, self._batches)), np.int64))

    @functools.cached_property
    def first_tokens(self) -> Int64s:
        """Cumulative token offset of each block. Parquet is read once for them."""
        if self.is_flat:
            return np.array([0, self._id_array[1]])
        blocks = map(self.block, range(len(self.first_rows) - 1))
        return layout.offsets_of(np.array([len(block.ids) for block in blocks], np.int64))

    @functools.cached_property
    def leading_eos(self) -> int | None:
        """The end-of-text token, in a file with no index that has it before each document."""
        if self.has_index:
            return None
        with self._flat_reader() as reader:
            return reader.delimiters.eos if reader.delimiters.is_eos_first else None

    def block(self, number: int, with_others: bool | Collection[str] = False) -> Block:
        """`with_others` asks for all other columns, or for those that it names."""
        if self.is_flat:
            return self._flat
        others = self.schema.names if with_others is True else with_others or ()
        columns = [name for name in self.schema.names if name == self.column or name in others]
        with self._reading():
            if self.format == "parquet":
                file = pq.ParquetFile(self.location.open(), metadata=self._metadata)
                group = file.read_row_group(number, columns, use_threads=False)
                rows = pa.record_batch(
                    [own.combine_chunks() for own in group.columns], group.schema
                )
            else:
                rows = self._batches[number]
            items = pc.list_flatten(rows[self.column])
            if items.null_count:
                raise InputError(f"{quoted(self.location)} has a null among its ids; drop it")
            offsets = layout.offsets_of(layout.lengths_of(rows[self.column]))
            return Block(items.to_numpy() if len(items) else np.empty(0, np.int32), offsets, rows)

    def tokens(self, number: int) -> NDArray[Any]:
        """A block's ids alone, which need no index."""
        if not self.is_flat:
            return self.block(number).ids
        kind, count, start = self._id_array
        with self._reading():
            return np.frombuffer(self._content(), kind, count, start)

    def piece_lengths(self) -> Int64s | None:
        """The lengths of the documents within packed rows, if the file stores them."""
        if formats.writer_class(self.format).indexes_documents:
            with self._flat_reader() as reader:
                documents, rows = reader.layout_of_file.documents, reader.layout_of_file.offsets
            if documents is None or rows is None or np.isin(documents, rows).all():
                return None
            return np.diff(documents)
        if SEQ_LENGTHS not in self.schema.names or not is_ids(self.schema.field(SEQ_LENGTHS).type):
            return None
        pieces = [np.empty(0, np.int64)]
        for number in range(len(self.first_rows) - 1):
            _, offsets, table = self.block(number, [SEQ_LENGTHS])
            assert table is not None
            lengths = pc.list_flatten(table[SEQ_LENGTHS]).cast(pa.int64()).fill_null(-1).to_numpy()
            firsts = layout.offsets_of(layout.lengths_of(table[SEQ_LENGTHS]))
            if (lengths < 0).any() or (layout.offsets_of(lengths)[firsts] != offsets).any():
                raise InputError(
                    f"{quoted(self.location)} has {SEQ_LENGTHS} that do not add up to the lengths "
                    "of their rows; pack the rows again"
                )
            pieces.append(lengths)
        return np.concatenate(pieces)

    def has_delimiter(self) -> bool:
        """Whether a file with no index holds a token that divides documents."""
        if self.first_rows[-1] != 1:
            return bool(self.first_rows[-1])
        with self._flat_reader() as reader:
            found = reader.delimiters
        return not {found.bos, found.eos}.isdisjoint(self.tokens(0)[[0, -1]].tolist())

    def require_mapping_unchanged(self) -> None:
        """Call it before using a mapped block that was read earlier."""
        if self.is_mapped:
            self._ids.require_mapping_unchanged()
            if self._loss_mask:
                self._loss_mask.require_mapping_unchanged()

    def copied_to(self, stem: Path) -> "IdFile":
        """Copy its files as they are, and return the copy."""
        with self._reading("copy"):
            stem.parent.mkdir(parents=True, exist_ok=True)
            for ending, file in self.files.items():
                with file.location.open() as source, Path(f"{stem}{ending}").open("wb") as sink:
                    shutil.copyfileobj(source, sink, COPY_BYTES)
        return replace(self, location=Location.of(f"{stem}{next(iter(self.files))}"), files={})

    def forget(self) -> None:
        """Frees the offsets of its rows, unless only a scan would bring them back."""
        vars(self).pop("_flat", None)
        if self.has_index:
            vars(self).pop("_offsets", None)

    @functools.cached_property
    def _ids(self) -> PinnedFile:
        return next(iter(self.files.values()))

    @functools.cached_property
    def _loss_mask(self) -> PinnedFile | None:
        return self.files.get(formats.FORMATS[self.format].loss_mask)

    @contextmanager
    def _reading(self, action: str = "read") -> Iterator[None]:
        """The files are compared afterwards, so no change can slip in between."""
        try:
            with storage_errors(f"{action} {quoted(self.location)}", DAMAGED):
                yield
        finally:  # after an error too, since a file that was replaced looks damaged
            for file in self.files.values():
                file.require_unchanged()

    @contextmanager
    def _flat_reader(self) -> Iterator[ids.IdReader]:
        entry = Entry(str(self.location), self.location)
        selection = Selection((DEFAULTS | {"dtype": self.dtype}), {}, encoder=self.encoder)
        with self._reading(), self.location.open() as file:
            yield formats.module_of(self.format).Reader(entry, file, selection, self.format)

    def _content(self) -> pa.Buffer:
        return _mapped_or_downloaded(self.location)

    def _arrow(self) -> pa.ipc.RecordBatchFileReader:
        return pa.ipc.open_file(self._content(), options=pa.ipc.IpcReadOptions(use_threads=False))

    @functools.cached_property
    def _metadata(self) -> pq.FileMetaData:
        with self._reading():
            return pq.read_metadata(self.location.open())

    @functools.cached_property
    def _batches(self) -> list[pa.RecordBatch]:
        with self._reading():
            reader = self._arrow()
            batches = [reader.get_batch(number) for number in range(reader.num_record_batches)]
            for batch in batches:
                batch.validate()
            return batches

    @functools.cached_property
    def _id_array(self) -> tuple[np.dtype[Any], int, int]:
        """The type of a flat file's ids, their number, and their first byte."""
        with self._flat_reader() as reader:
            kind = np.dtype(reader.dtype).newbyteorder("<")
            return kind, reader.id_count, reader.layout_of_file.start

    @functools.cached_property
    def _offsets(self) -> Int64s:
        with self._flat_reader() as reader:
            if (offsets := reader.layout_of_file.offsets) is not None:
                return offsets
            lengths = [np.diff(offsets) for _, offsets in reader.rows()]
            return layout.offsets_of(np.concatenate([np.empty(0, np.int64), *lengths]))

    @functools.cached_property
    def _flat(self) -> Block:
        tokens, offsets = self.tokens(0), self._offsets
        if not self._loss_mask:
            return Block(tokens, offsets)
        with self._reading():
            mask = np.frombuffer(_mapped_or_downloaded(self._loss_mask.location), np.int8)
        if len(mask) != len(tokens):
            raise StorageError(
                f"{quoted(self._loss_mask.location)} is damaged: it has {len(mask):,} bytes for "
                f"{len(tokens):,} ids; copy it again"
            )
        columns = [pa.LargeListArray.from_arrays(offsets, values) for values in (tokens, mask)]
        return Block(tokens, offsets, pa.record_batch(columns, [self.column, LOSS_MASK]))


def _mapped_or_downloaded(location: Location) -> pa.Buffer:
    is_mapped = location.is_local and location.info().size
    with pa.memory_map(os.fsencode(location.path)) if is_mapped else location.open() as file:
        return file.read_buffer()
