"""Packs a table, a batch of rows at a time."""

import pyarrow as pa

from arrowtok.errors import RowError
from arrowtok.transforms.packing.report import PackReport
from arrowtok.transforms.packing.tables import Packing, token_columns, token_counts


def pack_table(
    table: pa.Table, packing: Packing, batch_size: int | None
) -> tuple[pa.Table, PackReport]:
    packed = pack_batches(table, packing, batch_size or len(table) or 1)
    return packed, PackReport.of(packing.length, token_counts(table), token_counts(packed))


def pack_batches(rows: pa.Table, packing: Packing, batch_rows: int) -> pa.Table:
    """`rows` may be anything with a length whose slices are tables."""
    return pa.concat_tables(
        pack_rows(rows[first : first + batch_rows], packing, first)
        for first in range(0, max(len(rows), 1), batch_rows)
    )


def pack_rows(batch: pa.Table, packing: Packing, first_row: int) -> pa.Table:
    try:
        packed = packing.apply(batch)
    except RowError as error:
        raise error.moved(first_row) from None
    if misfits := packing.misfits(batch, token_columns(batch.schema), "strategy"):
        raise RowError(*min(misfits.items())).moved(first_row)
    return packed
