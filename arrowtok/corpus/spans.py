"""Cuts a stream of batches at any row, so that a shard can end, and a rerun start, there.

Rows are counted as the user counts them: those that could not be parsed are among them.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from arrowtok.corpus.inputs import Batch, Rejection


class Span(NamedTuple):
    batch: Batch
    start: int
    stop: int
    rows_before: int  # before `start`, through all inputs

    @property
    def rows(self) -> int:
        return self.stop - self.start

    @property
    def input_bytes(self) -> int:
        whole, rows = self.batch.input_bytes, max(_rows_of(self.batch), 1)
        return whole * self.stop // rows - whole * self.start // rows

    def runs(self) -> Iterator[range | Rejection]:
        """In order: rows of the batch's table, and the unreadable rows between them."""
        unreadable = self.batch.unreadable
        first, last = (
            bisect_left(range(len(unreadable)), edge, key=lambda i: unreadable[i][0] + i)
            for edge in (self.start, self.stop)
        )
        row = self.start - first
        for position, rejection in unreadable[first:last]:
            if position > row:
                yield range(row, position)
            yield rejection
            row = position
        if self.stop - last > row:
            yield range(row, self.stop - last)


class Cutter:
    def __init__(self, batches: Iterator[Batch], rows_before: int = 0) -> None:
        self._batches, self._rows_before = filter(_rows_of, batches), rows_before
        self._rest: Span | None = None
        self.position = 0  # rows handed out

    def has_more(self) -> bool:
        return self._ahead() is not None

    def take(
        self, *, rows: float = math.inf, size: float = math.inf, added_row_bytes: int = 0
    ) -> Iterator[Span]:
        """The next rows, up to that many, or to about that many bytes in memory."""
        while rows > 0 and size > 0 and (rest := self._ahead()):
            row_bytes = 1 + added_row_bytes + rest.batch.table.nbytes / _rows_of(rest.batch)
            taken = math.ceil(min(rest.rows, rows, size / row_bytes))
            rows, size, cut = rows - taken, size - taken * row_bytes, rest.start + taken
            self.position += taken
            self._rest = Span(rest.batch, cut, rest.stop, rest.rows_before + taken)
            yield rest._replace(stop=cut)

    def _ahead(self) -> Span | None:
        if self._rest is None or not self._rest.rows:
            batch, rows_before = next(self._batches, None), self._rows_before + self.position
            self._rest = None if batch is None else Span(batch, 0, _rows_of(batch), rows_before)
        return self._rest


def _rows_of(batch: Batch) -> int:
    return len(batch.table) + len(batch.unreadable)
