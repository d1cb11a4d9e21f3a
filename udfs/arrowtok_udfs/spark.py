"""A tokenizer as Spark's Arrow UDFs, for DataFrames and SQL.

frame.withColumn("input_ids", encode(tok, "text"))
register(tok, "gpt2")
spark.sql("SELECT gpt2_encode(text) FROM documents")
"""

from typing import TYPE_CHECKING, Any

import pyarrow as pa

from arrowtok.util.extras import require
from arrowtok_udfs._function import (
    Function,
    RegistrationError,
    build_functions,
    check_names_free,
    check_sql_name,
)

if TYPE_CHECKING:
    from pyspark import sql
else:
    sql = require("pyspark.sql", "spark")

__all__ = ["RegistrationError", "count", "decode", "encode", "register"]

_RESULTS = {
    "encode": sql.types.ArrayType(sql.types.IntegerType()),
    "count": sql.types.LongType(),
    "decode": sql.types.StringType(),
}


def register(
    tokenizer: Any,
    name: str,
    session: sql.SparkSession | None = None,
    *,
    skip_special_tokens: bool = False,
    **options: Any,
) -> None:
    """Registers `{name}_encode`, `{name}_count` and `{name}_decode`, or replaces them.

    `session` defaults to the active one. `options` apply to encoding and counting.
    """
    check_sql_name(name)
    functions = build_functions(tokenizer, name, skip_special_tokens, options)
    session = session or sql.SparkSession.active()
    built_in = {row.function for row in session.sql("SHOW SYSTEM FUNCTIONS").collect()}
    check_names_free(functions, built_in, "Spark")
    for full_name, function in functions.items():
        session.udf.register(full_name, _udf(function))


def encode(tokenizer: Any, column: str | sql.Column = "text", **options: Any) -> sql.Column:
    """The ids of a string or binary column, as `array<int>`."""
    return _udf(Function(tokenizer, "encode", options))(column)


def count(tokenizer: Any, column: str | sql.Column = "text", **options: Any) -> sql.Column:
    """The number of ids in each row of a string or binary column, as `bigint`."""
    return _udf(Function(tokenizer, "count", options))(column)


def decode(
    tokenizer: Any, column: str | sql.Column = "input_ids", *, skip_special_tokens: bool = False
) -> sql.Column:
    """The text of a column of integer arrays."""
    options = {"skip_special_tokens": skip_special_tokens}
    return _udf(Function(tokenizer, "decode", options))(column)


def _udf(function: Function) -> Any:
    def call(column: pa.Array) -> pa.Array:
        return function(column)

    call.__name__ = f"arrowtok_{function.method}"  # for Spark's plans and column names
    return sql.functions.arrow_udf(
        call, _RESULTS[function.method], sql.functions.ArrowUDFType.SCALAR
    )
