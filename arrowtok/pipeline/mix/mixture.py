"""The chosen rows of all sources, as the inputs of an ordinary Run. Each task is one shard."""

import functools
from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import layout, results
from arrowtok.core.columns.tables import IDS, take_rows
from arrowtok.core.options.groups import Options
from arrowtok.io.formats.base import Batch, Place
from arrowtok.io.tasks import Part, Task
from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.tokens.runs import copy_runs
from arrowtok.pipeline.mix import selection
from arrowtok.pipeline.mix.mapped import Mapped
from arrowtok.pipeline.mix.selection import Selection, lengths_of
from arrowtok.shards.manifest import File, Stretch
from arrowtok.shards.origins import Origins, Runs
from arrowtok.shards.reader import Stored
from arrowtok.util import forking

BATCH_TOKENS, BATCH_ROWS = 1 << 20, 1 << 18
USUAL_SHARD_TOKENS = 100_000_000

_working_out = forking.Lock()


@dataclass
class Mixture:
    mapped: Mapped
    checksums: list[str]
    chosen: Selection
    schema: pa.Schema
    options: Options
    is_narrow: bool = False  # every source, and the output, has ids of 16 bits

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def sources(self) -> list[Stored]:
        return self.mapped.sources

    @property
    def rows(self) -> int:
        return len(self.chosen.rows)

    @property
    def size(self) -> int:
        """In stored ids, as are the sizes of its tasks."""
        return sum(task.size for task in self._tasks)

    @property
    def counts(self) -> Counter[str]:
        return self.chosen.counts

    def described(self) -> dict[str, Any]:
        """Its fields of a Plan."""
        inputs = [
            File(source.name, int(source.first_tokens[-1]), checksum[:16], checksum)
            for source, checksum in zip(self.sources, self.checksums, strict=True)
        ]
        stretches: list[Stretch] = [each for source in self.sources for each in source.stretches]
        return {"inputs": inputs, "sources": self.chosen.shares, "origin_files": stretches}

    def plan(self, task_bytes: int) -> list[Task]:
        return self._tasks

    @functools.cached_property
    def _tasks(self) -> list[Task]:
        size = self.options["shard_tokens"] or USUAL_SHARD_TOKENS
        cuts, tokens = selection.even_cuts(self.mapped.starts, self.chosen.rows, size)
        return [
            Task((Part(0, end - begin, first, first, last),), end - begin, first)
            for first, last, begin, end in zip(cuts, cuts[1:], tokens, tokens[1:], strict=False)
        ]

    def whole(self) -> Task:
        return Task((Part(0, self.size, 0, 0, self.rows),), self.size, 0)

    def require_unchanged(self, task: Task) -> None:
        """Our shards are never written in place, but other programs' files may be."""
        for source, files in zip(self.sources, self.mapped.files, strict=True):
            for file in () if source.manifest else files:
                file.require_mapping_unchanged()

    def batches(self, task: Task, added_row_bytes: int = 0) -> Generator[Batch, None, None]:
        with _working_out:
            order, starts = self.chosen.rows, self.mapped.starts
        part = task.parts[0]
        for first in range(part.start, part.stop or 0, BATCH_ROWS):
            rows = order[first : min(first + BATCH_ROWS, part.stop or 0)]
            offsets = layout.offsets_of(lengths_of(starts, rows))
            for start, stop in layout.spans_within(offsets, BATCH_TOKENS):
                table, size = self._gathered(rows[start:stop]), int(offsets[stop] - offsets[start])
                place = functools.partial(self._place, rows[start:stop])
                yield Batch(table, place, input_bytes=size)

    def _place(self, rows: Int64s, index: int) -> Place:
        firsts = self.mapped.first_rows
        number = int(firsts.searchsorted(rows[index], "right")) - 1
        return Place(self.sources[number].name, int(rows[index] - firsts[number]))

    def _gathered(self, rows: Int64s) -> pa.Table:
        blocks, starts = self.mapped.blocks, self.mapped.starts
        firsts = [*(block.rows.start for block in blocks), len(starts) - 1]
        lengths, rising = lengths_of(starts, rows), np.argsort(rows)
        places, ordered = layout.offsets_of(lengths), rows[rising]
        ids = np.empty(places[-1], np.uint16 if self.is_narrow else np.int32)
        edges, valid = ordered.searchsorted(firsts), np.ones(len(rows), bool)
        others: dict[str, list[Any]] = {name: [] for name in self.schema.names if name != IDS}
        for number in np.flatnonzero(np.diff(edges)).tolist():
            block, own = blocks[number], rising[edges[number] : edges[number + 1]]
            begins, sizes, targets = (
                starts[rows[own]] - starts[firsts[number]],
                lengths[own],
                places[own],
            )
            if block.has_eos_first:  # it goes back to the end of its row
                is_filled = np.minimum(sizes, 1)
                if (eos := self.sources[block.source].leading_eos) is not None:
                    is_filled *= block.ids[begins] == eos  # the rest of a cut document has none
                copy_runs(block.ids, begins, is_filled, ids, targets + sizes - is_filled)
                begins, sizes = begins + is_filled, sizes - is_filled
            copy_runs(block.ids, begins, sizes, ids, targets)
            if block.table is not None:
                inner = pa.array(rows[own] - firsts[number])
                if block.table[block.column].null_count:
                    valid[own] = block.table[block.column].is_valid().take(inner)
                for name, pieces in others.items():
                    pieces.append(
                        take_rows(block.table[name], inner).cast(self.schema.field(name).type)
                    )
        back = pa.array(np.argsort(rising)) if others else None
        columns = {
            name: take_rows(pa.chunked_array(layout.chunks_of(pieces)), back)
            for name, pieces in others.items()
        }
        return pa.table(
            columns | {IDS: results.lists(pa.array(ids), lengths, None if valid.all() else valid)}
        )

    def origins(self, numbers: Int64s, first: int) -> Origins:
        """Of the rows that stand at these places in the mixture."""
        with _working_out:
            rows, starts, known = self.chosen.rows[numbers], self.mapped.starts, self._origins
        if isinstance(known, Runs):
            return known.taken(starts[rows], lengths_of(starts, rows))
        return Origins(known.numbers[rows])

    @functools.cached_property
    def _origins(self) -> Origins | Runs:
        """Of all sources: by row, unless some are packed."""
        parts, before = [], 0
        for source in self.sources:
            parts += [source.origins(part).shifted(before) for part in source.parts]
            before += sum(stretch.rows for stretch in source.stretches)
        if all(part.lengths is None for part in parts):
            return Origins.joined(parts)
        rows = np.cumsum([part.rows for source in self.sources for part in source.parts])[:-1]
        lengths = np.split(np.diff(self.mapped.starts), rows)
        return Runs(
            Origins.joined([p.by_token(own) for p, own in zip(parts, lengths, strict=True)])
        )
