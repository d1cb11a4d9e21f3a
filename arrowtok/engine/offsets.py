"""The buffers and tables for encoding with character offsets and word numbers."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from arrowtok.engine.lookups import character_ranges
from arrowtok.engine.models.base import Model
from arrowtok.engine.strings import pack_text
from arrowtok.engine.unicode.sets import CharSet, rust_set
from arrowtok.engine.worker import EMPTY_ARRAY, NO_OFFSET_ARRAYS, WINDOW_BYTES
from arrowtok.kernels.arrays import Int32s, Int64s
from arrowtok.kernels.encode.offsets import OffsetTables, count_blanks
from arrowtok.loading import spec


class TokenOffsets(NamedTuple):
    """The ids of some rows, with the place in the text that each came from."""

    counts: Int64s  # of each row
    ids: Int32s
    spans: Int32s  # (n, 2): characters of the row, before any trimming
    words: Int32s
    blanks: Int32s  # (n, 2): what `trim_offsets` would trim at each end; empty if nothing trims


class OffsetBuffer:
    """An IdBuffer that has room for each id's span, word and blanks too."""

    def __init__(self, size: int, trims: bool) -> None:
        """`size` is the number of bytes of text that will be encoded."""
        self.array, self.offset_arrays, self.used = EMPTY_ARRAY, NO_OFFSET_ARRAYS, 0
        self._size, self._widths = size, (1, 2, 1, 2 * trims)

    def grow(self, at_least: int, bytes_left: int) -> None:
        """Grows the arrays to hold `at_least` ids, and an estimate for the remaining text.

        `at_least` is about twice what the text so far needs, which leaves a margin.
        """
        seen = max(self._size - bytes_left, WINDOW_BYTES)  # a short window says little of the rest
        length = at_least + at_least * bytes_left // seen + bytes_left // 16
        old = self.array, *self.offset_arrays
        new = [np.empty(width * length, np.int32) for width in self._widths]
        for width, source, target in zip(self._widths, old, new, strict=True):
            target[: width * self.used] = source[: width * self.used]
        self.array, self.offset_arrays = new[0], (new[1], new[2], new[3])

    def to_offsets(self, counts: Int64s) -> TokenOffsets:
        (spans, words, blanks), used = self.offset_arrays, self.used
        pairs = spans[: 2 * used].reshape(-1, 2), blanks[: 2 * used].reshape(-1, 2)
        return TokenOffsets(counts, self.array[:used], pairs[0], words[:used], pairs[1])


def build_offset_tables(
    model: Model, vocab: Mapping[str, int], processor: spec.PostProcessor | None
) -> OffsetTables:
    blank, blanks = character_ranges(CharSet()), np.zeros((0, 2), np.int32)
    if trims_offsets(processor):
        blank = character_ranges(rust_set("whitespace") | CharSet.of("Ġ"))
        counts, blanks = np.empty(2 * len(vocab), np.int32), np.zeros((model.id_limit, 2), np.int32)
        count_blanks(blank, pack_text(vocab), counts)
        blanks[list(vocab.values())] = counts.reshape(-1, 2)
    return OffsetTables(
        model.min_widths(), model.drops_unknown, blank, blanks.ravel(), model.verbatim_id
    )


def trims_offsets(processor: spec.PostProcessor | None) -> bool:
    """Whether a post-processor, or any member of a sequence, has `trim_offsets` set."""
    if isinstance(processor, spec.PostProcessorSequence):
        return any(map(trims_offsets, processor.processors))
    return getattr(processor, "trim_offsets", False)
