"""A tokenizer in Polars expressions, for eager, lazy and streaming queries.

frame.with_columns(input_ids=pl.col("text").arrowtok.encode(tok))
frame.filter(count(tok, "text") <= 512)
"""

from typing import TYPE_CHECKING, Any

import pyarrow as pa

from arrowtok.util.extras import require
from arrowtok_udfs._function import Function

if TYPE_CHECKING:
    import polars as pl
else:
    pl = require("polars", "polars")

__all__ = ["count", "decode", "encode"]


def encode(tokenizer: Any, column: str | pl.Expr = "text", **options: Any) -> pl.Expr:
    """The ids of a column of any text type, as `List(Int32)`."""
    return _map_batches(column, Function(tokenizer, "encode", options), pl.List(pl.Int32))


def count(tokenizer: Any, column: str | pl.Expr = "text", **options: Any) -> pl.Expr:
    """The number of ids in each row of a column of any text type, as `Int64`."""
    return _map_batches(column, Function(tokenizer, "count", options), pl.Int64())


def decode(
    tokenizer: Any, column: str | pl.Expr = "input_ids", *, skip_special_tokens: bool = False
) -> pl.Expr:
    """The text of a column of integer lists or arrays."""
    function = Function(tokenizer, "decode", {"skip_special_tokens": skip_special_tokens})
    return _map_batches(column, function, pl.String())


@pl.api.register_expr_namespace("arrowtok")
class _Namespace:
    """This module's functions as methods: `pl.col("text").arrowtok.encode(tok)`."""

    def __init__(self, column: pl.Expr) -> None:
        self._column = column

    def encode(self, tokenizer: Any, **options: Any) -> pl.Expr:
        return encode(tokenizer, self._column, **options)

    def count(self, tokenizer: Any, **options: Any) -> pl.Expr:
        return count(tokenizer, self._column, **options)

    def decode(self, tokenizer: Any, *, skip_special_tokens: bool = False) -> pl.Expr:
        return decode(tokenizer, self._column, skip_special_tokens=skip_special_tokens)


def _map_batches(column: str | pl.Expr, function: Function, result: pl.DataType) -> pl.Expr:
    def call(series: pl.Series) -> pl.Series:
        if series.dtype in (pl.Categorical, pl.Enum):
            series = series.cast(pl.String)
        # Unlike `to_arrow`, this shares the series' buffers.
        return pl.Series(series.name, function(pa.chunked_array(series)))

    expression = pl.col(column) if isinstance(column, str) else column
    return expression.map_batches(call, return_dtype=result, is_elementwise=True)
