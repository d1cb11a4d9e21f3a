"""The rows of all sources of a mixture, mapped into memory and numbered through."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from arrowtok.core.columns.layout import lengths_to_offsets
from arrowtok.core.columns.tables import IDS
from arrowtok.errors import InputError
from arrowtok.kernels.arrays import Int64s, frozen
from arrowtok.shards.id_file import IdFile
from arrowtok.shards.reader import StoredIds


class Block(NamedTuple):
    """The mapped rows of one block of a source's file."""

    ids: np.ndarray
    table: pa.RecordBatch | None
    column: str
    has_eos_first: bool
    source: int
    rows: slice


@dataclass
class MappedRows:
    """The rows of all sources, numbered through. Its pickle holds none: workers map the files."""

    sources: list[StoredIds]
    files: list[list[IdFile]]  # of each source. All of them can be mapped.

    def __getstate__(self) -> dict[str, Any]:
        return {"sources": self.sources, "files": self.files}

    @functools.cached_property
    def first_rows(self) -> Int64s:
        """Cumulative row offset of each source."""
        return lengths_to_offsets(
            np.array([source.first_rows[-1] for source in self.sources], np.int64)
        )

    @property
    def blocks(self) -> list[Block]:
        return self._mapping[0]

    @property
    def starts(self) -> Int64s:
        """Cumulative token offset of each row."""
        return self._mapping[1]

    def rows_of(self, source: int) -> slice:
        return slice(*self.first_rows[source : source + 2].tolist())

    def blocks_of(self, source: int) -> list[Block]:
        return [block for block in self.blocks if block.source == source]

    def columns(self, source: int, name: str) -> Iterator[tuple[slice, pa.Array]]:
        """Yields the rows and the values of a column, for each of a source's blocks that has it."""
        for block in self.blocks_of(source):
            if block.table is not None and name in block.table.column_names:
                yield block.rows, block.table[name]

    @functools.cached_property
    def _mapping(self) -> tuple[list[Block], Int64s]:
        blocks, first, starts = [], 0, np.zeros(self.first_rows[-1] + 1, np.int64)
        for index, (source, files) in enumerate(zip(self.sources, self.files, strict=True)):
            for file in files:
                for number in range(len(file.first_rows) - 1):
                    block = file.block(number)
                    rows, ids = slice(first, first + len(block.offsets) - 1), frozen(block.ids)
                    blocks.append(
                        Block(ids, block.table, file.column, source.has_eos_first, index, rows)
                    )
                    starts[first : rows.stop + 1] = starts[first] + block.offsets
                    first = rows.stop
                file.free_offsets()
        return blocks, starts

    def largest_id(self, limit: int, trusts_records: bool) -> int:
        """Scans for the largest id, and raises unless all are below `limit`.

        With `trusts_records`, it skips the sources that record a tokenizer.
        """
        largest = 0
        for block in self.blocks:
            source = self.sources[block.source]
            if len(block.ids) and not (trusts_records and source.tokenizer_hash):
                largest = max(largest, int(block.ids.max()))
                if block.ids.min() < 0 or largest >= limit:
                    raise InputError(
                        f"{source} has {IDS} that are negative, or not below {limit:,}; "
                        "encode all inputs with one tokenizer"
                    )
        return largest
