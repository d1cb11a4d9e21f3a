"""Divides text into jobs of about equal bytes, cutting long rows where that is proved safe."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from arrowtok.engine.pipeline import Pipeline
from arrowtok.engine.window import Texts

INLINE_BYTES = 64 << 10
JOB_BYTES = 32 << 10  # the least that is worth a worker
PART_BYTES = 4 << 20  # a longer row is cut even for one worker, to keep scratch memory flat
CUT_ATTEMPTS = 8


class Part(NamedTuple):
    """Whole rows, or a fragment of one row."""

    texts: Texts
    first_row: int
    opens: bool = True  # False if it continues the row of the part before
    closes: bool = True
    repeated: int = 0  # leading ids that the part before has already given

    @property
    def size(self) -> int:
        return self.texts.offsets.item(-1) - self.texts.offsets.item(0)

    @property
    def rows(self) -> int:
        return len(self.texts.offsets) - 1


Job = list[Part]


class _Place(NamedTuple):
    """The start of a row, or a cut inside it. Positions index the data, as offsets do."""

    row: int
    end: int
    resume: int
    repeated: int = 0


def job_count(size: int, workers: int) -> int:
    return 1 if size < INLINE_BYTES else min(workers, size // JOB_BYTES)


def plan(blocks: list[Texts], workers: int, cutter: Pipeline | None) -> list[Job]:
    """Jobs in the order of the text. Without a `cutter`, rows stay whole."""
    size = sum(Part(texts, 0).size for texts in blocks)
    count = job_count(size, workers)
    share = size / count
    if len(blocks) == 1 and (whole := _of_short_rows(blocks[0], count, share)):
        return whole
    jobs: list[Job] = [[] for _ in range(count)]
    done = first_row = 0
    for texts in blocks:
        begin, end = texts.offsets.item(0), texts.offsets.item(-1)
        shift = done - begin  # from a position in this block to one in all the text
        ideal = (round(job * share) - shift for job in range(1, count))
        places = {_place_near(texts, at, share / 16, cutter) for at in ideal if begin < at < end}
        if cutter and end - begin > PART_BYTES:
            places.update(_long_row_places(texts, cutter))
        for left, right in itertools.pairwise(_in_order(texts, places)):
            middle = (left.end + right.end) / 2 + shift
            job = min(int(middle / share), count - 1) if count > 1 else 0
            jobs[job] += _parts_between(texts, left, right, first_row)
        done, first_row = done + end - begin, first_row + len(texts.offsets) - 1
    return [job for job in jobs if job]


def _of_short_rows(texts: Texts, count: int, share: float) -> list[Job] | None:
    """The usual case, at little cost for each job: no row is worth cutting."""
    data, offsets = texts
    ideal = offsets[0] + share * np.arange(1, count)
    after = offsets.searchsorted(ideal.astype(np.int64))
    over, under = offsets[after] - ideal, ideal - offsets[after - 1]
    if np.count_nonzero(np.minimum(over, under) > max(share / 16, JOB_BYTES)):
        return None
    if share > PART_BYTES / 2 and np.count_nonzero(np.diff(offsets) > PART_BYTES):
        return None
    rows = [0, *(after - (under <= over)).tolist(), len(offsets) - 1]
    spans = (span for span in itertools.pairwise(rows) if span[0] < span[1])
    return [[Part(Texts(data, offsets[first : last + 1]), first)] for first, last in spans]


def _row_start(texts: Texts, row: int) -> _Place:
    return _Place(row, texts.offsets.item(row), texts.offsets.item(row))


def _place_near(texts: Texts, position: int, slack: float, cutter: Pipeline | None) -> _Place:
    row = int(texts.offsets.searchsorted(position, "right")) - 1
    before, after = position - texts.offsets.item(row), texts.offsets.item(row + 1) - position
    is_worth_cutting = min(before, after) > max(slack, JOB_BYTES)
    if cutter and is_worth_cutting and (cut := _cut(texts, row, position, after // 2, cutter)):
        return cut
    return _row_start(texts, row if before <= after else row + 1)


def _long_row_places(texts: Texts, cutter: Pipeline) -> Iterator[_Place]:
    for row in np.flatnonzero(np.diff(texts.offsets) > PART_BYTES).tolist():
        begin, end = texts.offsets[row : row + 2].tolist()
        for position in range(begin + PART_BYTES, end - PART_BYTES // 4, PART_BYTES):
            if cut := _cut(texts, row, position, PART_BYTES // 4, cutter):
                yield cut


def _cut(texts: Texts, row: int, position: int, reach: int, cutter: Pipeline) -> _Place | None:
    """A safe cut at most about `reach` bytes after `position`."""
    begin, end = texts.offsets[row : row + 2].tolist()
    for attempt in range(CUT_ATTEMPTS):
        near = position - begin + reach * attempt // CUT_ATTEMPTS
        if (cut := cutter.cut_near(texts.data[begin:end], near)) and cut.end < end - begin:
            return _Place(row, begin + cut.end, begin + cut.resume, cut.repeated)
    return None


def _in_order(texts: Texts, places: set[_Place]) -> list[_Place]:
    return sorted({_row_start(texts, 0), *places, _row_start(texts, len(texts.offsets) - 1)})


def _parts_between(texts: Texts, left: _Place, right: _Place, first_row: int) -> Iterator[Part]:
    def fragment(start: _Place, end: int, closes: bool) -> Part:
        own = Texts(texts.data, np.array([start.resume, end], np.int64))
        return Part(own, first_row + start.row, not is_cut(start), closes, start.repeated)

    def is_cut(place: _Place) -> bool:
        return place.end > texts.offsets[place.row]

    if left.row == right.row:
        yield fragment(left, right.end, closes=False)
        return
    row = left.row
    if is_cut(left):
        row += 1
        yield fragment(left, texts.offsets.item(row), closes=True)
    if row < right.row:
        yield Part(Texts(texts.data, texts.offsets[row : right.row + 1]), first_row + row)
    if is_cut(right):
        yield fragment(_row_start(texts, right.row), right.end, closes=False)
