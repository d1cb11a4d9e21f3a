"""What every engine calls: one method of a tokenizer, with its options, on one column."""

import re
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

import arrowtok


class RegistrationError(arrowtok.ArrowtokError, ValueError):
    """A function's name is taken, or cannot be used."""


class Function:
    """A tokenizer's method with its options. It pickles, and each process loads it only once."""

    def __init__(self, tokenizer: Any, method: str, options: dict[str, Any]) -> None:
        self.tokenizer, self.method = arrowtok.load(tokenizer), method
        # The engine already calls from every core, so a pool of ours would only be in the way.
        self.options = options if method == "decode" else {"n_jobs": 1} | options
        self(pa.nulls(0))  # bad options fail here, and not in the middle of a query

    def __call__(self, column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        return getattr(self.tokenizer, self.method)(column, **self.options)


def build_functions(
    tokenizer: Any, name: str, skip_special_tokens: bool, options: dict[str, Any]
) -> dict[str, Function]:
    """Builds `{name}_encode`, `{name}_count` and `{name}_decode`."""
    tokenizer, decoding = arrowtok.load(tokenizer), {"skip_special_tokens": skip_special_tokens}
    return {
        f"{name}_{method}": Function(tokenizer, method, decoding if method == "decode" else options)
        for method in ("encode", "count", "decode")
    }


def check_sql_name(name: str) -> None:
    """Refuses a name that would need quoting, so that none can be read as SQL."""
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)):
        raise RegistrationError(
            f"{name!r:.80} cannot begin a function's name in SQL; use letters, digits and "
            'underscores, with no digit first, such as "gpt2"'
        )


def check_names_free(names: Iterable[str], existing: set[str], engine: str) -> None:
    """Refuses a name that is among the `existing` ones, which are in lower case."""
    if taken := sorted(existing.intersection(map(str.lower, names))):
        raise RegistrationError(f"{engine} has a function {taken[0]} already; choose another name")
