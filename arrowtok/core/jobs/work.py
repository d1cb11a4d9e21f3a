"""What a worker does with one job, on whichever backend it runs."""

from typing import NamedTuple

import numpy as np

from arrowtok.core.columns.id_buffer import IdBuffer
from arrowtok.core.jobs.planner import Job, Part
from arrowtok.engine.pipeline import Pipeline
from arrowtok.engine.worker import NOTHING, Operation
from arrowtok.errors import RowError
from arrowtok.kernels.arrays import Int32s, Int64s


class Tokens(NamedTuple):
    """`counts` has an entry for each row, the others for each token. Only a trace has them all."""

    counts: Int64s
    ids: Int32s = NOTHING
    spans: Int32s = NOTHING
    words: Int32s = NOTHING
    blanks: Int32s = NOTHING


def joined(pieces: list[Tokens]) -> Tokens:
    if len(pieces) == 1:
        return pieces[0]
    if not pieces:
        return Tokens(np.empty(0, np.int64))
    return Tokens(*map(np.concatenate, zip(*pieces, strict=True)))


def buffer_for(operation: Operation, size: int, rows: int, ids_per_byte: float) -> IdBuffer:
    if operation.kind != "encode":
        return IdBuffer(0, 0)
    return IdBuffer(
        size, size * ids_per_byte + rows * (len(operation.before) + len(operation.after))
    )


def buffer_for_job(operation: Operation, job: Job, ids_per_byte: float) -> IdBuffer:
    size = rows = 0
    for part in job:
        size, rows = size + part.size, rows + part.rows
    return buffer_for(operation, size, rows, ids_per_byte)


def run_job(pipeline: Pipeline, operation: Operation, job: Job, out: IdBuffer) -> Tokens:
    """Each fragment of a row gets a count of its own. The ids of "encode" go to `out` alone."""
    pieces = []
    for part in job:
        try:
            pieces.append(run_part(pipeline, operation, part, out))
        except RowError as error:
            raise error.moved(part.first_row) from None
    return joined(pieces)


def run_part(pipeline: Pipeline, operation: Operation, part: Part, out: IdBuffer) -> Tokens:
    if operation.kind == "count":
        return Tokens(pipeline.count(part.texts, operation.split_special_tokens) - part.repeated)
    if operation.kind == "trace":
        return Tokens(*pipeline.trace(part.texts, operation.split_special_tokens))
    if not part.opens:
        operation = operation._replace(before=())
    if not part.closes:
        operation = operation._replace(after=())
    start = out.used
    out.bytes_later -= part.size
    counts = pipeline.run(operation, part.texts, out)
    if part.repeated:
        out.array[start : out.used - part.repeated] = out.array[start + part.repeated : out.used]
        out.used -= part.repeated
        counts = counts - part.repeated
    return Tokens(counts)
