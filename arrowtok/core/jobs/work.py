"""What a worker does with one job, on whichever backend it runs."""

import math
from typing import NamedTuple

import numpy as np

from arrowtok.core.columns.id_buffer import IdBuffer
from arrowtok.core.jobs.planner import Job, TextRange
from arrowtok.engine.engine import Engine
from arrowtok.engine.worker import EMPTY_ARRAY, Operation
from arrowtok.errors import RowError
from arrowtok.kernels.arrays import Int32s, Int64s


class Tokens(NamedTuple):
    """The engine's output for some rows: a count for each row, and flat arrays by token.

    Only the operation "offsets" fills all the arrays.
    """

    counts: Int64s
    ids: Int32s = EMPTY_ARRAY
    spans: Int32s = EMPTY_ARRAY
    words: Int32s = EMPTY_ARRAY
    blanks: Int32s = EMPTY_ARRAY


def concat(results: list[Tokens]) -> Tokens:
    if len(results) == 1:
        return results[0]
    if not results:
        return Tokens(np.empty(0, np.int64))
    fields = zip(*results, strict=True)
    return Tokens(*(np.concatenate(f) if any(map(len, f)) else f[0] for f in fields))


def make_buffer(
    operation: Operation, size: int, rows: int, ids_per_byte: float, trusted_bytes: float = math.inf
) -> IdBuffer:
    """Allocates the ids for `size` bytes of text. Only the operation "encode" needs any."""
    if operation.kind != "encode":
        return IdBuffer(0, 0)
    special_ids = rows * len(operation.before + operation.after)
    return IdBuffer(size, size * ids_per_byte + special_ids, trusted_bytes)


def make_job_buffer(operation: Operation, job: Job, ids_per_byte: float) -> IdBuffer:
    size = rows = 0
    for text_range in job:
        size, rows = size + text_range.size, rows + text_range.rows
    return make_buffer(operation, size, rows, ids_per_byte)


def run_apart(engine: Engine, operation: Operation, job: Job, out: IdBuffer) -> Tokens:
    """Runs a job that has `out` to itself, and returns a result that holds its ids."""
    tokens = run_job(engine, operation, job, out)
    return Tokens(tokens.counts, out.array[: out.used]) if operation.kind == "encode" else tokens


def run_job(engine: Engine, operation: Operation, job: Job, out: IdBuffer) -> Tokens:
    """Runs a job, with a count for each row or fragment. "encode" writes its ids only to `out`."""
    results = []
    for text_range in job:
        try:
            results.append(run_range(engine, operation, text_range, out))
        except RowError as error:
            raise error.moved(text_range.first_row) from None
    return concat(results)


def run_range(engine: Engine, operation: Operation, text_range: TextRange, out: IdBuffer) -> Tokens:
    if operation.kind == "count":
        return Tokens(
            engine.count(text_range.texts, operation.split_special_tokens) - text_range.repeated
        )
    if operation.kind == "offsets":
        return Tokens(*engine.encode_with_offsets(text_range.texts, operation.split_special_tokens))
    if not text_range.opens:
        operation = operation._replace(before=())
    if not text_range.closes:
        operation = operation._replace(after=())
    start = out.used
    out.bytes_later -= text_range.size
    counts = engine.run(operation, text_range.texts, out)
    if text_range.repeated:
        out.array[start : out.used - text_range.repeated] = out.array[
            start + text_range.repeated : out.used
        ]
        out.used -= text_range.repeated
        counts = counts - text_range.repeated
    return Tokens(counts)
