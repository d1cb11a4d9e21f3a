"""Divides text into jobs by its bytes, cutting long rows where that is proved safe."""

import bisect
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from arrowtok.engine.engine import Engine
from arrowtok.engine.interfaces import Texts

INLINE_BYTES = 64 << 10
JOB_BYTES = 32 << 10  # the least that is worth a worker
# Jobs are small enough that buffers are reused, scratch memory stays flat and Ctrl-C is noticed.
MAX_JOB_BYTES = 4 << 20
LAST_JOB_BYTES = 1 << 20  # the most for each worker's last job
ONE_JOB_BYTES = 6 << 20  # a single worker takes this much undivided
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


def useful_workers(size: int, workers: int) -> int:
    """Caps the workers for `size` bytes of text at the count that ends soonest.

    Each worker holds the GIL for about as long as JOB_BYTES take to encode. So the nth one pays
    only if it takes that much off each share, which needs size >= n * (n - 1) * JOB_BYTES.
    """
    return min(workers, (math.isqrt(4 * (size // JOB_BYTES) + 1) + 1) // 2)


def _job_starts(size: int, workers: int) -> list[int]:
    """Returns where each job but the first would start, if text could be cut anywhere.

    Jobs get smaller towards the end, so that workers of unequal speed finish together.
    """
    starts: list[int] = []
    done = 0
    while done < size:
        share = -((done - size) // workers)
        if share > (LAST_JOB_BYTES if workers > 1 else ONE_JOB_BYTES):
            share = min(share // 2 + 1, MAX_JOB_BYTES)
        starts += range(done, min(done + workers * share, size), share)
        done += workers * share
    return starts[1:]


def plan(blocks: list[Texts], workers: int, cutter: Engine | None) -> list[Job]:
    """Splits text into jobs, in order. `cutter` finds safe cuts; None keeps rows whole."""
    size = sum(TextRange(texts, 0).size for texts in blocks)
    starts = _job_starts(size, workers)
    # How far a job may start from its ideal place, before a row is worth cutting.
    slack = max(size // (len(starts) + 1) // 16, JOB_BYTES)
    if len(blocks) == 1 and (whole_rows := _plan_whole_rows(blocks[0], starts, slack)):
        return whole_rows
    jobs: list[Job] = [[] for _ in range(len(starts) + 1)]
    done = first_row = 0
    for texts in blocks:
        begin, end = texts.offsets.item(0), texts.offsets.item(-1)
        shift = done - begin  # from a position in this block to one in all the text
        ideal = (start - shift for start in starts)
        boundaries = {_find_boundary(texts, at, slack, cutter) for at in ideal if begin < at < end}
        boundaries |= {_row_start(texts, 0), _row_start(texts, len(texts.offsets) - 1)}
        for left, right in itertools.pairwise(sorted(boundaries)):
            job = bisect.bisect(starts, (left.end + right.end) // 2 + shift)
            jobs[job] += _ranges_between(texts, left, right, first_row)
        done, first_row = done + end - begin, first_row + len(texts.offsets) - 1
    return [job for job in jobs if job]


def _plan_whole_rows(texts: Texts, starts: list[int], slack: int) -> list[Job] | None:
    """Plans the usual case quickly, in which no row is worth cutting. Otherwise returns None."""
    data, offsets = texts
    ideal = offsets[0] + np.array(starts, np.int64)
    after = offsets.searchsorted(ideal)
    over, under = offsets[after] - ideal, ideal - offsets[after - 1]
    if np.count_nonzero(np.minimum(over, under) > slack):
        return None
    rows = [0, *(after - (under <= over)).tolist(), len(offsets) - 1]
    spans = (span for span in itertools.pairwise(rows) if span[0] < span[1])
    return [[TextRange(Texts(data, offsets[first : last + 1]), first)] for first, last in spans]


def _row_start(texts: Texts, row: int) -> _Boundary:
    return _Boundary(row, texts.offsets.item(row), texts.offsets.item(row))


def _find_boundary(texts: Texts, position: int, slack: int, cutter: Engine | None) -> _Boundary:
    """Finds the row start nearest to `position`, or a cut if that is over `slack` bytes away."""
    row = int(texts.offsets.searchsorted(position, "right")) - 1
    before, after = position - texts.offsets.item(row), texts.offsets.item(row + 1) - position
    is_worth_cutting = min(before, after) > slack
    if (
        cutter
        and is_worth_cutting
        and (cut := _find_cut(texts, row, position, min(after // 2, MAX_JOB_BYTES // 4), cutter))
    ):
        return cut
    return _row_start(texts, row if before <= after else row + 1)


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
