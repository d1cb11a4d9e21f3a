"""Validates and normalizes the values of options whose type alone does not describe them."""

import contextlib
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

from arrowtok.core.options.declaration import OptionTypeError, require_text
from arrowtok.errors import InputError


def as_given(value: Any) -> Any:
    """For a value that is checked where it is used."""
    return value


def column_names(value: Any) -> tuple[str, ...]:
    names = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(name, str) for name in names):
        raise OptionTypeError(f"{value!r:.60} is not a column's name, or a list of names")
    for name in names:
        require_text("column", name)
    return names


def header(value: Any) -> tuple[str, ...] | None:
    if isinstance(value, str):
        raise InputError("column_names= takes a list of names, not one string")
    return None if value is None else column_names(value)


def lengths(value: Any) -> tuple[int, ...] | None:
    lengths = tuple(value) if isinstance(value, Iterable) else (value,)
    if value is not None and not all(
        isinstance(n, Integral) and type(n) is not bool for n in lengths
    ):
        raise OptionTypeError(f"max_lengths= takes whole numbers, not {value!r:.60}")
    return None if value is None else tuple(sorted(set(map(int, lengths))))


def roles(value: Any) -> tuple[tuple[str, str], ...] | None:
    pairs = tuple(value.items()) if isinstance(value, Mapping) else value
    if not isinstance(value, Mapping | None) or not all(
        isinstance(name, str) for pair in pairs or () for name in pair
    ):
        raise OptionTypeError(f"roles={value!r:.60} is not a dict such as {{'bot': 'assistant'}}")
    return tuple(sorted(pairs)) if pairs else None


def shard_index(value: Any) -> tuple[int, int] | None:
    match value:
        case None:
            return None
        case (int(index), int(count)) if 0 <= index < count:
            return index, count
    raise InputError(f"shard={value!r:.60} is not (I, N), with I from 0 to N - 1")


def token_count(value: Any) -> int | None:
    """Such as 5000, 2e9 or "1.5B"."""
    if value is None:
        return None
    # "1,5k" and "1,500k" are decimal commas to many, so only a plain number may have groups.
    text = str(value).lower().strip()
    if re.fullmatch(r"[0-9]{1,3}([_, ][0-9]{3})+|[0-9]{1,3}(_[0-9]{3})+[kmbgt]", text):
        text = re.sub("[_, ]", "", text)
    written = re.fullmatch(r"([0-9.]{1,20}(?:e\+?[0-9]{1,2})?) ?([kmbgt]?)", text)
    with contextlib.suppress(ArithmeticError):
        if written and 1 <= (count := Decimal(written[1]) * _SCALES[written[2]]) < 1 << 62:
            return int(count)
    raise InputError(f"{value!r:.60} is not a number of tokens, such as 5000, 100M or 1.5B")


def epochs(value: Any) -> float | None:
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise OptionTypeError(f"max_epochs={value!r:.60} is not a number above 0")
    return None if value is None else float(value)


def fraction(value: Any) -> float | None:
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < 1):
        raise OptionTypeError(f"holdout={value!r:.60} is not a fraction between 0 and 1")
    return None if value is None else float(value)


def weights(value: Any) -> tuple[Any, ...] | None:
    """Numbers, or else pairs of a name and a number."""
    if value is None:
        return None
    with contextlib.suppress(TypeError, ValueError):
        if isinstance(value, Mapping):
            pairs = [(os.fspath(name), weight) for name, weight in value.items()]
        else:
            pairs = [w.rpartition("=")[::2] if isinstance(w, str) else ("", w) for w in value]
        names, weights = [name.strip() for name, _ in pairs], [float(w) for _, w in pairs]
        if not isinstance(value, str) and min(weights) >= 0 and 0 < sum(weights) < math.inf:
            if all(names):
                return tuple(zip(names, weights, strict=True))
            if not any(names):
                return tuple(weights)
    raise OptionTypeError(
        f"weights={value!r:.60} is not numbers from 0 up, not all 0, each with a name or none"
    )


def _strings(name: str) -> Callable[[Any], tuple[str, ...]]:
    def convert(value: Any) -> tuple[str, ...]:
        values = [value] if isinstance(value, str | os.PathLike) else () if value is None else value
        with contextlib.suppress(TypeError):
            return tuple(os.fsdecode(each) for each in values)
        raise OptionTypeError(f"{name}={value!r:.60} is not a str, or a list of them")

    return convert


# Named, because from Python 3.14 an annotation is evaluated anew for each reader.
conditions, stages = _strings("where"), _strings("after")


_SCALES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9, "t": 10**12}
