"""Truncation and overflow: which span of each text goes into which row, from lengths alone.

With room for 4 and stride 1, a text of 9 tokens has the spans 0-4, 3-7 and 6-9.
"""

from typing import NamedTuple

import numpy as np

from arrowtok.core.columns.layout import Mask, lengths_to_offsets
from arrowtok.core.postprocess.shape import TruncationRule
from arrowtok.errors import RowError
from arrowtok.kernels.arrays import Int64s
from arrowtok.util.messages import option, plural


class Spans(NamedTuple):
    """The span of one text's tokens that each row of the result holds."""

    starts: Int64s  # counted from the text's first token
    lengths: Int64s
    numbers: Int64s  # 0 for what truncation keeps, then counting the overflow


def truncate_lengths(counts: list[Int64s], rule: TruncationRule | None) -> list[Int64s]:
    """Returns how many tokens truncation keeps of each text, given each text's token counts."""
    if rule is None:
        return counts
    if len(counts) == 1 or rule.room == 0:
        return [np.minimum(count, rule.room) for count in counts]
    first, second = counts
    if rule.strategy == "longest_first":
        # The shorter keeps up to half and the longer gets the rest; the second wins a tie.
        shorter = np.minimum(np.minimum(first, second), rule.room // 2)
        longer = np.minimum(np.maximum(first, second), rule.room - shorter)
        leads = first > second
        return [np.where(leads, longer, shorter), np.where(leads, shorter, longer)]
    cut, whole = counts if rule.strategy == "only_first" else counts[::-1]
    if (is_stuck := (whole >= rule.room) & (cut + whole > rule.room)).any():
        raise RowError(
            int(is_stuck.argmax()),
            f"{option('truncation', rule.strategy)} cannot fit the pair, since the other text "
            f"alone is too long; raise {option('max_length')}, or pass "
            f"{option('truncation', 'longest_first')}",
        )
    cut = np.minimum(cut, rule.room - whole)
    return [cut, whole] if rule.strategy == "only_first" else [whole, cut]


def find_spans(
    counts: list[Int64s], kept: list[Int64s], rule: TruncationRule | None, sequences: list[int]
) -> tuple[Int64s, list[Spans]]:
    """Returns the source row of each row of the result, and the Spans of each of `sequences`."""
    if rule is None or not rule.overflows:
        zeros = np.zeros(len(counts[0]), np.int64)
        is_left = rule is not None and rule.side == "left"
        return np.arange(len(zeros)), [
            Spans(counts[s] - kept[s] if is_left else zeros, kept[s], zeros) for s in sequences
        ]
    sizes = [_count_spans(counts[s], kept[s], rule.stride) for s in sequences]
    rows, numbers = _combine_spans(sizes, len(counts[0]))
    return rows, [
        _make_spans(counts[sequence][rows], kept[sequence][rows], number, rule)
        for sequence, number in zip(sequences, numbers, strict=True)
    ]


def _count_spans(counts: Int64s, kept: Int64s, stride: int) -> Int64s:
    is_stuck: Mask = (kept < counts) & (kept > 0) & (kept <= stride)
    if is_stuck.any():
        row = int(is_stuck.argmax())
        raise RowError(
            row,
            f"its overflow rows hold {plural(kept[row], 'token')} of a text, no more than "
            f"{option('stride', stride)}; lower the stride or raise {option('max_length')}",
        )
    further = -((kept - counts) // np.maximum(kept - stride, 1))
    # A text that gets no room at all overflows as a single span.
    return 1 + np.where(kept == 0, counts > 0, further)


def _combine_spans(sizes: list[Int64s], rows: int) -> tuple[Int64s, list[Int64s]]:
    """Pairs every span of each text with every span of the others, in the order of `tokenizers`.

    For two texts that is (0, 0), then (1, 0), (1, 1) ... (2, 0) ..., and last (0, 1), (0, 2) ...
    Returns the source row of each combination, and its span numbers for each text.
    """
    totals = [np.ones(rows, np.int64)]
    for size in sizes:
        totals.append(totals[-1] * size)
    sources = np.repeat(np.arange(rows), totals[-1])
    index = np.arange(len(sources)) - lengths_to_offsets(totals[-1])[sources]
    numbers: list[Int64s] = []
    for size, earlier in zip(sizes[::-1], totals[-2::-1], strict=True):
        size = size[sources]
        mixed = (earlier[sources] - 1) * size
        is_mixed = (index > 0) & (index <= mixed)
        numbers.insert(0, np.where(is_mixed, (index - 1) % size, np.maximum(index - mixed, 0)))
        index = np.where(is_mixed, 1 + (index - 1) // size, 0)
    return sources, numbers


def _make_spans(counts: Int64s, kept: Int64s, numbers: Int64s, rule: TruncationRule) -> Spans:
    starts = numbers * np.maximum(kept - rule.stride, 0)
    lengths = np.where((kept == 0) & (numbers > 0), counts, np.minimum(kept, counts - starts))
    return Spans(counts - starts - lengths if rule.side == "left" else starts, lengths, numbers)
