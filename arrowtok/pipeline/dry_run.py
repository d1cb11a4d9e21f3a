"""A dry run: the plan, the first row, and estimates from samples of all the inputs."""

import io
import math
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from arrowtok.core.columns.layout import size_in_bytes
from arrowtok.core.columns.tables import take_rows
from arrowtok.core.options.values import ids_column
from arrowtok.io import formats
from arrowtok.io.formats.interfaces import Batch
from arrowtok.io.inputs.corpus import Inputs
from arrowtok.io.tasks import FileRange, Task
from arrowtok.pipeline.outputs.base import StoredOutput
from arrowtok.pipeline.rows import RowRange
from arrowtok.pipeline.run import FileRun, Run
from arrowtok.shards.summary import Preview, no_report

SHOWN_TOKENS = 64
STRATA = 32  # the even ranges of the corpus, each of which is sampled
MIN_STRATUM_BYTES = 2 << 20
SMALL_STRATUM_BYTES = 8 << 20  # such a stratum is read whole, unless it expands a lot
SUBSTRATA = 8  # of a small stratum that expands a lot
READ_BYTES, MAX_READ_BYTES = 24 << 20, 96 << 20  # in memory, of each stratum
MIN_STORED_BYTES = 512 << 10  # a decompressor reads ahead, so less would tell little
CONVERTED_BYTES = 256 << 10  # of each batch that is read
ALIKE = 1.2  # samples are alike if their output for a token is within this factor
MAX_SKIPPED_BYTES = 128 << 20  # of a compressed file, on the way to a stratum


class _Estimate(NamedTuple):
    tokens: float
    size: float  # of the output
    is_partial: bool  # the end of the stratum was not read


def preview(run: FileRun, output: StoredOutput) -> Preview:
    """Plans a run over files and estimates its output, and writes nothing."""
    inputs, (tasks, tasks_done) = run.inputs, output.count_tasks(run)
    run = run.with_options(n_jobs=1)
    sampler = _Sampler(run)
    estimates = [e for stratum in _stratify(inputs) for e in sampler.estimate_stratum(*stratum)]
    ids, first_tokens = preview_first_row(run)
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
        estimated_tokens=round(sum(estimate.tokens for estimate in estimates)),
        estimated_bytes=round(sum(estimate.size for estimate in estimates)),
    )


def preview_first_row(run: Run) -> tuple[list[int], list[str]]:
    """The first ids of a run's first row, and the text of each if there is a tokenizer."""
    with run.read(run.inputs.single_task()) as rows:
        first = next(filter(len, (run.convert(taken).table for taken in rows.take())), None)
    ids = [] if first is None else (first[ids_column(run.options)][0].as_py() or [])[:SHOWN_TOKENS]
    encoder = run.conversion.encoder
    return ids, encoder.decode([[id] for id in ids]).to_pylist() if ids and encoder else []


def estimate_bytes_per_token(run: Run) -> float:
    """Estimates the output's bytes for each token, for rows that are alike throughout."""
    tokens, size, _ = _Sampler(run).estimate(run.inputs.single_task(), run.inputs.size)
    return size / tokens if tokens else 0


def _stratify(inputs: Inputs) -> list[tuple[Task, int]]:
    """Divides the corpus into tasks of one type of file each, with the bytes they stand for."""
    found: list[tuple[Task, int]] = []
    for task in inputs.plan(max(inputs.size // STRATA, MIN_STRATUM_BYTES)):
        by_type: dict[tuple[str | None, str], list[FileRange]] = {}
        for file_range in task.parts:
            entry = inputs.entries[file_range.file]
            if file_range.origin != file_range.start and entry.size > MAX_SKIPPED_BYTES:
                found[-1] = found[-1][0], found[-1][1] + file_range.size
            else:
                ending = PurePath(entry.name).suffix.lower()
                key = (
                    formats.detect_by_name(entry.name),
                    ending if ending in formats.COMPRESSION_SUFFIXES else "",
                )
                by_type.setdefault(key, []).append(file_range)
        for ranges in by_type.values():
            size = sum(file_range.size for file_range in ranges)
            found.append((Task(tuple(ranges), size), size))
    return found


class _Sampler:
    """Estimates the tokens and the output bytes of tasks, by converting some of their rows."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._corrections: dict[int, float] = {}  # to the size of a sample's output, by bucket

    def estimate_stratum(self, task: Task, size: int) -> list[_Estimate]:
        """Estimates a stratum, in parts if files that expand a lot would stand for later ones."""
        whole = self.estimate(task, size)
        if not (whole.is_partial and task.parts[1:] and size <= SMALL_STRATUM_BYTES):
            return [whole]
        substrata: list[Task] = []
        for file_range in task.parts:
            fits = substrata and substrata[-1].size + file_range.size <= task.size // SUBSTRATA
            last = substrata.pop() if fits else Task((), 0)
            substrata.append(Task((*last.parts, file_range), last.size + file_range.size))
        return [self.estimate(sub, sub.size * size // task.size) for sub in substrata]

    def estimate(self, task: Task, size: int) -> _Estimate:
        """Estimates what `size` bytes like those of the task would give."""
        enough = min(READ_BYTES, READ_BYTES * SMALL_STRATUM_BYTES // max(size, 1))
        stored = read = 0
        small, found = [], []
        for batch in self._run.inputs.batches(task, self._run.conversion.added_row_bytes):
            if (sample := _sample_rows(batch)) is batch:
                small.append(batch)
            else:
                found.append(self._scale_up(sample, batch))
            stored, read = stored + batch.input_bytes, read + size_in_bytes(batch.table)
            if read >= (enough if stored >= MIN_STORED_BYTES else MAX_READ_BYTES):
                break
        scale = size / stored if stored else 1
        tokens, written = np.sum([*found, self._measure(small)], axis=0) * scale
        return _Estimate(tokens, written, read >= enough and stored < task.size)

    def _scale_up(self, sample: Batch, batch: Batch) -> tuple[float, float]:
        """Scales the tokens and bytes of a sample up to its batch.

        Scattered rows compress worse, so the first batch of each bucket is converted whole.
        """
        scale = size_in_bytes(batch.table) / max(size_in_bytes(sample.table), 1)
        tokens, size = self._measure([sample])
        bucket = round(math.log((size + 1) / (tokens + 1), ALIKE))
        if bucket in self._corrections:
            return tokens * scale, size * scale * self._corrections[bucket]
        whole = self._measure([batch])
        self._corrections[bucket] = whole[1] / max(size * scale, 1)
        return whole

    def _measure(self, batches: list[Batch]) -> tuple[float, float]:
        """Writes batches to memory, and returns the tokens and the bytes of output."""
        sinks = [io.BytesIO() for _ in formats.FORMATS[self._run.options["format"]].writes]
        totals = self._run.write(map(RowRange.of, batches), sinks, io.BytesIO, no_report)
        return totals.tokens, sum(len(sink.getbuffer()) for sink in sinks)


def _sample_rows(batch: Batch) -> Batch:
    """Takes rows from all over a large batch. A small batch is returned as it is."""
    table = batch.table
    step = min(size_in_bytes(table) // CONVERTED_BYTES, len(table) // 64)
    if step < 2 or batch.unreadable:
        return batch
    # Rows may take turns, as titles and bodies do, so each step has an offset of its own.
    starts = np.arange(0, len(table) - step + 1, step)
    rows = pa.array(starts + np.random.default_rng(0).integers(step, size=len(starts)))
    columns = [take_rows(column, rows) for column in table.columns]
    return Batch(pa.table(columns, schema=table.schema), lambda row: batch.place(rows[row].as_py()))
