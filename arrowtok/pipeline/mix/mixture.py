"""The chosen rows of all sources, as the inputs of an ordinary Run. Each task is one shard."""

import functools
from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import layout, results
from arrowtok.core.columns.tables import IDS, take_rows
from arrowtok.io.formats.interfaces import Batch, Place
from arrowtok.io.tasks import FileRange, Task
from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.tokens.runs import copy_runs
from arrowtok.pipeline.mix.mapped import MappedRows
from arrowtok.pipeline.mix.selection import Selection, cut_into_shards, row_lengths
from arrowtok.shards.manifest import MixtureInput, Plan
from arrowtok.shards.origins import OriginRuns, Origins
from arrowtok.shards.reader import StoredIds
from arrowtok.util import forking

BATCH_TOKENS, BATCH_ROWS = 1 << 20, 1 << 18
DEFAULT_SHARD_TOKENS = 100_000_000

_cache_lock = forking.Lock()  # so that threads do not each fill the cached properties


@dataclass
class Mixture:
    """The selected rows of the sources, in their new order, as a RowSource. Its unit is tokens."""

    can_skip_rows: ClassVar[bool] = False
    is_in_input_order: ClassVar[bool] = False
    is_one_shard_per_task: ClassVar[bool] = True

    mapped: MappedRows
    checksums: list[str]
    selection: Selection
    schema: pa.Schema
    shard_tokens: int  # 0 for the default
    is_uint16: bool = False  # every source, and the output, has ids of 16 bits

    def __getstate__(self) -> dict[str, Any]:
        names = (field.name for field in fields(self))  # without the cached properties
        return {name: getattr(self, name) for name in names}

    @property
    def sources(self) -> list[StoredIds]:
        return self.mapped.sources

    @property
    def rows(self) -> int:
        return len(self.selection.rows)

    @property
    def size(self) -> int:
        return sum(task.size for task in self._tasks)

    @property
    def counts(self) -> Counter[str]:
        return self.selection.counts

    def plan_fields(self) -> dict[str, Any]:
        inputs = [
            MixtureInput(source.name, int(source.first_tokens[-1]), checksum[:16], checksum)
            for source, checksum in zip(self.sources, self.checksums, strict=True)
        ]
        ranges = [found for source in self.sources for found in source.origin_ranges]
        return {"inputs": inputs, "sources": self.selection.shares, "origin_files": ranges}

    def match_inputs(self, plan: Plan, stored: Plan) -> list[MixtureInput]:
        return plan.inputs  # a source has only one fingerprint

    def plan(self, task_bytes: int) -> list[Task]:
        return self._tasks

    @functools.cached_property
    def _tasks(self) -> list[Task]:
        size = self.shard_tokens or DEFAULT_SHARD_TOKENS
        cuts, tokens = cut_into_shards(self.mapped.starts, self.selection.rows, size)
        return list(map(_make_task, cuts, cuts[1:], np.diff(tokens).tolist()))

    def single_task(self) -> Task:
        return _make_task(0, self.rows, self.size)

    def require_unchanged(self, task: Task) -> None:
        # Our shards are never written in place, but other programs' files may be.
        for source, files in zip(self.sources, self.mapped.files, strict=True):
            for file in () if source.manifest else files:
                file.require_mapping_unchanged()

    def batches(self, task: Task, added_row_bytes: int = 0) -> Generator[Batch, None, None]:
        with _cache_lock:
            order, starts = self.selection.rows, self.mapped.starts
        part = task.parts[0]
        for first in range(part.start, part.stop or 0, BATCH_ROWS):
            rows = order[first : min(first + BATCH_ROWS, part.stop or 0)]
            offsets = layout.lengths_to_offsets(row_lengths(starts, rows))
            for start, stop in layout.split_by_size(offsets, BATCH_TOKENS):
                table, size = self._gather(rows[start:stop]), int(offsets[stop] - offsets[start])
                place = functools.partial(self._place, rows[start:stop])
                yield Batch(table, place, input_bytes=size)

    def _place(self, rows: Int64s, index: int) -> Place:
        firsts = self.mapped.first_rows
        number = int(firsts.searchsorted(rows[index], "right")) - 1
        return Place(self.sources[number].name, int(rows[index] - firsts[number]))

    def _gather(self, rows: Int64s) -> pa.Table:
        """Copies these rows into a table, visiting each block once."""
        blocks, starts = self.mapped.blocks, self.mapped.starts
        firsts = [*(block.rows.start for block in blocks), len(starts) - 1]
        lengths, by_number = row_lengths(starts, rows), np.argsort(rows)
        offsets, ordered = layout.lengths_to_offsets(lengths), rows[by_number]
        ids = np.empty(offsets[-1], np.uint16 if self.is_uint16 else np.int32)
        edges, valid = ordered.searchsorted(firsts), np.ones(len(rows), bool)
        others: dict[str, list[Any]] = {name: [] for name in self.schema.names if name != IDS}
        for number in np.flatnonzero(np.diff(edges)).tolist():
            block, indexes = blocks[number], by_number[edges[number] : edges[number + 1]]
            begins = starts[rows[indexes]] - starts[firsts[number]]
            sizes, targets = lengths[indexes], offsets[indexes]
            if block.has_eos_first:  # it goes back to the end of its row
                is_filled = np.minimum(sizes, 1)
                if (eos := self.sources[block.source].leading_eos) is not None:
                    is_filled *= block.ids[begins] == eos  # the rest of a cut document has none
                copy_runs(block.ids, begins, is_filled, ids, targets + sizes - is_filled)
                begins, sizes = begins + is_filled, sizes - is_filled
            copy_runs(block.ids, begins, sizes, ids, targets)
            if block.table is not None:
                inner = pa.array(rows[indexes] - firsts[number])
                if block.table[block.column].null_count:
                    valid[indexes] = block.table[block.column].is_valid().take(inner)
                for name, arrays in others.items():
                    arrays.append(
                        take_rows(block.table[name], inner).cast(self.schema.field(name).type)
                    )
        inverse = pa.array(np.argsort(by_number)) if others else None
        columns = {
            name: take_rows(pa.chunked_array(layout.flatten_chunks(arrays)), inverse)
            for name, arrays in others.items()
        }
        return pa.table(
            columns
            | {IDS: results.list_column(pa.array(ids), lengths, None if valid.all() else valid)}
        )

    def origins(self, numbers: Int64s, first: int) -> Origins:
        with _cache_lock:
            rows, starts, known = self.selection.rows[numbers], self.mapped.starts, self._origins
        if isinstance(known, OriginRuns):
            return known.take(starts[rows], row_lengths(starts, rows))
        return Origins(known.numbers[rows])

    @functools.cached_property
    def _origins(self) -> Origins | OriginRuns:
        """The origins of all sources: by row, or by token if some are packed."""
        parts, before = [], 0
        for source in self.sources:
            parts += [source.origins(part).shifted(before) for part in source.parts]
            before += sum(found.rows for found in source.origin_ranges)
        if all(part.lengths is None for part in parts):
            return Origins.concat(parts)
        rows = np.cumsum([part.rows for source in self.sources for part in source.parts])[:-1]
        lengths = np.split(np.diff(self.mapped.starts), rows)
        return OriginRuns(Origins.concat(list(map(Origins.by_token, parts, lengths))))


def _make_task(start: int, stop: int, tokens: int) -> Task:
    """A range of the mixture's rows. A plan stores every task as ranges, so this is of input 0."""
    return Task((FileRange(0, tokens, start, start, stop),), tokens, start)
