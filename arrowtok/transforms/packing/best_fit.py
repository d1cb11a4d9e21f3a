"""Best-fit decreasing: decides from the rows' lengths alone which segments share a packed row."""

from typing import NamedTuple

import numpy as np

from arrowtok.core.columns.layout import lengths_to_offsets
from arrowtok.errors import InputError
from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.tokens.packing import MAX_SEGMENTS, assign_bins
from arrowtok.kernels.tokens.shuffling import shuffle


class Placement(NamedTuple):
    """Where each segment goes. Positions count tokens through all rows, as if they were joined."""

    # For each segment, in the order of the input:
    starts: Int64s
    lengths: Int64s
    targets: Int64s  # where it starts in the output
    order: Int64s  # the segments, in the order of the output
    # For each packed row:
    row_segments: Int64s
    row_lengths: Int64s


def place_segments(
    row_lengths: Int64s, capacity: int, splits: bool, seed: int | None = None
) -> Placement:
    """Assigns the segments of rows to packed rows of `capacity` tokens.

    The rest of a long row makes further segments if `splits`, and is dropped if not. Packed rows
    come longest segment first, unless a `seed` shuffles them.
    """
    starts, lengths = _cut_segments(row_lengths, capacity, splits)
    # NumPy sorts narrow integers by radix.
    descending = np.argsort(
        (capacity - lengths).astype(np.min_scalar_type(capacity)), kind="stable"
    )
    bins, heap, stack = np.empty((3, len(lengths)), np.int64)
    assign_bins(lengths[descending], capacity, bins, heap, stack)
    if seed is not None:
        permutation = np.arange(bins.max(initial=-1) + 1)
        shuffle(permutation, seed)
        bins = permutation[bins]
    order = descending[np.argsort(bins, kind="stable")]
    row_segments = np.bincount(bins)
    offsets = lengths_to_offsets(lengths[order])
    targets = np.empty_like(starts)
    targets[order] = offsets[:-1]
    return Placement(
        starts,
        lengths,
        targets,
        order,
        row_segments,
        np.diff(offsets[lengths_to_offsets(row_segments)]),
    )


def _cut_segments(row_lengths: Int64s, capacity: int, splits: bool) -> tuple[Int64s, Int64s]:
    """Returns the start and the length of each segment."""
    counts = -(-row_lengths // capacity) if splits else np.minimum(row_lengths, 1)
    firsts, offsets = lengths_to_offsets(counts), lengths_to_offsets(row_lengths)
    if firsts[-1] > MAX_SEGMENTS:
        raise InputError(f"{firsts[-1]:,} segments are too many at once; pass a smaller batch_size")
    rows = np.repeat(np.arange(len(counts)), counts)
    starts = offsets[rows] + (np.arange(len(rows)) - firsts[rows]) * capacity
    return starts, np.minimum(offsets[rows + 1] - starts, capacity)
