"""Finding text in a table, and adding the results to it."""

from typing import TypeVar

import pyarrow as pa

from arrowtok.columns.layout import Column, chunks_of
from arrowtok.columns.texts import is_text
from arrowtok.errors import InputError, InputTypeError

Table = TypeVar("Table", pa.Table, pa.RecordBatch)

SOURCE_ROW = "overflow_to_sample_mapping"


def text_column(table: Table, name: str, option: str) -> Column:
    """`option` is the keyword that chose the column."""
    schema = table.schema
    index = schema.get_field_index(name)
    if index >= 0 and is_text((column := table.column(index)).type):
        return column
    if index >= 0:
        problem = f"column {name!r} is not text"
    else:
        problem = f"there is {'more than one' if name in schema.names else 'no'} column {name!r}"
    columns = ", ".join(f"{field.name!r} ({repr(str(field.type))[1:-1]})" for field in schema)
    error = InputTypeError if index >= 0 else InputError
    raise error(f"{problem}; choose one with {option}=... from: {columns or 'no columns'}")


def with_columns(table: Table, columns: dict[str, Column]) -> Table:
    """Appends the columns, in place of any that have the same names."""
    if stale := [name for name in table.schema.names if name in columns]:
        table = table.select([i for i, name in enumerate(table.schema.names) if name not in stale])
    if SOURCE_ROW in columns:
        repeated = [take_rising(column, columns[SOURCE_ROW]) for column in table.columns]
        if isinstance(table, pa.RecordBatch):
            repeated = list(map(_whole, repeated))
        table = type(table).from_arrays(repeated, schema=table.schema)
    for name, column in columns.items():
        table = table.append_column(name, column if isinstance(table, pa.Table) else _whole(column))
    return table


def _whole(column: Column) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        raise InputError("the result is too large for a RecordBatch; pass a Table, or fewer rows")
    return column


def take_rising(column: Column, rows: pa.Array) -> Column:
    """The rows at these rising indices, in several chunks if one cannot hold them."""
    if len(rows) == 0:
        return column[:0]
    first, last = rows[0].as_py(), rows[-1].as_py()
    try:
        return column[first : last + 1].take(rows.to_numpy() - first)
    except pa.ArrowNotImplementedError:  # string views, alone or nested
        chunks = [column[row : row + 1] for row in rows.to_pylist()]
        joined = pa.concat_arrays(chunks_of(chunks))
        return joined if isinstance(column, pa.Array) else pa.chunked_array([joined])
    except (pa.ArrowInvalid, pa.ArrowCapacityError):
        if len(rows) == 1:
            raise
        half = len(rows) // 2
        return pa.chunked_array(
            chunks_of([take_rising(column, rows[:half]), take_rising(column, rows[half:])])
        )
