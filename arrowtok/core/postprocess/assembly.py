"""Lays out the finished rows, and fills each column that was asked for.

A row is a few runs: each special token, each text's window, and the padding. A column repeats one
constant over each run, and then has the texts' own values copied over their runs.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowtok.core.columns import results
from arrowtok.core.columns.layout import Column, Mask, offsets_of
from arrowtok.core.jobs.work import Tokens
from arrowtok.core.postprocess.overflow import Window
from arrowtok.core.postprocess.shape import Padding, Shape
from arrowtok.core.postprocess.templates import Content, Special, Trim
from arrowtok.kernels.arrays import Int32s, Int64s, frozen
from arrowtok.kernels.tokens.runs import copy_runs

NO_WORD = -1


class Assembly:
    def __init__(
        self,
        shape: Shape,
        tokens: Sequence[Tokens],
        sources: Int64s,
        windows: list[Window],
        valid: Mask | None,
    ) -> None:
        """`sources` gives each row's place in `tokens` and `valid`. Each Content has a window."""
        self._shape, self._tokens = shape, tokens
        self._valid = None if valid is None else valid[sources]
        # Runs are numbered across a row: left padding, the slots, right padding.
        self._runs = np.zeros((len(sources), len(shape.slots) + 2), np.int64)
        self._runs[:, 1:-1] = 1
        self._contents = []
        runs = [(run, slot) for run, slot in enumerate(shape.slots, 1) if isinstance(slot, Content)]
        for (run, slot), window in zip(runs, windows, strict=True):
            starts = window.starts + offsets_of(tokens[slot.sequence].counts)[sources]
            self._contents.append((run, slot, window._replace(starts=starts)))
            self._runs[:, run] = window.lengths
        if shape.padding:
            self._pad(shape.padding)
        if self._valid is not None:
            self._runs[~self._valid] = 0
        offsets = offsets_of(self._runs.ravel())
        self._places = offsets[:-1].reshape(self._runs.shape)
        self._total = offsets.item(-1)
        self._lengths = np.diff(offsets[:: self._runs.shape[1]])

    def _pad(self, padding: Padding) -> None:
        lengths = self._runs.sum(axis=1)
        target = lengths.max(initial=0) if padding.length is None else padding.length
        missing = np.maximum(target + -target % padding.multiple - lengths, 0)
        padding.require_room(int(missing.sum()))
        self._runs[:, 0 if padding.side == "left" else -1] = missing

    def column(self, name: str) -> Column:
        """Each column's values come from the method of that name."""
        return results.lists(getattr(self, name)(), self._lengths, self._valid)

    def input_ids(self) -> pa.Array:
        pad = self._shape.padding.id if self._shape.padding else 0
        ids = [slot.id if isinstance(slot, Special) else 0 for slot in self._shape.slots]
        values = self._repeated(self._constants(ids, pad, np.int32))
        return results.int32s(self._with_texts(values, lambda tokens: tokens.ids))

    def token_type_ids(self) -> pa.Array:
        types = [slot.type_id for slot in self._shape.slots]
        constants = self._constants(types, 0, np.int8 if max(types, default=0) < 128 else np.int32)
        for run, slot, window in self._contents:
            constants[window.numbers > 0, run] = slot.overflow_type_id
        return pa.array(self._repeated(constants))

    def attention_mask(self) -> pa.Array:
        return pa.array(self._repeated(self._constants([1] * len(self._shape.slots), 0, np.int8)))

    def special_tokens_mask(self) -> pa.Array:
        flags = [int(isinstance(slot, Special)) for slot in self._shape.slots]
        return pa.array(self._repeated(self._constants(flags, 1, np.int8)))

    def word_ids(self) -> pa.Array:
        words = self._with_texts(np.full(self._total, NO_WORD, np.int32), lambda t: t.words)
        return pa.array(words, mask=words == NO_WORD)

    def sequence_ids(self) -> pa.Array:
        own = [
            slot.sequence if isinstance(slot, Content) else NO_WORD for slot in self._shape.slots
        ]
        sequences = self._repeated(self._constants(own, NO_WORD, np.int8))
        return pa.array(sequences, mask=sequences == NO_WORD)

    def offset_mapping(self) -> pa.Array:
        spans = self._with_texts(np.zeros((self._total, 2), np.int32), lambda t: t.spans)
        for run, slot, window in self._contents:
            if slot.trims:
                blanks = np.zeros_like(spans)
                self._copy(self._tokens[slot.sequence].blanks, window, blanks, run)
                firsts = self._places[self._runs[:, run] > 0, run]
                for trim in slot.trims:
                    _trim(spans, blanks, firsts, trim)
        return pa.FixedSizeListArray.from_arrays(results.int32s(spans.ravel()), 2)

    def _constants(self, of_slots: list[int], of_padding: int, dtype: type) -> NDArray[Any]:
        constants: NDArray[Any] = np.empty(self._runs.shape, dtype)
        constants[:] = [of_padding, *of_slots, of_padding]
        return constants

    def _repeated(self, constants: NDArray[Any]) -> NDArray[Any]:
        return constants.ravel().repeat(self._runs.ravel())

    def _with_texts(self, values: Int32s, field: Callable[[Tokens], Int32s]) -> Int32s:
        for run, slot, window in self._contents:
            self._copy(field(self._tokens[slot.sequence]), window, values, run)
        return values

    def _copy(self, source: Int32s, window: Window, target: Int32s, run: int) -> None:
        width = 2 if target.ndim == 2 else 1
        starts, lengths, places = window.starts, self._runs[:, run], self._places[:, run]
        flat = frozen(source.ravel())
        copy_runs(flat, starts * width, lengths * width, target.ravel(), places * width)


def _trim(spans: Int32s, blanks: Int32s, firsts: Int64s, trim: Trim) -> None:
    """Takes each token's leading and trailing blanks out of its span, in place."""
    (begins, ends), (leading, trailing) = spans.T, blanks.T
    if trim.keeps_prefix_space:
        is_first = begins == 0
        is_first[firsts] |= trim.sees_first_token
        leading = np.where(is_first & (leading == 1), 0, leading)
    np.copyto(begins, np.minimum(begins + leading, ends), where=leading > 0)
    np.copyto(ends, np.maximum(ends - trailing, begins), where=(trailing > 0) & (ends >= trailing))
