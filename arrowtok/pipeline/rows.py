"""Reads a task's rows in ranges of any length, so that a shard can end at any row.

Rows are counted as the user counts them: those that could not be parsed are among them.
"""

import functools
import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, NamedTuple

from arrowtok.core.columns.layout import size_in_bytes
from arrowtok.errors import ArrowtokError
from arrowtok.io.formats.interfaces import Batch, Rejection
from arrowtok.io.tasks import Task

if TYPE_CHECKING:
    from arrowtok.pipeline.sources import RowSource


class RowRange(NamedTuple):
    """Consecutive rows of one batch."""

    batch: Batch
    start: int
    stop: int
    rows_before: int  # before `start`, through all inputs

    @classmethod
    def of(cls, batch: Batch, rows_before: int = 0) -> "RowRange":
        return cls(batch, 0, _count_rows(batch), rows_before)

    @property
    def rows(self) -> int:
        return self.stop - self.start

    @property
    def input_bytes(self) -> int:
        total, rows = self.batch.input_bytes, max(_count_rows(self.batch), 1)
        return total * self.stop // rows - total * self.start // rows

    def split(self) -> Iterator[range | Rejection]:
        """Yields, in order, ranges of the batch's table and the unreadable rows between them."""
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


class TaskRows:
    """A cursor over the rows of one task."""

    def __init__(
        self,
        batches: Iterator[Batch],
        rows_before: int,
        added_row_bytes: int,
        require_unchanged: Callable[[], None],
    ) -> None:
        self._batches = filter(_count_rows, map(self._tally, batches))
        self._rows_before, self._added_row_bytes = rows_before, added_row_bytes
        self._require_unchanged = require_unchanged
        self._counts: Counter[str] = Counter()
        self._rest: RowRange | None = None
        self.position = 0  # the rows taken so far
        self.file_rows: Counter[int] = Counter()  # of each input, as far as they have been read

    @property
    def next_number(self) -> int:
        """The number of the next row, through all inputs."""
        return self._rows_before + self.position

    def has_more(self) -> bool:
        return self._peek() is not None

    def take(self, *, rows: float = math.inf, size: float = math.inf) -> Iterator[RowRange]:
        """Yields the next rows: at most `rows` of them, and about `size` bytes in memory."""
        while rows > 0 and size > 0 and (rest := self._peek()):
            stored_bytes = size_in_bytes(rest.batch.table) / _count_rows(rest.batch)
            row_bytes = 1 + self._added_row_bytes + stored_bytes
            taken = math.ceil(min(rest.rows, rows, size / row_bytes))
            rows, size, cut = rows - taken, size - taken * row_bytes, rest.start + taken
            self.position += taken
            self._rest = RowRange(rest.batch, cut, rest.stop, rest.rows_before + taken)
            yield rest._replace(stop=cut)

    def checkpoint(self) -> Counter[str]:
        """Raises if the inputs have changed. Returns the readers' counts since the last call."""
        self._peek()
        self._require_unchanged()
        counts, self._counts = self._counts, Counter()
        return counts

    def _tally(self, batch: Batch) -> Batch:
        self._counts.update(batch.counts)
        for file, rows in batch.file_rows:
            self.file_rows[file] += rows
        return batch

    def _peek(self) -> RowRange | None:
        if self._rest is None or not self._rest.rows:
            batch = next(self._batches, None)
            self._rest = None if batch is None else RowRange.of(batch, self.next_number)
        return self._rest


@contextmanager
def read_task(inputs: "RowSource", task: Task, added_row_bytes: int = 0) -> Iterator[TaskRows]:
    """Opens the rows of a task. `added_row_bytes` is what padding will add to a short row."""
    require_unchanged = functools.partial(inputs.require_unchanged, task)
    with closing(inputs.batches(task, added_row_bytes)) as batches:
        try:
            yield TaskRows(batches, task.first_row or 0, added_row_bytes, require_unchanged)
        except ArrowtokError:
            require_unchanged()  # a file that changes looks damaged
            raise


def _count_rows(batch: Batch) -> int:
    return len(batch.table) + len(batch.unreadable)
