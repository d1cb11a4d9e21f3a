"""A dry run: the plan, the first row, and estimates from samples of all the inputs."""

import io
from collections.abc import Iterator
from pathlib import PurePath

import numpy as np
import pyarrow as pa

from arrowtok import formats
from arrowtok.columns.layout import size_of
from arrowtok.columns.tables import take_rising
from arrowtok.corpus.inputs import Inputs
from arrowtok.corpus.outputs import SingleFile
from arrowtok.corpus.rows import RowRange
from arrowtok.corpus.run import Run
from arrowtok.corpus.shards import Shards
from arrowtok.corpus.summary import Preview, ignore
from arrowtok.corpus.tasks import Part, Task
from arrowtok.formats.base import Batch

SHOWN_TOKENS = 64
STRETCHES = 32
LEAST_STRETCH_BYTES = 2 << 20
READ_BYTES = 24 << 20  # in memory, of each stretch
CONVERTED_BYTES = 256 << 10  # of each batch that is read
PASSED_BYTES = 128 << 20  # of a compressed file, on the way to a stretch


def preview(run: Run, inputs: Inputs, output: SingleFile | Shards) -> Preview:
    tasks, tasks_done = output.planned(run)
    run = run.with_options(n_jobs=1)
    tokens, size = np.sum([_estimate(run, *each) for each in _stretches(inputs)], axis=0)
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
        estimated_tokens=round(tokens),
        estimated_bytes=round(size),
    )


def first_row(run: Run) -> tuple[list[int], list[str]]:
    """Its first ids, and the text of each if there is a tokenizer."""
    with run.rows(None) as rows:
        first = next(filter(len, (run.convert(each).table for each in rows.take())), None)
    ids = [] if first is None else (first[run.options.ids_column][0].as_py() or [])[:SHOWN_TOKENS]
    encoder = run.conversion.encoder
    return ids, encoder.decode([[id] for id in ids]).to_pylist() if ids and encoder else []


def size_per_token(run: Run) -> float:
    """In the output, for rows that are alike throughout."""
    tokens, size = _estimate(run, run.inputs.whole(), run.inputs.size)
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


def _estimate(run: Run, task: Task, size: int) -> tuple[float, float]:
    """The tokens and the bytes of output that `size` bytes like those of the task would give."""
    stored = read = kept = 0

    def thinned(batches: Iterator[Batch]) -> Iterator[RowRange]:
        nonlocal stored, read, kept
        for batch in batches:
            sample = _thinned(batch)
            stored, read = stored + batch.input_bytes, read + size_of(batch.table)
            kept += size_of(sample.table)
            yield RowRange(sample, 0, len(sample.table) + len(sample.unreadable), 0)
            if read >= min(READ_BYTES, READ_BYTES * (LEAST_STRETCH_BYTES << 2) // max(size, 1)):
                return

    sinks = [io.BytesIO() for _ in formats.FORMATS[run.options.format].writes]
    batches = run.inputs.batches(task, run.conversion.added_row_bytes)
    totals = run.write(thinned(batches), sinks, io.BytesIO, ignore, overlaps=False)
    scale = (size / stored if stored else 1) * (read / kept if kept else 1)
    return totals.tokens * scale, sum(len(sink.getbuffer()) for sink in sinks) * scale


def _thinned(batch: Batch) -> Batch:
    """Evenly spaced rows."""
    table = batch.table
    step = min(size_of(table) // CONVERTED_BYTES, len(table) // 64)
    if step < 2 or batch.unreadable:
        return batch
    rows = pa.array(np.arange(0, len(table), step))
    columns = [take_rising(column, rows) for column in table.columns]
    return Batch(pa.table(columns, schema=table.schema), lambda row: batch.place(row * step))
