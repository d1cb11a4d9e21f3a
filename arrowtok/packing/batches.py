"""Packs a table, a batch of rows at a time."""

import pyarrow as pa

from arrowtok.errors import RowError
from arrowtok.kernels.arrays import Int64s
from arrowtok.notices import warn_once
from arrowtok.packing.report import PackReport, labels_lost, warn_of_other_columns
from arrowtok.packing.tables import Packing, token_counts


def pack_table(
    table: pa.Table, packing: Packing, batch_size: int | None
) -> tuple[pa.Table, PackReport]:
    packed = pack_batches(table, packing, batch_size or len(table) or 1)
    warn_of_other_columns(table.schema)
    return packed, reported(packing, token_counts(table), packed)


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
    if labels_lost(batch, packing)[1]:
        warn_once(
            f"cut to {packing.length:,} tokens, some rows have no label left to learn; "
            "filter out the long rows, or pack to a greater length"
        )
    return packed


def reported(packing: Packing, before: Int64s, packed: pa.Table) -> PackReport:
    report = PackReport.of(packing.length, before, token_counts(packed))
    report.warn_of_loss()
    return report
