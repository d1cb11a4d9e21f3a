"""Decoders: from rows of ids to rows of text."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from arrowtok.engine.decoders import steps, tables, vocabulary
from arrowtok.engine.interfaces import Texts
from arrowtok.errors import RowError
from arrowtok.kernels.arrays import Bytes, Int32s, Int64s, frozen
from arrowtok.kernels.tokens.decode import FULL, MISSING, SLOT, SPECIAL, DecodeTable, decode_rows
from arrowtok.loading.spec import Spec

# Where a batch is sampled, as fractions of its length. An even stride could fall in step with
# rows of one length; multiples of the golden ratio cannot.
_SAMPLE = np.sort(np.arange(4096) * 0.6180339887498949 % 1)
_HEADROOM = 1.0625  # over the sample's estimate
_MAX_SLACK = 1.25  # a result is copied out of a buffer more than this many times its size
_MIN_POOLED_BYTES = 64 << 10


class Decoder:
    """Decodes with a kernel's table where the chain fits one, or else in Python. Thread-safe."""

    def __init__(self, spec: Spec) -> None:
        self._steps = list(steps.flatten(spec.decoder))
        tokens, self._flags = vocabulary.list_tokens_and_flags(spec)
        self._table = tables.build_table(self._steps, tokens, self._flags)
        self._tokens = tokens if self._table is None else []

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._table:  # a pickle copies dtypes, but a kernel checks them by identity
            fields = (f.view(f.dtype.type) if isinstance(f, np.ndarray) else f for f in self._table)
            self._table = DecodeTable._make(fields)

    @property
    def known(self) -> np.ndarray:
        """A mask of the ids that have a token. Its last entry is False, for ids out of range."""
        return self._flags & MISSING == 0

    def decode(self, ids: Int32s, offsets: Int64s, skip_special_tokens: bool) -> Texts:
        """Decodes each row ids[offsets[r] : offsets[r + 1]]. Offsets must rise within `ids`."""
        skipped = SPECIAL if skip_special_tokens else 0
        if self._table is not None:
            return self._decode_in_kernel(self._table, ids, offsets, skipped)
        rows = []
        for row, (begin, end) in enumerate(pairwise(offsets)):
            self._check_ids(ids[begin:end], row)
            kept = ids[begin:end][self._flags[ids[begin:end]] & skipped == 0].tolist()
            rows.append(steps.decode_row(self._steps, [self._tokens[id] for id in kept]))
        return steps.join_texts(rows)

    def _decode_in_kernel(
        self, table: DecodeTable, ids: Int32s, offsets: Int64s, skipped: int
    ) -> Texts:
        out = _allocate(_estimate_size(table, ids[offsets[0] : offsets[-1]]))
        bounds = np.zeros(len(offsets), np.int64)
        row, problem = decode_rows(*table, ids, offsets, skipped, 0, out, bounds)
        while problem == FULL:
            out = _reallocate(out[: bounds[row]], 2 * len(out))
            row, problem = decode_rows(*table, ids, offsets, skipped, row, out, bounds)
        if problem:
            self._check_ids(ids[offsets[row] : offsets[row + 1]], row)
        text = out[: bounds[-1]]
        if len(out) > _MAX_SLACK * len(text):
            text = _reallocate(text, len(text))
        return Texts(frozen(text), bounds)

    def _check_ids(self, ids: Int32s, row: int) -> None:
        unknown = ids[(ids < 0) | (self._flags.take(ids, mode="clip") & MISSING != 0)]
        if len(unknown):
            raise RowError(
                row,
                f"id {unknown[0]} is not in the vocabulary, whose largest id is "
                f"{len(self._flags) - 2}; decode with the tokenizer that made these ids",
            )


def _estimate_size(table: DecodeTable, ids: Int32s) -> int:
    """Estimates how many bytes the ids decode to, erring on the high side."""
    if len(ids) <= len(_SAMPLE):
        return SLOT * (len(ids) + 1)
    sample = ids[(_SAMPLE * len(ids)).astype(np.intp)].astype(np.intp)
    lengths = table.starts.take(sample + 1, mode="clip") - table.starts.take(sample, mode="clip")
    return int(lengths.mean() * len(ids) * _HEADROOM) + SLOT


def _allocate(size: int) -> Bytes:
    if size < _MIN_POOLED_BYTES:
        return np.empty(size, np.uint8)
    # Arrow's pool reuses pages, where NumPy would have the system clear fresh ones on every call.
    return np.frombuffer(pa.allocate_buffer(size), np.uint8)


def _reallocate(text: Bytes, size: int) -> Bytes:
    out = _allocate(size)
    out[: len(text)] = text
    return out
