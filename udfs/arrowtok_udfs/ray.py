"""A tokenizer as functions for Ray Data's `map_batches`.

dataset.map_batches(encode(tok, "text"), batch_format="pyarrow")
"""

import functools
from collections.abc import Callable
from typing import Any

import pyarrow as pa

import arrowtok
from arrowtok.errors import InputError, InputTypeError
from arrowtok.util.extras import require
from arrowtok_udfs._function import Function

require("ray.data", "ray")

__all__ = ["count", "decode", "encode"]

Mapper = Callable[[pa.Table], pa.Table]


def encode(tokenizer: Any, column: str | None = None, **options: Any) -> Mapper:
    """Appends `input_ids`, and whatever else `Tokenizer.encode_batch` is asked for.

    `column` defaults to "text", or for conversations to "messages".
    """
    options = {"n_jobs": 1, **options}  # Ray gives each worker one core
    if column is not None:
        options["column"] = column
    append = functools.partial(arrowtok.load(tokenizer).encode_batch, **options)
    named = [str(name) for option, name in options.items() if option.endswith("column")]
    no_rows = pa.table(dict.fromkeys(["text", "messages", *named], pa.array([], pa.string())))
    append(no_rows)  # bad options fail here, not on a worker
    return _mapper("encode", append)


def count(
    tokenizer: Any, column: str = "text", *, output_column: str = "tokens", **options: Any
) -> Mapper:
    """Appends the number of ids in each row."""
    function = Function(tokenizer, "count", options)
    return _mapper("count", functools.partial(_with_result, function, column, output_column))


def decode(
    tokenizer: Any,
    column: str = "input_ids",
    *,
    output_column: str = "text",
    skip_special_tokens: bool = False,
) -> Mapper:
    """Appends the text of a column of integer lists."""
    function = Function(tokenizer, "decode", {"skip_special_tokens": skip_special_tokens})
    return _mapper("decode", functools.partial(_with_result, function, column, output_column))


def _mapper(method: str, append: Mapper) -> Mapper:
    def mapper(batch: pa.Table) -> pa.Table:
        if not isinstance(batch, pa.Table):
            raise InputTypeError('the batch is not Arrow: pass batch_format="pyarrow" to Ray')
        return append(batch)

    mapper.__name__ = f"arrowtok_{method}"  # for Ray's plans and progress bars
    return mapper


def _with_result(function: Function, column: str, output_column: str, table: pa.Table) -> pa.Table:
    names = table.column_names
    if column not in names:
        raise InputError(f"there is no column {column!r}; pass one of {names} as column=")
    result = function(table[column])
    if output_column in names:
        return table.set_column(names.index(output_column), output_column, result)
    return table.append_column(output_column, result)
