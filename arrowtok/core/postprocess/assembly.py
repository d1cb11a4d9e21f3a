"""Lays out the finished rows, and fills each column that was asked for.

A row is a few runs: each special token, each text's span, and the padding. A column repeats one
constant over each run, and then has the texts' values copied over their runs.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowtok.core.columns import results
from arrowtok.core.columns.layout import Column, Mask, lengths_to_offsets
from arrowtok.core.jobs.work import Tokens
from arrowtok.core.postprocess.overflow import Spans
from arrowtok.core.postprocess.shape import PaddingRule, Shape
from arrowtok.core.postprocess.templates import Content, Special, Trim
from arrowtok.kernels.arrays import Int32s, Int64s, frozen
from arrowtok.kernels.tokens.runs import copy_runs

NO_WORD = -1


class Assembly:
    """The layout of the output rows, with a method that computes each column's flat values.

    `sources` gives each output row's index in `tokens` and `valid`. `text_spans` has an entry for
    each Content slot.
    """

    def __init__(
        self,
        shape: Shape,
        tokens: Sequence[Tokens],
        sources: Int64s,
        text_spans: list[Spans],
        valid: Mask | None,
    ) -> None:
        self._shape, self._tokens = shape, tokens
        self._valid = None if valid is None else valid[sources]
        # Runs are numbered across a row: left padding, the slots, right padding.
        self._runs = np.zeros((len(sources), len(shape.slots) + 2), np.int64)
        self._runs[:, 1:-1] = 1
        self._contents = []
        runs = [(run, slot) for run, slot in enumerate(shape.slots, 1) if isinstance(slot, Content)]
        for (run, slot), spans in zip(runs, text_spans, strict=True):
            starts = spans.starts + lengths_to_offsets(tokens[slot.sequence].counts)[sources]
            self._contents.append((run, slot, spans._replace(starts=starts)))
            self._runs[:, run] = spans.lengths
        if shape.padding:
            self._pad(shape.padding)
        if self._valid is not None:
            self._runs[~self._valid] = 0
        offsets = lengths_to_offsets(self._runs.ravel())
        self._run_starts = offsets[:-1].reshape(self._runs.shape)
        self._total = offsets.item(-1)
        self._lengths = np.diff(offsets[:: self._runs.shape[1]])

    def _pad(self, padding: PaddingRule) -> None:
        lengths = self._runs.sum(axis=1)
        target = lengths.max(initial=0) if padding.length is None else padding.length
        missing = np.maximum(target + -target % padding.multiple - lengths, 0)
        padding.check_memory(int(missing.sum()))
        self._runs[:, 0 if padding.side == "left" else -1] = missing

    def column(self, name: str) -> Column:
        """Builds a list column from the method of the same name."""
        return results.list_column(getattr(self, name)(), self._lengths, self._valid)

    def input_ids(self) -> pa.Array:
        pad = self._shape.padding.id if self._shape.padding else 0
        ids = [slot.id if isinstance(slot, Special) else 0 for slot in self._shape.slots]
        values = self._expand_runs(self._constants(ids, pad, np.int32))
        return results.int32_array(self._copy_texts(values, lambda tokens: tokens.ids))

    def token_type_ids(self) -> pa.Array:
        types = [slot.type_id for slot in self._shape.slots]
        constants = self._constants(types, 0, np.int8 if max(types, default=0) < 128 else np.int32)
        for run, slot, spans in self._contents:
            constants[spans.numbers > 0, run] = slot.overflow_type_id
        return pa.array(self._expand_runs(constants))

    def attention_mask(self) -> pa.Array:
        return pa.array(
            self._expand_runs(self._constants([1] * len(self._shape.slots), 0, np.int8))
        )

    def special_tokens_mask(self) -> pa.Array:
        flags = [int(isinstance(slot, Special)) for slot in self._shape.slots]
        return pa.array(self._expand_runs(self._constants(flags, 1, np.int8)))

    def word_ids(self) -> pa.Array:
        words = self._copy_texts(np.full(self._total, NO_WORD, np.int32), lambda t: t.words)
        return pa.array(words, mask=words == NO_WORD)

    def sequence_ids(self) -> pa.Array:
        slot_values = [s.sequence if isinstance(s, Content) else NO_WORD for s in self._shape.slots]
        sequences = self._expand_runs(self._constants(slot_values, NO_WORD, np.int8))
        return pa.array(sequences, mask=sequences == NO_WORD)

    def offset_mapping(self) -> pa.Array:
        offsets = self._copy_texts(np.zeros((self._total, 2), np.int32), lambda t: t.spans)
        for run, slot, spans in self._contents:
            if slot.trims:
                blanks = np.zeros_like(offsets)
                self._copy_spans(self._tokens[slot.sequence].blanks, spans, blanks, run)
                firsts = self._run_starts[self._runs[:, run] > 0, run]
                for trim in slot.trims:
                    _trim(offsets, blanks, firsts, trim)
        return pa.FixedSizeListArray.from_arrays(results.int32_array(offsets.ravel()), 2)

    def _constants(self, slot_values: list[int], pad_value: int, dtype: type) -> NDArray[Any]:
        constants: NDArray[Any] = np.empty(self._runs.shape, dtype)
        constants[:] = [pad_value, *slot_values, pad_value]
        return constants

    def _expand_runs(self, constants: NDArray[Any]) -> NDArray[Any]:
        return constants.ravel().repeat(self._runs.ravel())

    def _copy_texts(self, values: Int32s, field: Callable[[Tokens], Int32s]) -> Int32s:
        for run, slot, spans in self._contents:
            self._copy_spans(field(self._tokens[slot.sequence]), spans, values, run)
        return values

    def _copy_spans(self, source: Int32s, spans: Spans, target: Int32s, run: int) -> None:
        width = 2 if target.ndim == 2 else 1
        starts, lengths, run_starts = spans.starts, self._runs[:, run], self._run_starts[:, run]
        flat = frozen(source.ravel())
        copy_runs(flat, starts * width, lengths * width, target.ravel(), run_starts * width)


def _trim(offsets: Int32s, blanks: Int32s, firsts: Int64s, trim: Trim) -> None:
    """Takes each token's leading and trailing blanks out of its offsets, in place."""
    (begins, ends), (leading, trailing) = offsets.T, blanks.T
    if trim.keeps_prefix_space:
        is_first = begins == 0
        is_first[firsts] |= trim.sees_first_token
        leading = np.where(is_first & (leading == 1), 0, leading)
    np.copyto(begins, np.minimum(begins + leading, ends), where=leading > 0)
    np.copyto(ends, np.maximum(ends - trailing, begins), where=(trailing > 0) & (ends >= trailing))
