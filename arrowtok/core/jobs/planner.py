"""Divides text into jobs of about equal bytes, cutting long rows where that is proved safe."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from arrowtok.engine.engine import Engine
from arrowtok.engine.interfaces import Texts

INLINE_BYTES = 64 << 10
JOB_BYTES = 32 << 10  # the least that is worth a worker
LONG_ROW_BYTES = 4 << 20  # a longer row is cut even for one worker, to keep scratch memory flat
CUT_ATTEMPTS = 8


class TextRange(NamedTuple):
    """Consecutive whole rows, or a fragment of one row."""

    texts: Texts
    first_row: int
    opens: bool = True  # False if it continues the row of the previous range
    closes: bool = True
    repeated: int = 0  # leading ids that the previous range has already produced

    @property
    def size(self) -> int:
        return self.texts.offsets.item(-1) - self.texts.offsets.item(0)

    @property
    def rows(self) -> int:
        return len(self.texts.offsets) - 1


Job = list[TextRange]


def job_size(job: Job) -> int:
    return sum(text_range.size for text_range in job)


class _Boundary(NamedTuple):
    """The start of a row, or a cut inside it. Positions index the data, as offsets do."""

    row: int
    end: int
    resume: int
    repeated: int = 0


def plan(blocks: list[Texts], workers: int, cutter: Engine | None) -> list[Job]:
    """Splits text into jobs, in order. `cutter` finds safe cuts; None keeps rows whole."""
    size = sum(TextRange(texts, 0).size for texts in blocks)
    count = 1 if size < INLINE_BYTES else min(workers, size // JOB_BYTES)
    job_bytes = size / count
    if len(blocks) == 1 and (whole_rows := _plan_whole_rows(blocks[0], count, job_bytes)):
        return whole_rows
    jobs: list[Job] = [[] for _ in range(count)]
    done = first_row = 0
    for texts in blocks:
        begin, end = texts.offsets.item(0), texts.offsets.item(-1)
        shift = done - begin  # from a position in this block to one in all the text
        ideal = (round(job * job_bytes) - shift for job in range(1, count))
        boundaries = {
            _find_boundary(texts, at, job_bytes / 16, cutter) for at in ideal if begin < at < end
        }
        if cutter and end - begin > LONG_ROW_BYTES:
            boundaries.update(_cut_long_rows(texts, cutter))
        boundaries |= {_row_start(texts, 0), _row_start(texts, len(texts.offsets) - 1)}
        for left, right in itertools.pairwise(sorted(boundaries)):
            middle = (left.end + right.end) / 2 + shift
            job = min(int(middle / job_bytes), count - 1) if count > 1 else 0
            jobs[job] += _ranges_between(texts, left, right, first_row)
        done, first_row = done + end - begin, first_row + len(texts.offsets) - 1
    return [job for job in jobs if job]


def _plan_whole_rows(texts: Texts, count: int, job_bytes: float) -> list[Job] | None:
    """Plans the usual case quickly, in which no row is worth cutting. Otherwise returns None."""
    data, offsets = texts
    ideal = offsets[0] + job_bytes * np.arange(1, count)
    after = offsets.searchsorted(ideal.astype(np.int64))
    over, under = offsets[after] - ideal, ideal - offsets[after - 1]
    if np.count_nonzero(np.minimum(over, under) > max(job_bytes / 16, JOB_BYTES)):
        return None
    if job_bytes > LONG_ROW_BYTES / 2 and np.count_nonzero(np.diff(offsets) > LONG_ROW_BYTES):
        return None
    rows = [0, *(after - (under <= over)).tolist(), len(offsets) - 1]
    spans = (span for span in itertools.pairwise(rows) if span[0] < span[1])
    return [[TextRange(Texts(data, offsets[first : last + 1]), first)] for first, last in spans]


def _row_start(texts: Texts, row: int) -> _Boundary:
    return _Boundary(row, texts.offsets.item(row), texts.offsets.item(row))


def _find_boundary(texts: Texts, position: int, slack: float, cutter: Engine | None) -> _Boundary:
    """Finds the row start nearest to `position`, or a cut if that is over `slack` bytes away."""
    row = int(texts.offsets.searchsorted(position, "right")) - 1
    before, after = position - texts.offsets.item(row), texts.offsets.item(row + 1) - position
    is_worth_cutting = min(before, after) > max(slack, JOB_BYTES)
    if cutter and is_worth_cutting and (cut := _find_cut(texts, row, position, after // 2, cutter)):
        return cut
    return _row_start(texts, row if before <= after else row + 1)


def _cut_long_rows(texts: Texts, cutter: Engine) -> Iterator[_Boundary]:
    for row in np.flatnonzero(np.diff(texts.offsets) > LONG_ROW_BYTES).tolist():
        begin, end = texts.offsets[row : row + 2].tolist()
        for position in range(begin + LONG_ROW_BYTES, end - LONG_ROW_BYTES // 4, LONG_ROW_BYTES):
            if cut := _find_cut(texts, row, position, LONG_ROW_BYTES // 4, cutter):
                yield cut


def _find_cut(
    texts: Texts, row: int, position: int, reach: int, cutter: Engine
) -> _Boundary | None:
    """Finds a safe cut at most about `reach` bytes after `position`, or returns None."""
    begin, end = texts.offsets[row : row + 2].tolist()
    for attempt in range(CUT_ATTEMPTS):
        near = position - begin + reach * attempt // CUT_ATTEMPTS
        if (cut := cutter.find_split_point(texts.data[begin:end], near)) and cut.end < end - begin:
            return _Boundary(row, begin + cut.end, begin + cut.resume, cut.repeated)
    return None


def _ranges_between(
    texts: Texts, left: _Boundary, right: _Boundary, first_row: int
) -> Iterator[TextRange]:
    def fragment(start: _Boundary, end: int, closes: bool) -> TextRange:
        text = Texts(texts.data, np.array([start.resume, end], np.int64))
        return TextRange(text, first_row + start.row, not is_cut(start), closes, start.repeated)

    def is_cut(boundary: _Boundary) -> bool:
        return boundary.end > texts.offsets[boundary.row]

    if left.row == right.row:
        yield fragment(left, right.end, closes=False)
        return
    row = left.row
    if is_cut(left):
        row += 1
        yield fragment(left, texts.offsets.item(row), closes=True)
    if row < right.row:
        yield TextRange(Texts(texts.data, texts.offsets[row : right.row + 1]), first_row + row)
    if is_cut(right):
        yield fragment(_row_start(texts, right.row), right.end, closes=False)
