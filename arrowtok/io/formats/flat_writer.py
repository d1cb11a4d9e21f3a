"""The base class for writing flat formats: ids back to back in a file, and an index beside it."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowtok.core.columns import compute as pc
from arrowtok.core.columns import layout
from arrowtok.core.columns.tables import IDS, SEQ_LENGTHS
from arrowtok.errors import InputError
from arrowtok.io.formats.interfaces import BaseWriter, Names, WriterOptions
from arrowtok.io.formats.list_items import flatten_lists
from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.io.flat_ids import narrow_ids
from arrowtok.util.messages import option


@dataclass(frozen=True)
class FlatWriter(BaseWriter):
    """Writes only the ids, in the narrowest of `id_types` that fits unless `dtype` is set."""

    dtype: str

    @classmethod
    def of(cls, options: WriterOptions, vocab_size: int) -> Self:
        narrow, *_, wide = cls.id_types
        largest = vocab_size - 1
        dtype = options["dtype"] or (narrow if largest <= np.iinfo(narrow).max else wide)
        if largest > np.iinfo(dtype).max:
            raise InputError(
                f"the tokenizer has ids up to {largest:,}, which do not fit in {dtype}; "
                f"pass {option('dtype', wide)}"
            )
        return replace(super().of(options, vocab_size), dtype=dtype)

    def flatten_ids(self, table: pa.Table) -> tuple[NDArray[Any], Int64s]:
        """Returns a table's ids in the width to write, and each row's length. Null is empty."""
        ids, lengths = flatten_lists(table[IDS]), layout.list_lengths(table[IDS])
        if ids is None:
            raise InputError(f"{IDS} has a null among its ids, which no trainer's file can hold")
        if ids.dtype == np.int32 and self.dtype != "uint16":  # the vocabulary bounds them
            return ids.view("<u4"), lengths
        if ids.dtype == np.int32 and narrow_ids(ids, narrow := np.empty(len(ids), np.uint16)):
            return narrow, lengths
        unsigned = ids.view(f"u{ids.itemsize}")  # so that one pass finds a negative id too
        if unsigned.max(initial=0) > min(np.iinfo(self.dtype).max, np.iinfo(ids.dtype).max):
            extreme = ids[unsigned.argmax()]
            raise InputError(
                f"id {extreme} does not fit in {self.dtype}; pass a wider {option('dtype')}"
            )
        return unsigned.astype(f"<u{np.dtype(self.dtype).itemsize}", copy=False), lengths


class DocumentWriter(FlatWriter):
    """Writes for trainers that take boundaries from an index of the non-empty documents.

    Empty rows and packed rows are not such documents, so a third file lists the end of each row.
    """

    id_types = ("uint16", "uint32")
    indexes_documents = True

    @classmethod
    def of(cls, options: WriterOptions, vocab_size: int) -> Self:
        if options["pack_strategy"] == "wrapped":
            raise InputError(
                f"{option('format', options['format'])} stores where documents end, which "
                f"{option('pack_strategy', 'wrapped')} loses; leave out {option('pack')}, as "
                "trainers cut their own samples"
            )
        return super().of(options, vocab_size)

    @abstractmethod
    def write_index(self, documents: Int64s, sinks: Sequence[BinaryIO], schema: pa.Schema) -> None:
        """Writes the format's index and any further files, from the documents' offsets."""

    def write(
        self, tables: Iterable[pa.Table], sinks: Sequence[BinaryIO], schema: pa.Schema, added: Names
    ) -> None:
        sink, index, ends, *others = sinks
        rows, documents = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for table in tables:
            ids, lengths = self.flatten_ids(table)
            sink.write(ids.data)
            rows.append(lengths)
            if SEQ_LENGTHS in table.column_names:
                lengths = pc.list_flatten(table[SEQ_LENGTHS]).to_numpy()
            documents.append(lengths[lengths > 0])
        ends.write(np.concatenate(rows).cumsum().astype("<u8").data)
        self.write_index(
            layout.lengths_to_offsets(np.concatenate(documents)), [index, *others], schema
        )
