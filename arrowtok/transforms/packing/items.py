"""Moves the items of list columns, whatever their type and layout."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import compute as pc
from arrowtok.core.columns import layout, results
from arrowtok.core.columns.layout import Column
from arrowtok.kernels.arrays import Int64s, frozen
from arrowtok.kernels.tokens.packing import copy_pieces
from arrowtok.transforms.packing.plan import Plan

SMALL_CHUNK = 4096  # items; below this, a chunk costs more to visit than to copy


def flattened(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The items of all rows, mostly without a copy."""
    items = pc.list_flatten(column)
    return _combined(items) if len(items) <= SMALL_CHUNK * items.num_chunks else items


def arranged(items: pa.ChunkedArray, plan: Plan) -> pa.Array:
    """The plan's pieces, back to back."""
    kind = items.type
    if items.null_count or not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        starts, lengths = plan.starts[plan.order], plan.lengths[plan.order]
        return pa.LargeListViewArray.from_arrays(starts, lengths, _joined(items)).flatten()
    count, width = int(plan.row_lengths.sum()), kind.byte_width
    buffer = pa.allocate_buffer(count * width)
    target = np.frombuffer(buffer, np.uint8)
    # Chunks hold whole rows, so no piece lies in two.
    offsets = layout.offsets_of(np.array([len(chunk) for chunk in items.chunks]))
    spans = pairwise(plan.starts.searchsorted(offsets))
    for chunk, offset, (first, last) in zip(items.chunks, offsets, spans, strict=False):
        source = frozen(chunk.to_numpy().view(np.uint8))
        starts = plan.starts[first:last] - offset
        lengths, places = plan.lengths[first:last], plan.places[first:last]
        copy_pieces(source, starts, lengths, target, places, width)
    return pa.Array.from_buffers(kind, count, [None, buffer])


def wrapped(items: pa.ChunkedArray, length: int, like: pa.DataType) -> pa.ChunkedArray:
    """Rows of `length` items, and a shorter last one. Only rows that span chunks are copied."""
    cuts, seam = {0, len(items)}, 0
    for chunk in items.chunks[:-1]:
        seam += len(chunk)
        cuts |= {seam - seam % length, min(seam + -seam % length, len(items))}
    parts = []
    for start, stop in pairwise(sorted(cuts)):
        lengths = np.minimum(stop - np.arange(start, stop, length), length)
        parts.append(rows_of(_joined(items[start:stop]), lengths, like))
    return pa.chunked_array(layout.chunks_of(parts), packed_type(like))


def packed_type(kind: pa.DataType) -> pa.DataType:
    is_large = pa.types.is_large_list(kind) or pa.types.is_large_list_view(kind)
    return (pa.large_list if is_large else pa.list_)(kind.value_type)


def rows_of(items: pa.Array, lengths: Int64s, like: pa.DataType) -> Column:
    if pa.types.is_large_list(packed_type(like)):
        return pa.LargeListArray.from_arrays(layout.offsets_of(lengths), items)
    return results.lists(items, lengths, None)


def _combined(items: pa.ChunkedArray) -> pa.ChunkedArray:
    """A table does this without making a Python object of each chunk."""
    return pa.table([items], ["items"]).combine_chunks().column(0)


def _joined(items: pa.ChunkedArray) -> pa.Array:
    chunks = _combined(items).chunks or [pa.nulls(0, items.type)]
    return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)
