"""Moves the items of list columns, whatever their type and layout."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import compute as pc
from arrowtok.core.columns import layout, results
from arrowtok.core.columns.layout import Column
from arrowtok.kernels.arrays import Int64s, frozen
from arrowtok.kernels.tokens.packing import copy_segments
from arrowtok.transforms.packing.best_fit import Placement

SMALL_CHUNK = 4096  # items; below this, a chunk costs more to visit than to copy


def gather_rows(column: pa.ChunkedArray, placement: Placement) -> Column:
    """Builds the packed rows of a list column from its segments."""
    items = _gather_segments(_flatten(column), placement)
    return _to_lists(items, placement.row_lengths, column.type)


def _flatten(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Returns the items of all rows, mostly without a copy."""
    items = pc.list_flatten(column)
    return _combine_chunks(items) if len(items) <= SMALL_CHUNK * items.num_chunks else items


def _gather_segments(items: pa.ChunkedArray, placement: Placement) -> pa.Array:
    """Copies the segments back to back, in the order of the packed rows."""
    dtype = items.type
    if items.null_count or not (pa.types.is_integer(dtype) or pa.types.is_floating(dtype)):
        starts, lengths = placement.starts[placement.order], placement.lengths[placement.order]
        return pa.LargeListViewArray.from_arrays(starts, lengths, _to_array(items)).flatten()
    count, width = int(placement.row_lengths.sum()), dtype.byte_width
    buffer = pa.allocate_buffer(count * width)
    output = np.frombuffer(buffer, np.uint8)
    # Chunks hold whole rows, so no segment lies in two.
    offsets = layout.lengths_to_offsets(np.array([len(chunk) for chunk in items.chunks]))
    spans = pairwise(placement.starts.searchsorted(offsets))
    for chunk, offset, (first, last) in zip(items.chunks, offsets, spans, strict=False):
        source = frozen(chunk.to_numpy().view(np.uint8))
        starts = placement.starts[first:last] - offset
        lengths, targets = placement.lengths[first:last], placement.targets[first:last]
        copy_segments(source, starts, lengths, output, targets, width)
    return pa.Array.from_buffers(dtype, count, [None, buffer])


def wrap_rows(column: pa.ChunkedArray, length: int) -> pa.ChunkedArray:
    """Cuts a column into rows of `length` and a remainder. Copies only rows that span chunks."""
    items, list_type = _flatten(column), column.type
    cuts, boundary = {0, len(items)}, 0
    for chunk in items.chunks[:-1]:
        boundary += len(chunk)
        cuts |= {boundary - boundary % length, min(boundary + -boundary % length, len(items))}
    arrays = []
    for start, stop in pairwise(sorted(cuts)):
        lengths = np.minimum(stop - np.arange(start, stop, length), length)
        arrays.append(_to_lists(_to_array(items[start:stop]), lengths, list_type))
    return pa.chunked_array(layout.flatten_chunks(arrays), packed_type(list_type))


def packed_type(dtype: pa.DataType) -> pa.DataType:
    """The type of a list column after packing: a plain list, which is large if it was large."""
    is_large = pa.types.is_large_list(dtype) or pa.types.is_large_list_view(dtype)
    return (pa.large_list if is_large else pa.list_)(dtype.value_type)


def _to_lists(items: pa.Array, lengths: Int64s, list_type: pa.DataType) -> Column:
    if pa.types.is_large_list(packed_type(list_type)):
        return pa.LargeListArray.from_arrays(layout.lengths_to_offsets(lengths), items)
    return results.list_column(items, lengths, None)


def _combine_chunks(items: pa.ChunkedArray) -> pa.ChunkedArray:
    """Combines chunks through a table, which makes no Python object of each."""
    return pa.table([items], ["items"]).combine_chunks().column(0)


def _to_array(items: pa.ChunkedArray) -> pa.Array:
    chunks = _combine_chunks(items).chunks or [pa.nulls(0, items.type)]
    return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)
