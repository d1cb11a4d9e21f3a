"""The standard column names, and helpers that add encoded columns to a table."""

from typing import TypeVar

import pyarrow as pa

from arrowtok.core.columns.layout import Column, flatten_chunks, list_lengths
from arrowtok.errors import InputError

Table = TypeVar("Table", pa.Table, pa.RecordBatch)

IDS, LABELS, SOURCE_ROW = "input_ids", "labels", "overflow_to_sample_mapping"
SEQ_LENGTHS = "seq_lengths"


def make_empty_table(schema: pa.Schema) -> pa.Table:
    """Makes an empty table. Unlike `schema.empty_table()`, this works for every type."""
    return pa.Table.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def count_table_ids(table: pa.Table | pa.RecordBatch, name: str = IDS) -> int:
    """Counts the ids in a table's list column. A table without that column has 0."""
    if name not in table.schema.names:
        return 0
    return int(list_lengths(table[name]).sum())


def with_columns(table: Table, columns: dict[str, Column]) -> Table:
    """Appends columns, replacing any of the same names. Overflow rows repeat the other columns."""
    if stale := [name for name in table.schema.names if name in columns]:
        table = table.select([i for i, name in enumerate(table.schema.names) if name not in stale])
    if SOURCE_ROW in columns:
        repeated = [take_rows(column, columns[SOURCE_ROW]) for column in table.columns]
        if isinstance(table, pa.RecordBatch):
            repeated = list(map(_require_one_chunk, repeated))
        table = type(table).from_arrays(repeated, schema=table.schema)
    for name, column in columns.items():
        table = table.append_column(
            name, column if isinstance(table, pa.Table) else _require_one_chunk(column)
        )
    return table


def _require_one_chunk(column: Column) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        raise InputError("the result is too large for a RecordBatch; pass a Table, or fewer rows")
    return column


def take_rows(column: Column, rows: pa.Array) -> Column:
    """Takes the rows at these indices, in several chunks if one cannot hold them."""
    if len(rows) == 0:
        return column[:0]
    indices = rows.to_numpy()
    first, last = int(indices.min()), int(indices.max())
    try:
        return column[first : last + 1].take(indices - first)
    except pa.ArrowNotImplementedError:  # string views, alone or nested
        chunks = [column[row : row + 1] for row in rows.to_pylist()]
        joined = pa.concat_arrays(flatten_chunks(chunks))
        return joined if isinstance(column, pa.Array) else pa.chunked_array([joined])
    except (pa.ArrowInvalid, pa.ArrowCapacityError):
        if len(rows) == 1:
            raise
        half = len(rows) // 2
        return pa.chunked_array(
            flatten_chunks([take_rows(column, rows[:half]), take_rows(column, rows[half:])])
        )
