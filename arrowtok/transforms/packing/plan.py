"""Decides, from the lengths of rows alone, which pieces of them share a packed row."""

from typing import NamedTuple

import numpy as np

from arrowtok.core.columns.layout import offsets_of
from arrowtok.errors import InputError
from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.tokens.packing import MAX_PIECES, assign_bins
from arrowtok.kernels.tokens.shuffling import shuffle


class Plan(NamedTuple):
    """Tokens are counted through all rows, as if those were joined."""

    # For each piece, in the order of the input:
    starts: Int64s
    lengths: Int64s
    places: Int64s  # where it starts in the output
    order: Int64s  # the pieces, in the order of the output
    # For each packed row:
    row_pieces: Int64s
    row_lengths: Int64s


def best_fit(row_lengths: Int64s, capacity: int, splits: bool, seed: int | None = None) -> Plan:
    """What does not fit of a long row makes further pieces if `splits`, and is dropped if not.

    Packed rows come longest piece first, unless a `seed` shuffles them.
    """
    starts, lengths = _pieces(row_lengths, capacity, splits)
    # NumPy sorts narrow integers by radix.
    descending = np.argsort(
        (capacity - lengths).astype(np.min_scalar_type(capacity)), kind="stable"
    )
    bins, heap, stack = np.empty((3, len(lengths)), np.int64)
    assign_bins(lengths[descending], capacity, bins, heap, stack)
    if seed is not None:
        shuffle(places := np.arange(bins.max(initial=-1) + 1), seed)
        bins = places[bins]
    order = descending[np.argsort(bins, kind="stable")]
    row_pieces = np.bincount(bins)
    offsets = offsets_of(lengths[order])
    places = np.empty_like(starts)
    places[order] = offsets[:-1]
    return Plan(
        starts, lengths, places, order, row_pieces, np.diff(offsets[offsets_of(row_pieces)])
    )


def _pieces(row_lengths: Int64s, capacity: int, splits: bool) -> tuple[Int64s, Int64s]:
    counts = -(-row_lengths // capacity) if splits else np.minimum(row_lengths, 1)
    firsts, offsets = offsets_of(counts), offsets_of(row_lengths)
    if firsts[-1] > MAX_PIECES:
        raise InputError(f"{firsts[-1]:,} pieces are too many at once; pass a smaller batch_size")
    rows = np.repeat(np.arange(len(counts)), counts)
    starts = offsets[rows] + (np.arange(len(rows)) - firsts[rows]) * capacity
    return starts, np.minimum(offsets[rows + 1] - starts, capacity)
