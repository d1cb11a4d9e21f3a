"""Where each token came from: character offsets and word numbers."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from arrowtok.engine.lookups import character_ranges
from arrowtok.engine.models.base import Model
from arrowtok.engine.strings import pack_text
from arrowtok.engine.unicode.sets import CharSet, rust_set
from arrowtok.engine.worker import NOTHING, UNTRACED, WINDOW_BYTES
from arrowtok.kernels.arrays import Int32s, Int64s
from arrowtok.kernels.encode.offsets import Tokens, count_blanks
from arrowtok.loading import spec


class Trace(NamedTuple):
    counts: Int64s  # of each row
    ids: Int32s
    spans: Int32s  # (n, 2): characters of the row, before any trimming
    words: Int32s
    blanks: Int32s  # (n, 2): what `trim_offsets` would trim at each end; empty if nothing trims


class TraceBuffer:
    """An IdBuffer that has room for each id's span, word and blanks too."""

    def __init__(self, size: int, trims: bool) -> None:
        """For `size` bytes of text."""
        self.array, self.traces, self.used = NOTHING, UNTRACED, 0
        self._size, self._widths = size, (1, 2, 1, 2 * trims)

    def grow(self, at_least: int, bytes_left: int) -> None:
        """What is asked for is about twice what the text so far needs, which leaves a margin."""
        seen = max(self._size - bytes_left, WINDOW_BYTES)  # a short window says little of the rest
        length = at_least + at_least * bytes_left // seen + bytes_left // 16
        old = self.array, *self.traces
        new = [np.empty(width * length, np.int32) for width in self._widths]
        for width, source, target in zip(self._widths, old, new, strict=True):
            target[: width * self.used] = source[: width * self.used]
        self.array, self.traces = new[0], (new[1], new[2], new[3])

    def trace(self, counts: Int64s) -> Trace:
        (spans, words, blanks), used = self.traces, self.used
        pairs = spans[: 2 * used].reshape(-1, 2), blanks[: 2 * used].reshape(-1, 2)
        return Trace(counts, self.array[:used], pairs[0], words[:used], pairs[1])


def traced_tokens(
    model: Model, vocab: Mapping[str, int], processor: spec.PostProcessor | None
) -> Tokens:
    blank, blanks = character_ranges(CharSet()), np.zeros((0, 2), np.int32)
    if trims_offsets(processor):
        blank = character_ranges(rust_set("whitespace") | CharSet.of("Ġ"))
        counts, blanks = np.empty(2 * len(vocab), np.int32), np.zeros((model.id_limit, 2), np.int32)
        count_blanks(blank, pack_text(vocab), counts)
        blanks[list(vocab.values())] = counts.reshape(-1, 2)
    return Tokens(model.least_widths(), model.loses_text, blank, blanks.ravel(), model.unspelled_id)


def trims_offsets(processor: spec.PostProcessor | None) -> bool:
    if isinstance(processor, spec.PostProcessorSequence):
        return any(map(trims_offsets, processor.processors))
    return getattr(processor, "trim_offsets", False)
