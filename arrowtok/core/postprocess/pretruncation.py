"""Drops the text that truncation is sure to discard, before it is encoded."""

import functools

import numpy as np

from arrowtok.core.columns.layout import lengths_to_offsets
from arrowtok.core.columns.texts import Block, TextColumn
from arrowtok.core.options.groups import Side
from arrowtok.engine.engine import Engine
from arrowtok.engine.interfaces import Texts
from arrowtok.errors import RowError
from arrowtok.kernels.arrays import Bytes, frozen

SHORT_ROW_BYTES = 16 << 10  # a shorter row is quicker to encode than to cut
REACH_GROWTH = 3


class Clipper:
    """Shortens long rows, keeping enough text that `keep` tokens at the kept end are unchanged."""

    def __init__(self, engine: Engine, keep: int, side: Side, split_special: bool) -> None:
        self._engine, self._keep, self._side = engine, keep, side
        self._split_special = split_special
        self._first_reach = int(1.5 * keep / engine.ids_per_byte) + 64
        self._long_row_bytes = max(SHORT_ROW_BYTES, 4 * self._first_reach)
        self.has_clipped = False

    def clip(self, column: TextColumn) -> TextColumn:
        if column.size <= self._long_row_bytes:
            return column
        blocks = [b._replace(load=functools.partial(self._load, b)) for b in column.blocks]
        return column._replace(
            blocks=blocks, size=min(column.size, column.rows * self._long_row_bytes)
        )

    def _load(self, block: Block) -> Texts:
        data, offsets = texts = block.load()
        lengths = np.diff(offsets)
        kept_bytes, done = [], offsets[0]
        for row in np.flatnonzero(lengths > self._long_row_bytes).tolist():
            kept = self._clip_row(data[offsets[row] : offsets[row + 1]])
            if len(kept) < lengths[row]:
                kept_bytes += [data[done : offsets[row]], kept]
                lengths[row], done = len(kept), offsets[row + 1]
        if not kept_bytes:
            return texts
        self.has_clipped = True
        return Texts(
            frozen(np.concatenate([*kept_bytes, data[done : offsets[-1]]])),
            lengths_to_offsets(lengths),
        )

    def _clip_row(self, row: Bytes) -> Bytes:
        reach, is_left = self._first_reach, self._side == "left"
        while reach < len(row) // 2:
            if cut := self._engine.find_split_point(row, len(row) - reach if is_left else reach):
                kept, repeated = (
                    (row[cut.resume :], cut.repeated) if is_left else (row[: cut.end], 0)
                )
                texts = Texts(kept, np.array([0, len(kept)], np.int64))
                try:
                    if self._engine.count(texts, self._split_special)[0] - repeated >= self._keep:
                        return kept
                except RowError:
                    break  # encoding the whole row reports it, with the right row and byte
            reach *= REACH_GROWTH
        return row
