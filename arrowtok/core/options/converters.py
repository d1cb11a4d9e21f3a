"""Validates and normalizes the values of options whose type alone does not describe them.

Each converter takes the option's name, for messages, and the caller's value.
"""

import contextlib
import math
import os
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

from arrowtok.core.options.declaration import OptionTypeError, check_unicode
from arrowtok.errors import InputError
from arrowtok.util.messages import option

_SCALES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9, "t": 10**12}


def unchecked(name: str, value: Any) -> Any:
    """Accepts any value, for an option that is validated where it is used."""
    return value


def to_column_names(name: str, value: Any) -> tuple[str, ...]:
    names = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(column, str) for column in names):
        raise OptionTypeError(f"{option(name, value)} is not a column's name, or a list of names")
    for column in names:
        check_unicode(name, column)
    return names


def to_header(name: str, value: Any) -> tuple[str, ...] | None:
    if isinstance(value, str):
        raise InputError(f"{option(name)} takes a list of names, not one string")
    return None if value is None else to_column_names(name, value)


def to_strings(name: str, value: Any) -> tuple[str, ...]:
    if value is None:
        return ()
    with contextlib.suppress(TypeError):
        return tuple(map(os.fsdecode, [value] if isinstance(value, str | os.PathLike) else value))
    raise OptionTypeError(f"{option(name, value)} is not a str, or a list of them")


def to_tokens(name: str, value: Any) -> tuple[str, ...] | None:
    if value is None:
        return None
    tokens = tuple(value) if isinstance(value, list | tuple) else (value,)
    if not all(isinstance(token, str) and token for token in tokens):
        raise OptionTypeError(f"{option(name, value)} is not a list of texts that are not empty")
    for token in tokens:
        check_unicode(name, token)
    return tokens


def to_lengths(name: str, value: Any) -> tuple[int, ...] | None:
    if value is None:
        return None
    lengths = tuple(value) if isinstance(value, Iterable) else (value,)
    if not all(isinstance(n, Integral) and type(n) is not bool for n in lengths):
        raise OptionTypeError(f"{option(name)} takes whole numbers, not {value!r:.60}")
    return tuple(sorted(set(map(int, lengths))))


def to_roles(name: str, value: Any) -> tuple[tuple[str, str], ...] | None:
    """Converts a dict of role aliases to sorted pairs, which can be hashed."""
    if value is None:
        return None
    if isinstance(value, Mapping) and all(isinstance(r, str) for r in (*value, *value.values())):
        return tuple(sorted(value.items())) or None
    raise OptionTypeError(f"{option(name, value)} is not a dict such as {{'bot': 'assistant'}}")


def to_shard_index(name: str, value: Any) -> tuple[int, int] | None:
    match value:
        case None:
            return None
        case (int(index), int(count)) if 0 <= index < count:
            return index, count
    raise InputError(f"{option(name, value)} is not (I, N), with I from 0 to N - 1")


def to_token_count(name: str, value: Any) -> int | None:
    """Parses a count such as 5000, 2e9 or "1.5B"."""
    if value is None:
        return None
    # "1,5k" and "1,500k" are decimal commas to many, so only a plain number may have groups.
    text = str(value).lower().strip()
    if re.fullmatch(r"[0-9]{1,3}([_, ][0-9]{3})+|[0-9]{1,3}(_[0-9]{3})+[kmbgt]", text):
        text = re.sub("[_, ]", "", text)
    match = re.fullmatch(r"([0-9.]{1,20}(?:e\+?[0-9]{1,2})?) ?([kmbgt]?)", text)
    with contextlib.suppress(ArithmeticError):
        if match and 1 <= (count := Decimal(match[1]) * _SCALES[match[2]]) < 1 << 62:
            return int(count)
    raise InputError(f"{option(name, value)} is not a number of tokens, such as 5000, 100M or 1.5B")


def to_positive_float(name: str, value: Any) -> float | None:
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise OptionTypeError(f"{option(name, value)} is not a number above 0")
    return None if value is None else float(value)


def to_fraction(name: str, value: Any) -> float | None:
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < 1):
        raise OptionTypeError(f"{option(name, value)} is not a fraction between 0 and 1")
    return None if value is None else float(value)


def to_weights(name: str, value: Any) -> tuple[Any, ...] | None:
    """Converts weights to a tuple of numbers, or of (input, number) pairs if they are named."""
    if value is None:
        return None
    with contextlib.suppress(TypeError, ValueError):
        if isinstance(value, Mapping):
            pairs = [(os.fspath(path), weight) for path, weight in value.items()]
        else:
            pairs = [w.rpartition("=")[::2] if isinstance(w, str) else ("", w) for w in value]
        paths, weights = [path.strip() for path, _ in pairs], [float(w) for _, w in pairs]
        if not isinstance(value, str) and min(weights) >= 0 and 0 < sum(weights) < math.inf:
            if all(paths):
                return tuple(zip(paths, weights, strict=True))
            if not any(paths):
                return tuple(weights)
    raise OptionTypeError(
        f"{option(name, value)} is invalid; pass numbers from 0 up, not all 0, "
        "each with a name or none"
    )
