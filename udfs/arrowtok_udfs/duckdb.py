"""A tokenizer as DuckDB's SQL functions.

register(tok, "gpt2")
duckdb.sql("SELECT gpt2_encode(text) FROM 'documents.parquet' WHERE gpt2_count(text) <= 512")
"""

import contextlib
from typing import TYPE_CHECKING, Any

from arrowtok.util.extras import require
from arrowtok_udfs._function import (
    RegistrationError,
    build_functions,
    check_names_free,
    check_sql_name,
)

if TYPE_CHECKING:
    import duckdb
    from duckdb import func
else:
    duckdb, func = require("duckdb", "duckdb"), require("duckdb.func", "duckdb")

__all__ = ["RegistrationError", "register"]

_RESULTS = {"encode": "INTEGER[]", "count": "BIGINT", "decode": "VARCHAR"}


def register(
    tokenizer: Any,
    name: str,
    connection: duckdb.DuckDBPyConnection | None = None,
    *,
    skip_special_tokens: bool = False,
    **options: Any,
) -> None:
    """Registers `{name}_encode`, `{name}_count` and `{name}_decode`, or replaces them.

    `connection` defaults to that of `duckdb.sql`. `options` apply to encoding and counting.
    """
    check_sql_name(name)
    functions = build_functions(tokenizer, name.lower(), skip_special_tokens, options)
    connection = connection or duckdb.default_connection()
    for full_name in functions:
        with contextlib.suppress(duckdb.InvalidInputException):  # there was none to replace
            connection.remove_function(full_name)
    existing = connection.sql("SELECT lower(function_name) FROM duckdb_functions()").fetchall()
    check_names_free(functions, {row[0] for row in existing}, "DuckDB")
    for full_name, function in functions.items():
        # With no parameter type, DuckDB hands over any text or integer list without a cast.
        # "special" lets nulls through, which saves it a filtered copy of the column.
        connection.create_function(
            full_name,
            function,
            return_type=duckdb.sqltype(_RESULTS[function.method]),
            type=func.PythonUDFType.ARROW,
            null_handling=func.FunctionNullHandling.SPECIAL,
        )
