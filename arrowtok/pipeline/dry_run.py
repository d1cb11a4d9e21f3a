"""A dry run: the plan, the first row, and estimates from samples of all the inputs."""

import io
import math
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from arrowtok.core.columns.layout import size_of
from arrowtok.core.columns.tables import take_rows
from arrowtok.core.options.values import ids_column
from arrowtok.io import formats
from arrowtok.io.formats.base import Batch
from arrowtok.io.inputs.corpus import Inputs
from arrowtok.io.tasks import Part, Task
from arrowtok.pipeline.outputs import SingleFile
from arrowtok.pipeline.rows import RowRange
from arrowtok.pipeline.run import Run
from arrowtok.shards.summary import Preview, ignore
from arrowtok.shards.writer import Shards

SHOWN_TOKENS = 64
STRETCHES = 32
LEAST_STRETCH_BYTES = 2 << 20
SMALL_STRETCH_BYTES = 8 << 20  # such a stretch is read whole, unless it expands a lot
PIECES = 8  # of a small stretch that does
READ_BYTES, MOST_READ_BYTES = 24 << 20, 96 << 20  # in memory, of each stretch
LEAST_STORED_BYTES = 512 << 10  # a decompressor reads ahead, so less would tell little
CONVERTED_BYTES = 256 << 10  # of each batch that is read
ALIKE = 1.2  # samples are of one kind if their output for a token is within this factor
PASSED_BYTES = 128 << 20  # of a compressed file, on the way to a stretch


class _Estimate(NamedTuple):
    tokens: float
    size: float  # of the output
    is_partial: bool  # the end of the stretch was not read


def preview(run: Run, inputs: Inputs, output: SingleFile | Shards) -> Preview:
    tasks, tasks_done = output.planned(run)
    run = run.with_options(n_jobs=1)
    sampler = _Sampler(run)
    estimates = [each for stretch in _stretches(inputs) for each in sampler.in_pieces(*stretch)]
    ids, first_tokens = first_row(run)
    return Preview(
        output=output.name,
        inputs=len(inputs.entries),
        input_bytes=inputs.size,
        rows_in=inputs.rows,
        tasks=tasks,
        tasks_done=tasks_done,
        columns=run.columns,
        first_ids=ids,
        first_tokens=first_tokens,
        estimated_tokens=round(sum(each.tokens for each in estimates)),
        estimated_bytes=round(sum(each.size for each in estimates)),
    )


def first_row(run: Run) -> tuple[list[int], list[str]]:
    """Its first ids, and the text of each if there is a tokenizer."""
    with run.rows(None) as rows:
        first = next(filter(len, (run.convert(each).table for each in rows.take())), None)
    ids = [] if first is None else (first[ids_column(run.options)][0].as_py() or [])[:SHOWN_TOKENS]
    encoder = run.conversion.encoder
    return ids, encoder.decode([[id] for id in ids]).to_pylist() if ids and encoder else []


def size_per_token(run: Run) -> float:
    """In the output, for rows that are alike throughout."""
    tokens, size, _ = _Sampler(run).estimate(run.inputs.whole(), run.inputs.size)
    return size / tokens if tokens else 0


def _stretches(inputs: Inputs) -> list[tuple[Task, int]]:
    """Even stretches of the corpus, each of one kind of file, and the bytes that they stand for."""
    found: list[tuple[Task, int]] = []
    for task in inputs.plan(max(inputs.size // STRETCHES, LEAST_STRETCH_BYTES)):
        kinds: dict[tuple[str | None, str], list[Part]] = {}
        for part in task.parts:
            name = inputs.entries[part.file].name
            if part.origin != part.start and inputs.entries[part.file].size > PASSED_BYTES:
                found[-1] = found[-1][0], found[-1][1] + part.size
            else:
                ending = PurePath(name).suffix.lower()
                kind = formats.by_name(name), ending * (ending in formats.COMPRESSED)
                kinds.setdefault(kind, []).append(part)
        for parts in kinds.values():
            size = sum(part.size for part in parts)
            found.append((Task(tuple(parts), size), size))
    return found


class _Sampler:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._corrections: dict[int, float] = {}  # to the size of a sample's output, by its kind

    def in_pieces(self, task: Task, size: int) -> list[_Estimate]:
        """Files that expand a lot must not stand for the files after them."""
        whole = self.estimate(task, size)
        if not (whole.is_partial and task.parts[1:] and size <= SMALL_STRETCH_BYTES):
            return [whole]
        pieces: list[Task] = []
        for part in task.parts:
            fits = pieces and pieces[-1].size + part.size <= task.size // PIECES
            last = pieces.pop() if fits else Task((), 0)
            pieces.append(Task((*last.parts, part), last.size + part.size))
        return [self.estimate(piece, piece.size * size // task.size) for piece in pieces]

    def estimate(self, task: Task, size: int) -> _Estimate:
        """What `size` bytes like those of the task would give."""
        enough = min(READ_BYTES, READ_BYTES * SMALL_STRETCH_BYTES // max(size, 1))
        stored = read = 0
        small, found = [], []
        for batch in self._run.inputs.batches(task, self._run.conversion.added_row_bytes):
            if (sample := _thinned(batch)) is batch:
                small.append(batch)
            else:
                found.append(self._scaled(sample, batch))
            stored, read = stored + batch.input_bytes, read + size_of(batch.table)
            if read >= (enough if stored >= LEAST_STORED_BYTES else MOST_READ_BYTES):
                break
        scale = size / stored if stored else 1
        tokens, written = np.sum([*found, self._written(small)], axis=0) * scale
        return _Estimate(tokens, written, read >= enough and stored < task.size)

    def _scaled(self, sample: Batch, batch: Batch) -> tuple[float, float]:
        """A few scattered rows compress worse, so one batch of each kind is converted whole."""
        scale = size_of(batch.table) / max(size_of(sample.table), 1)
        tokens, size = self._written([sample])
        kind = round(math.log((size + 1) / (tokens + 1), ALIKE))
        if kind in self._corrections:
            return tokens * scale, size * scale * self._corrections[kind]
        whole = self._written([batch])
        self._corrections[kind] = whole[1] / max(size * scale, 1)
        return whole

    def _written(self, batches: list[Batch]) -> tuple[float, float]:
        """The tokens, and the bytes of output."""
        sinks = [io.BytesIO() for _ in formats.FORMATS[self._run.options["format"]].writes]
        rows = (RowRange(each, 0, len(each.table) + len(each.unreadable), 0) for each in batches)
        totals = self._run.write(rows, sinks, io.BytesIO, ignore, overlaps=False)
        return totals.tokens, sum(len(sink.getbuffer()) for sink in sinks)


def _thinned(batch: Batch) -> Batch:
    """Rows from all over it."""
    table = batch.table
    step = min(size_of(table) // CONVERTED_BYTES, len(table) // 64)
    if step < 2 or batch.unreadable:
        return batch
    # Rows may take turns, as titles and bodies do, so each step has an offset of its own.
    starts = np.arange(0, len(table) - step + 1, step)
    rows = pa.array(starts + np.random.default_rng(0).integers(step, size=len(starts)))
    columns = [take_rows(column, rows) for column in table.columns]
    return Batch(pa.table(columns, schema=table.schema), lambda row: batch.place(rows[row].as_py()))
