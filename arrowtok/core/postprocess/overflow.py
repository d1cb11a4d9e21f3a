"""Which tokens of each text go into which row of the result. Only lengths are looked at.

With room for 4 and stride 1, a text of 9 tokens has the windows 0-4, 3-7 and 6-9.
"""

from typing import NamedTuple

import numpy as np

from arrowtok.core.columns.layout import Mask, offsets_of
from arrowtok.core.postprocess.shape import Truncating
from arrowtok.errors import RowError
from arrowtok.kernels.arrays import Int64s


class Window(NamedTuple):
    """One text's share of each row of the result."""

    starts: Int64s  # counted from the text's first token
    lengths: Int64s
    numbers: Int64s  # 0 for what truncation keeps, then counting the overflow


def kept_lengths(counts: list[Int64s], rule: Truncating | None) -> list[Int64s]:
    """How many tokens truncation leaves of each text, given how many there are."""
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
            f"truncation={rule.strategy!r} cannot fit the pair, since the other text alone fills "
            'max_length; raise that, or pass truncation="longest_first"',
        )
    cut = np.minimum(cut, rule.room - whole)
    return [cut, whole] if rule.strategy == "only_first" else [whole, cut]


def windows_of(
    counts: list[Int64s], kept: list[Int64s], rule: Truncating | None, sequences: list[int]
) -> tuple[Int64s, list[Window]]:
    """The source row of each row of the result, and a Window for each of `sequences`."""
    if rule is None or not rule.overflows:
        zeros = np.zeros(len(counts[0]), np.int64)
        is_left = rule is not None and rule.side == "left"
        return np.arange(len(zeros)), [
            Window(counts[s] - kept[s] if is_left else zeros, kept[s], zeros) for s in sequences
        ]
    sizes = [_window_counts(counts[s], kept[s], rule.stride) for s in sequences]
    rows, numbers = _combinations(sizes, len(counts[0]))
    return rows, [
        _window(counts[sequence][rows], kept[sequence][rows], number, rule)
        for sequence, number in zip(sequences, numbers, strict=True)
    ]


def _window_counts(counts: Int64s, kept: Int64s, stride: int) -> Int64s:
    is_stuck: Mask = (kept < counts) & (kept > 0) & (kept <= stride)
    if is_stuck.any():
        row = int(is_stuck.argmax())
        problem = f"its windows hold {kept[row]} tokens of a text, no more than stride={stride}"
        raise RowError(row, f"{problem}; lower the stride or raise max_length")
    further = -((kept - counts) // np.maximum(kept - stride, 1))
    # A text that gets no room at all overflows in one piece.
    return 1 + np.where(kept == 0, counts > 0, further)


def _combinations(sizes: list[Int64s], rows: int) -> tuple[Int64s, list[Int64s]]:
    """Every window of each text with every window of the others, in the reference's order.

    For two texts that is (0, 0), then (1, 0), (1, 1) ... (2, 0) ..., and last (0, 1), (0, 2) ...
    """
    totals = [np.ones(rows, np.int64)]
    for size in sizes:
        totals.append(totals[-1] * size)
    sources = np.repeat(np.arange(rows), totals[-1])
    index = np.arange(len(sources)) - offsets_of(totals[-1])[sources]
    numbers: list[Int64s] = []
    for size, earlier in zip(sizes[::-1], totals[-2::-1], strict=True):
        size = size[sources]
        mixed = (earlier[sources] - 1) * size
        is_mixed = (index > 0) & (index <= mixed)
        numbers.insert(0, np.where(is_mixed, (index - 1) % size, np.maximum(index - mixed, 0)))
        index = np.where(is_mixed, 1 + (index - 1) // size, 0)
    return sources, numbers


def _window(counts: Int64s, kept: Int64s, numbers: Int64s, rule: Truncating) -> Window:
    starts = numbers * np.maximum(kept - rule.stride, 0)
    lengths = np.where((kept == 0) & (numbers > 0), counts, np.minimum(kept, counts - starts))
    return Window(counts - starts - lengths if rule.side == "left" else starts, lengths, numbers)
