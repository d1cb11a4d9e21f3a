"""Drops the text that truncation is sure to discard, before it is encoded."""

import functools

import numpy as np

from arrowtok.core.columns.layout import offsets_of
from arrowtok.core.columns.texts import Block, TextColumn
from arrowtok.core.options.groups import Side
from arrowtok.engine.pipeline import Pipeline
from arrowtok.engine.window import Texts
from arrowtok.errors import RowError
from arrowtok.kernels.arrays import Bytes, frozen

SHORT_ROW_BYTES = 16 << 10  # a shorter row is encoded sooner than a cut is found and tried
WIDENING = 3


class Clipper:
    """Shortens long rows, so that at least `keep` tokens stay as they were at the kept end."""

    def __init__(self, pipeline: Pipeline, keep: int, side: Side, split_special: bool) -> None:
        self._pipeline, self._keep, self._side = pipeline, keep, side
        self._split_special = split_special
        self._first_reach = int(1.5 * keep / pipeline.ids_per_byte) + 64
        self._long = max(SHORT_ROW_BYTES, 4 * self._first_reach)
        self.has_clipped = False

    def clipped(self, column: TextColumn) -> TextColumn:
        if column.size <= self._long:
            return column
        blocks = [b._replace(load=functools.partial(self._load, b)) for b in column.blocks]
        return column._replace(blocks=blocks, size=min(column.size, column.rows * self._long))

    def _load(self, block: Block) -> Texts:
        data, offsets = texts = block.load()
        lengths = np.diff(offsets)
        pieces, done = [], offsets[0]
        for row in np.flatnonzero(lengths > self._long).tolist():
            kept = self._clip(data[offsets[row] : offsets[row + 1]])
            if len(kept) < lengths[row]:
                pieces += [data[done : offsets[row]], kept]
                lengths[row], done = len(kept), offsets[row + 1]
        if not pieces:
            return texts
        self.has_clipped = True
        return Texts(
            frozen(np.concatenate([*pieces, data[done : offsets[-1]]])), offsets_of(lengths)
        )

    def _clip(self, row: Bytes) -> Bytes:
        reach, is_left = self._first_reach, self._side == "left"
        while reach < len(row) // 2:
            if cut := self._pipeline.cut_near(row, len(row) - reach if is_left else reach):
                kept, repeated = (
                    (row[cut.resume :], cut.repeated) if is_left else (row[: cut.end], 0)
                )
                texts = Texts(kept, np.array([0, len(kept)], np.int64))
                try:
                    if self._pipeline.count(texts, self._split_special)[0] - repeated >= self._keep:
                        return kept
                except RowError:
                    break  # encoding the whole row reports it, with the right row and byte
            reach *= WIDENING
        return row
