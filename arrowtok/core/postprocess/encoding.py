"""Encodes columns of text to finished columns: read, run the engine, truncate and assemble."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import compute as pc
from arrowtok.core.columns import results, texts
from arrowtok.core.columns.id_buffer import IdBuffer
from arrowtok.core.columns.layout import Column, Mask
from arrowtok.core.columns.tables import IDS, SOURCE_ROW
from arrowtok.core.jobs.runner import Runner
from arrowtok.core.jobs.work import Tokens
from arrowtok.core.postprocess import overflow, pretokenized
from arrowtok.core.postprocess.assembly import Assembly
from arrowtok.core.postprocess.pretruncation import Clipper
from arrowtok.core.postprocess.shape import Shape
from arrowtok.engine.engine import Engine
from arrowtok.engine.interfaces import Texts
from arrowtok.engine.worker import Operation
from arrowtok.errors import InputError, RowError
from arrowtok.kernels.arrays import Int64s

_INT64 = pa.int64()


class Input(NamedTuple):
    """A column to encode, with its name for error messages."""

    column: Column
    name: str | None = None


def encode(runner: Runner, shape: Shape, inputs: list[Input]) -> dict[str, Column]:
    """Encodes a text column, and perhaps its pair, to the columns that `shape` asks for."""
    if not shape.skips_assembly:
        return _encode_and_assemble(runner, shape, inputs)
    tokens, valid = _run(runner, shape, shape.operation, inputs[0])
    if shape.trailing_eos is not None:
        tokens = _drop_doubled_eos(tokens, len(shape.operation.before))
    return {IDS: results.list_column(results.int32_array(tokens.ids), tokens.counts, valid)}


def count(runner: Runner, shape: Shape, text_input: Input) -> Column:
    """Counts the tokens that `encode` would give each row."""
    if not shape.is_engine_only:
        return pc.list_value_length(encode(runner, shape, [text_input])[IDS]).cast(pa.int64())
    tokens, valid = _run(runner, shape, shape.operation._replace(kind="count"), text_input)
    counts = tokens.counts + len(shape.operation.before + shape.operation.after)
    return pa.array(counts, mask=None if valid is None else ~valid)


def count_small_batch(engine: Engine, shape: Shape, batch: Texts) -> Column:
    counts = engine.run(shape.operation, batch, IdBuffer(len(batch.data), 0))
    return pa.Array.from_buffers(_INT64, len(counts), [None, pa.py_buffer(counts)], 0)


def _run(
    runner: Runner,
    shape: Shape,
    operation: Operation,
    text_input: Input,
    clipper: Clipper | None = None,
) -> tuple[Tokens, Mask | None]:
    try:
        if shape.options["is_split_into_words"]:
            return pretokenized.run(runner, operation, text_input.column, shape.options)
        column = texts.read(text_input.column)
        n_jobs, backend = shape.options["n_jobs"], shape.options["backend"]
        run = functools.partial(runner.run, operation=operation, n_jobs=n_jobs, backend=backend)
        return clipper.run(column, run) if clipper else run(column), column.valid
    except RowError as error:
        place = "" if text_input.name is None else f"column {text_input.name!r}"
        raise error.moved(place=place) from None


def _drop_doubled_eos(tokens: Tokens, prefix_length: int) -> Tokens:
    """Removes the appended EOS from each row whose text ends in EOS already."""
    rows = np.flatnonzero(tokens.counts > prefix_length + 1)
    lasts = tokens.counts.cumsum()[rows] - 1
    is_doubled = tokens.ids[lasts - 1] == tokens.ids[lasts]
    if not is_doubled.any():
        return tokens
    tokens.counts[rows[is_doubled]] -= 1
    return Tokens(tokens.counts, np.delete(tokens.ids, lasts[is_doubled]))


def _encode_and_assemble(runner: Runner, shape: Shape, inputs: list[Input]) -> dict[str, Column]:
    if len({len(text_input.column) for text_input in inputs}) > 1:
        sizes = " and ".join(str(len(text_input.column)) for text_input in inputs)
        raise InputError(f"texts and their pairs must have the same number of rows, not {sizes}")
    clipper = _make_clipper(runner, shape)
    tokens, masks = zip(
        *(_run(runner, shape, shape.operation, i, clipper) for i in inputs), strict=True
    )
    nullable = [mask for mask in masks if mask is not None]
    valid = np.logical_and.reduce(nullable) if nullable else None
    counts = full_counts = _usable_counts(tokens, valid, shape)
    if clipper and clipper.has_clipped and _depends_on_whole_lengths(counts, shape):
        operation = shape.operation._replace(kind="count")
        unclipped = [_run(runner, shape, operation, text_input)[0].counts for text_input in inputs]
        full_counts = [
            np.where(usable > 0, usable + full - clipped.counts, 0)
            for usable, full, clipped in zip(counts, unclipped, tokens, strict=True)
        ]
    kept = overflow.truncate_lengths(full_counts, shape.truncating)
    rows, spans = overflow.find_spans(counts, kept, shape.truncating, shape.sequences)
    assembly = Assembly(shape, tokens, rows, spans, valid)
    columns = {name: assembly.column(name) for name in [IDS, *shape.columns]}
    if shape.options["return_overflowing_tokens"]:
        columns[SOURCE_ROW] = pa.array(rows, pa.int64())
    return columns


def _usable_counts(tokens: Sequence[Tokens], valid: Mask | None, shape: Shape) -> list[Int64s]:
    """Counts each text's tokens, without null rows or a final EOS that append_eos adds anyway."""
    counts = [text.counts.copy() for text in tokens]
    if shape.trailing_eos is not None:
        last, ids = counts[shape.sequences[-1]], tokens[shape.sequences[-1]].ids
        rows = np.flatnonzero(last)
        last[rows] -= ids[last.cumsum()[rows] - 1] == shape.trailing_eos
    return counts if valid is None else [text_counts * valid for text_counts in counts]


def _make_clipper(runner: Runner, shape: Shape) -> Clipper | None:
    """Makes a Clipper if the ends of long rows can be dropped before encoding, or returns None."""
    rule = shape.truncating
    if rule is None or rule.overflows or shape.options["is_split_into_words"]:
        return None
    # Offsets and words count from the start of a text, so then that start must be read. And a
    # vocabulary with no unknown token may refuse the first character of a clipped text.
    if rule.side == "left" and (shape.operation.kind == "offsets" or runner.engine.model.can_fail):
        return None
    # A clipped text must still be too long, even after an EOS at its end is dropped.
    return Clipper(runner.engine, rule.room + 2, rule.side)


def _depends_on_whole_lengths(counts: list[Int64s], shape: Shape) -> bool:
    """Whether pairs need unclipped lengths: of two long texts, the longer gets an odd token."""
    rule = shape.truncating
    if rule is None or len(counts) == 1 or rule.strategy != "longest_first":
        return False
    return rule.room % 2 == 1 and bool((np.minimum(*counts) > rule.room).any())
