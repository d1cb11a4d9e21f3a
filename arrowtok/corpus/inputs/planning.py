"""Divides the files into tasks of about the same size in bytes."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import msgspec

from arrowtok.corpus.inputs.source import Span

# A span that cannot be entered midway is divided only if it is this much of the corpus. Each
# worker then decodes it once, passing over the rows of the others, which pays only when there
# is little else to do.
DOMINANT_SHARE = 1 / 3


class Part(msgspec.Struct, frozen=True, array_like=True):
    """The rows of one file with positions from `start` up to `stop`. Outputs store these."""

    file: int
    size: int
    origin: int = 0  # where reading begins
    start: int = 0
    stop: int | None = None  # None is the end of the file


class Task(msgspec.Struct, frozen=True):
    parts: tuple[Part, ...]
    size: int  # bytes of input, as stored
    first_row: int | None = None  # counted through the corpus, where files state their rows


def plan(
    sizes: Sequence[int],
    rows: Sequence[int | None],
    spans_of: Callable[[int], list[Span]],
    task_bytes: int,
) -> list[Task]:
    dominant = DOMINANT_SHARE * sum(sizes)
    tasks: list[list[Part]] = [[]]
    filled = 0
    for file, size in enumerate(sizes):
        spans = spans_of(file) if size > task_bytes else []
        for part in _parts(file, size, spans, task_bytes, dominant):
            if tasks[-1] and filled + part.size > task_bytes:
                tasks.append([])
                filled = 0
            _append(tasks[-1], part)
            filled += part.size
    is_counted = None not in rows
    rows_before = [0, *itertools.accumulate(count or 0 for count in rows)]
    return [
        Task(
            tuple(parts),
            sum(part.size for part in parts),
            rows_before[parts[0].file] + parts[0].start if is_counted else None,
        )
        for parts in tasks
    ]


def _parts(
    file: int, size: int, spans: list[Span], task_bytes: int, dominant: float
) -> Iterator[Part]:
    """Their sizes add up to the file's."""
    spans = [span for span in spans if span.stop > span.start]
    cuts = [(0, 0, 0)]  # the origin, the position and the stored bytes before it
    before = 0
    for span in spans:
        length = span.stop - span.start
        is_divided = span.is_seekable or span.size >= dominant
        count = max(1, min(-(-span.size // task_bytes), length)) if is_divided else 1
        for index in range(count):
            if start := span.start + length * index // count:
                stored = min(before + span.size * index // count, size)
                cuts.append((start if span.is_seekable else span.start, start, stored))
        before += span.size
    for (origin, start, stored), (_, stop, stored_after) in itertools.pairwise(cuts):
        yield Part(file, stored_after - stored, origin, start, stop)
    origin, start, stored = cuts[-1]
    yield Part(file, size - stored, origin, start)


def _append(parts: list[Part], part: Part) -> None:
    if parts and parts[-1].file == part.file:
        last = parts.pop()
        part = msgspec.structs.replace(last, stop=part.stop, size=last.size + part.size)
    parts.append(part)
