"""From columns of text to finished columns: read, run, choose the windows, assemble."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import compute as pc
from arrowtok.core.columns import results, texts
from arrowtok.core.columns.id_buffer import IdBuffer
from arrowtok.core.columns.layout import Column, Mask
from arrowtok.core.columns.tables import SOURCE_ROW
from arrowtok.core.jobs.runner import Runner
from arrowtok.core.jobs.work import Tokens
from arrowtok.core.postprocess import overflow, pretokenized
from arrowtok.core.postprocess.assembly import Assembly
from arrowtok.core.postprocess.pretruncation import Clipper
from arrowtok.core.postprocess.shape import Shape
from arrowtok.engine.pipeline import Pipeline
from arrowtok.engine.window import Texts
from arrowtok.engine.worker import Operation
from arrowtok.errors import InputError, RowError
from arrowtok.kernels.arrays import Int64s

_INT64 = pa.int64()


class Input(NamedTuple):
    column: Column
    name: str | None = None


def encode(runner: Runner, shape: Shape, inputs: list[Input]) -> dict[str, Column]:
    """`inputs` is the text, and perhaps its pair."""
    if not shape.is_plain:
        return _shaped(runner, shape, inputs)
    tokens, valid = _run(runner, shape, shape.operation, inputs[0])
    if shape.trailing_eos is not None:
        tokens = _without_doubled_eos(tokens, len(shape.operation.before))
    return {"input_ids": results.lists(results.int32s(tokens.ids), tokens.counts, valid)}


def count(runner: Runner, shape: Shape, given: Input) -> Column:
    if not shape.is_framed:
        return pc.list_value_length(encode(runner, shape, [given])["input_ids"]).cast(pa.int64())
    tokens, valid = _run(runner, shape, shape.operation._replace(kind="count"), given)
    counts = tokens.counts + len(shape.operation.before + shape.operation.after)
    return pa.array(counts, mask=None if valid is None else ~valid)


def encode_few(pipeline: Pipeline, shape: Shape, few: Texts) -> Column:
    out = IdBuffer(len(few.data), 0)
    counts = pipeline.run(shape.operation, few, out)
    return results.lists(results.int32s(out.finish()), counts, None)


def count_few(pipeline: Pipeline, shape: Shape, few: Texts) -> Column:
    counts = pipeline.run(shape.operation, few, IdBuffer(len(few.data), 0))
    return pa.Array.from_buffers(_INT64, len(counts), [None, pa.py_buffer(counts)], 0)


def _run(
    runner: Runner, shape: Shape, operation: Operation, given: Input, clipper: Clipper | None = None
) -> tuple[Tokens, Mask | None]:
    try:
        if shape.options["is_split_into_words"]:
            return pretokenized.run(runner, operation, given.column, shape.options)
        column = texts.read(given.column)
        if clipper:
            column = clipper.clipped(column)
        return runner.run(
            column, operation, shape.options["n_jobs"], shape.options["backend"]
        ), column.valid
    except RowError as error:
        raise error.moved(place="" if given.name is None else f"column {given.name!r}") from None


def _without_doubled_eos(tokens: Tokens, opening: int) -> Tokens:
    rows = np.flatnonzero(tokens.counts > opening + 1)
    lasts = tokens.counts.cumsum()[rows] - 1
    is_doubled = tokens.ids[lasts - 1] == tokens.ids[lasts]
    if not is_doubled.any():
        return tokens
    tokens.counts[rows[is_doubled]] -= 1
    return Tokens(tokens.counts, np.delete(tokens.ids, lasts[is_doubled]))


def _shaped(runner: Runner, shape: Shape, inputs: list[Input]) -> dict[str, Column]:
    if len({len(given.column) for given in inputs}) > 1:
        sizes = " and ".join(str(len(given.column)) for given in inputs)
        raise InputError(f"texts and their pairs must have as many rows, not {sizes}")
    clipper = _clipper(runner, shape)
    tokens, masks = zip(
        *(_run(runner, shape, shape.operation, i, clipper) for i in inputs), strict=True
    )
    nullable = [mask for mask in masks if mask is not None]
    valid = np.logical_and.reduce(nullable) if nullable else None
    counts = deciding = _usable_counts(tokens, valid, shape)
    if clipper and clipper.has_clipped and _depends_on_whole_lengths(counts, shape):
        operation = shape.operation._replace(kind="count")
        whole = [_run(runner, shape, operation, given)[0].counts for given in inputs]
        deciding = [
            np.where(usable > 0, usable + full - own.counts, 0)
            for usable, full, own in zip(counts, whole, tokens, strict=True)
        ]
    kept = overflow.kept_lengths(deciding, shape.truncating)
    rows, shares = overflow.windows_of(counts, kept, shape.truncating, shape.sequences)
    assembly = Assembly(shape, tokens, rows, shares, valid)
    columns = {name: assembly.column(name) for name in ["input_ids", *shape.columns]}
    if shape.options["return_overflowing_tokens"]:
        columns[SOURCE_ROW] = pa.array(rows, pa.int64())
    return columns


def _usable_counts(tokens: Sequence[Tokens], valid: Mask | None, shape: Shape) -> list[Int64s]:
    """No tokens for a null row, nor the EOS that ends a text if append_eos gives it anyway."""
    counts = [own.counts.copy() for own in tokens]
    if shape.trailing_eos is not None:
        last, ids = counts[shape.sequences[-1]], tokens[shape.sequences[-1]].ids
        rows = np.flatnonzero(last)
        last[rows] -= ids[last.cumsum()[rows] - 1] == shape.trailing_eos
    return counts if valid is None else [own * valid for own in counts]


def _clipper(runner: Runner, shape: Shape) -> Clipper | None:
    rule = shape.truncating
    # Offsets and words count from the start of a text, so then that start must be read.
    if rule is None or rule.overflows or (rule.side == "left" and shape.operation.kind == "trace"):
        return None
    if shape.options["is_split_into_words"]:
        return None
    # A clipped text must still be too long, even after an EOS at its end is dropped.
    return Clipper(runner.pipeline, rule.room + 2, rule.side, shape.operation.split_special_tokens)


def _depends_on_whole_lengths(counts: list[Int64s], shape: Shape) -> bool:
    """Two texts that are both too long share the room, and an odd token goes to the longer."""
    rule = shape.truncating
    if rule is None or len(counts) == 1 or rule.strategy != "longest_first":
        return False
    return rule.room % 2 == 1 and bool((np.minimum(*counts) > rule.room).any())
