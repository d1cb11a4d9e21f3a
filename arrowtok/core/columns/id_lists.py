"""Reads any column of integer lists as the flat ids and offsets that a decoder takes."""

from collections.abc import Iterable, Iterator, Mapping, Set
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import layout
from arrowtok.core.columns.layout import Column, Mask
from arrowtok.errors import InputTypeError, RowError
from arrowtok.kernels.arrays import Int32s, Int64s, frozen
from arrowtok.util.messages import is_available, option

BLOCK_IDS = 16 << 20


class IdBlock(NamedTuple):
    first_row: int
    ids: Int32s
    offsets: Int64s  # of every row; a null one is empty
    valid: Mask | None


def as_column(ids: Any) -> Column:
    """Converts whatever a user may pass as rows of ids to an Arrow column."""
    if (column := layout.import_column(ids)) is not None:
        return column
    if hasattr(ids, "tolist"):  # a NumPy or PyTorch matrix
        ids = ids.tolist()
    if not _is_sequence(ids):
        raise InputTypeError(
            f"expected an Arrow list column or a list of lists of ids, not {type(ids).__name__}"
        )
    rows = list(ids)
    for row, items in enumerate(rows):
        if items is not None and not _is_sequence(items):
            advice = "; for one row, pass [ids]" if isinstance(items, Integral) else ""
            raise InputTypeError(f"row {row}: expected a list of ids, not {items!r:.60}{advice}")
    try:
        column = pa.array(rows)
        return column if is_ids(column.type) else _convert_item_by_item(rows)
    except (pa.ArrowException, OverflowError):
        return _convert_item_by_item(rows)


def as_single_row(ids: Any) -> list[Any] | None:
    """Returns `ids` as a list if it is one id or one flat sequence of ids, or else None.

    An empty list counts as a column of no rows.
    """
    if isinstance(ids, Column):
        return ids.to_pylist() if pa.types.is_integer(ids.type) else None
    if (
        getattr(ids, "ndim", 2) < 2
        and getattr(ids, "dtype", None) != np.dtype(object)
        and hasattr(ids, "tolist")
    ):
        listed = ids.tolist()
        return as_single_row(listed) if listed != [] else []
    if isinstance(ids, Integral):
        return [ids]
    is_flat = isinstance(ids, list | tuple) and ids and isinstance(ids[0], Integral)
    return list(ids) if is_flat else None


def _is_sequence(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | Set)


def _convert_item_by_item(rows: list[Any]) -> Column:
    """Converts rows that `pa.array` refuses, or raises for the first item that is no id."""
    rows = [items.tolist() if hasattr(items, "tolist") else items for items in rows]
    rows = [None if items is None else list(items) for items in rows]
    for row, items in enumerate(rows):
        for item in items or ():
            if (
                not isinstance(item, Integral)
                or isinstance(item, bool)
                or not abs(int(item)) < 1 << 63
            ):
                raise RowError(row, f"{item!r:.60} is not a token id")
    return pa.array(rows, pa.large_list(pa.int64()))


def is_ids(data_type: pa.DataType) -> bool:
    """Whether the type is a list of integers."""
    item = data_type.value_type if layout.is_list(data_type) else pa.string()
    return pa.types.is_integer(item) or pa.types.is_null(item)


def blocks(column: Column, vocab_size: int, known: Mask | None = None) -> Iterator[IdBlock]:
    """Yields the column as validated blocks of bounded size.

    `known` is a mask by id that ends in False. If it is passed, all other ids are left out.
    """
    if not is_ids(column.type) and not pa.types.is_null(column.type):
        raise InputTypeError(
            f"expected lists of integers, but the type is {str(column.type)!r:.200}"
        )
    first_row = 0
    for array in _join_small_chunks(column):
        layout.check(array, first_row, full=True)
        if pa.types.is_null(array.type):
            array = pa.nulls(len(array), pa.list_(pa.int32()))
        offsets = layout.lengths_to_offsets(layout.list_lengths(array))
        for start, stop in layout.split_by_size(offsets, BLOCK_IDS):
            rows, row_offsets = array[start:stop], offsets[start : stop + 1] - offsets[start]
            values = rows.flatten()
            if known is not None and len(values) and not values.null_count:
                found = values.to_numpy().astype(np.uint64)  # a negative id becomes a large one
                is_kept = known[np.minimum(found, len(known) - 1)]
                values, row_offsets = (
                    values.filter(is_kept),
                    layout.lengths_to_offsets(is_kept)[row_offsets],
                )
            try:
                ids = _to_valid_ids(values, row_offsets, vocab_size)
            except RowError as error:
                raise error.moved(first_row + start) from None
            yield IdBlock(first_row + start, ids, row_offsets, layout.valid_rows(rows))
        first_row += len(array)


def _join_small_chunks(column: Column) -> list[pa.Array]:
    if isinstance(column, pa.Array):
        return [column]
    is_fragmented = len(column) < 16 * column.num_chunks and column.num_chunks > 1
    if (
        not is_fragmented
        or pa.types.is_null(column.type)
        or layout.find_corruption(column, full=True)
    ):
        return column.chunks
    size = layout.list_lengths(column).sum()
    return [pa.concat_arrays(column.chunks)] if size <= BLOCK_IDS else column.chunks


def _to_valid_ids(values: pa.Array, offsets: Int64s, vocab_size: int) -> Int32s:
    def error_at(index: int, problem: str) -> RowError:
        return RowError(int(offsets.searchsorted(index, "right")) - 1, problem)

    if len(values) == 0:
        return frozen(np.empty(0, np.int32))
    if (valid := layout.valid_rows(values)) is not None:
        raise error_at(int(valid.argmin()), "an id is null; drop the nulls inside the lists")
    ids = values.to_numpy()
    if ids.min() < 0 or int(ids.max()) >= vocab_size:
        index = int(((ids < 0) | (ids.astype(np.uint64) >= vocab_size)).argmax())
        problem = (
            f"id {ids[index]} is outside the vocabulary, which is 0 to {vocab_size - 1}; "
            "decode with the tokenizer that made the ids"
        )
        if is_available("skip_unknown_ids"):
            problem += f", or leave such ids out with {option('skip_unknown_ids', True)}"
        raise error_at(index, problem)
    return frozen(ids.astype(np.int32, copy=False))
