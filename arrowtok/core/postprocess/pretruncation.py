"""Drops the text that truncation is sure to discard, before it is encoded."""

from collections.abc import Callable

import numpy as np

from arrowtok.core.columns.layout import Mask, fill_null_rows, lengths_to_offsets
from arrowtok.core.columns.texts import Block, TextColumn
from arrowtok.core.jobs.work import Tokens
from arrowtok.core.options.groups import Side
from arrowtok.engine.engine import Engine
from arrowtok.engine.interfaces import Texts
from arrowtok.kernels.arrays import Bytes, Int64s, frozen
from arrowtok.kernels.encode.clipping import empty_invalid_ranges, gather_text
from arrowtok.kernels.tokens.runs import copy_runs

# A smaller column is quicker to encode than to clip. A row up to this size is validated whole.
SHORT_BYTES = 16 << 10
REACH_GROWTH = 3


class Clipper:
    """Shortens long rows, keeping enough text that `keep` tokens at the kept end are unchanged."""

    def __init__(self, engine: Engine, keep: int, side: Side) -> None:
        self._engine, self._keep, self._is_left = engine, keep, side == "left"
        self._first_reach = int(1.5 * keep / engine.ids_per_byte) + 64
        self._short_bytes = max(SHORT_BYTES, 4 * self._first_reach)
        self.has_clipped = False

    def run(self, column: TextColumn, encode: Callable[[TextColumn], Tokens]) -> Tokens:
        """Encodes the clipped rows, and then more of each row that gave too few tokens."""
        if column.size <= max(SHORT_BYTES, self._first_reach):
            return encode(column)
        reach, wanted = self._first_reach, np.ones(column.rows, bool)
        tokens = None
        while True:
            clipped, needed = self._clip_column(column, wanted, reach)
            latest = encode(clipped)
            tokens = latest if tokens is None else _replace_rows(tokens, wanted, latest)
            reach, wanted = reach * REACH_GROWTH, latest.counts < needed
            if not wanted.any():
                return tokens

    def _clip_column(
        self, column: TextColumn, wanted: Mask, reach: int
    ) -> tuple[TextColumn, Int64s]:
        """Clips the wanted rows and empties the others. Also returns the tokens each must give."""
        blocks, needed, first = [], [], 0
        for rows, valid, _, load in column.blocks:
            mask, first = wanted[first : first + rows], first + rows
            texts, counts = self._clip_rows(load(), mask if valid is None else mask[valid], reach)
            blocks.append(Block.of(texts, valid))
            needed.append(fill_null_rows(counts, valid))
        clipped = column._replace(blocks=blocks, size=sum(block.size for block in blocks))
        return clipped, np.concatenate(needed)

    def _clip_rows(self, texts: Texts, wanted: Mask, reach: int) -> tuple[Texts, Int64s]:
        data, offsets = texts
        begins = offsets[:-1].copy()
        ends, needed = np.where(wanted, offsets[1:], begins), np.zeros(len(begins), np.int64)
        # If the vocabulary can refuse text, a short row is encoded whole to report that.
        shortest = max(reach + reach // 4, self._short_bytes * self._engine.model.can_fail)
        rows = np.flatnonzero(ends - begins > shortest)
        if len(rows):
            found, resumes, cuts = self._find_cuts(data, begins[rows], ends[rows], reach)
            rows = rows[found]
            needed[rows] = self._keep
            if self._is_left:
                begins[rows] = resumes
                needed[rows] += self._engine.count(_gather(data, resumes, cuts))
            else:
                ends[rows] = cuts
        if not len(rows) and wanted.all():
            return texts, needed
        self.has_clipped = True
        return _gather(data, begins, ends), needed

    def _find_cuts(
        self, data: Bytes, begins: Int64s, ends: Int64s, reach: int
    ) -> tuple[Mask, Int64s, Int64s]:
        """Finds which rows can be cut, and the byte range of the character before each cut."""
        positions, stops = ends - reach if self._is_left else begins + reach, ends.copy()
        empty_invalid_ranges(data, begins, stops, self._short_bytes)
        resumes, cuts = self._engine.separators.find(data, positions, stops)
        # Other places take Python to find, which only a long row is worth.
        for row in np.flatnonzero((cuts < 0) & (ends - begins > self._short_bytes)).tolist():
            begin, end = begins.item(row), ends.item(row)
            if cut := self._engine.find_split_point(data[begin:end], positions.item(row) - begin):
                resumes[row], cuts[row] = begin + cut.resume, begin + cut.end
            else:  # keeping nothing makes the next pass try farther on
                resumes[row] = cuts[row] = end if self._is_left else begin
        found = cuts >= 0
        return found, resumes[found], cuts[found]


def _gather(data: Bytes, begins: Int64s, ends: Int64s) -> Texts:
    offsets = lengths_to_offsets(ends - begins)
    gathered = np.empty(offsets.item(-1), np.uint8)
    gather_text(data, begins, offsets, gathered)
    return Texts(frozen(gathered), offsets)


def _replace_rows(old: Tokens, is_replaced: Mask, new: Tokens) -> Tokens:
    """Takes the rows that the mask selects from `new`, and the others from `old`."""
    counts = np.where(is_replaced, new.counts, old.counts)
    places, arrays = lengths_to_offsets(counts), []
    for field, (first, second) in enumerate(zip(old[1:], new[1:], strict=True)):
        length = places.item(-1) if len(first) or len(second) else 0
        target, width = np.empty((length, *first.shape[1:]), np.int32), first.ndim
        for tokens, is_taken in ((old, ~is_replaced), (new, is_replaced)) if length else ():
            starts, lengths = lengths_to_offsets(tokens.counts), tokens.counts * is_taken
            source = frozen(tokens[field + 1].ravel())
            copy_runs(source, starts * width, lengths * width, target.ravel(), places * width)
        arrays.append(target)
    return Tokens(counts, *arrays)
