"""What tokenizers and amounts are called in a report."""

from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any

from arrowtok.errors import InputError, InputTypeError
from arrowtok.hook.naming import resolve
from arrowtok.tokenizer import Tokenizer


def name_of(tok: Tokenizer) -> str:
    """Its Hub id, or the part of its path that tells it from others."""
    name = tok._runner.source.name
    path = PurePath(name)
    if path.stem == "tokenizer" and path.parent.name:
        return path.parent.name
    return path.name if path.is_absolute() else name


def named(tokenizers: Any) -> dict[str, Tokenizer]:
    if isinstance(tokenizers, str) or not isinstance(tokenizers, Iterable):
        raise InputTypeError("compare takes a list of tokenizers, or a dict of them by name")
    if isinstance(tokenizers, Mapping):
        pairs = [(str(name), resolve(tokenizer)) for name, tokenizer in tokenizers.items()]
    else:
        pairs = [(name_of(tok), tok) for tok in map(resolve, tokenizers)]
    if not pairs:
        raise InputError("there is nothing to compare: pass at least one tokenizer")
    by_name: dict[str, Tokenizer] = {}
    for name, tok in pairs:
        names = (
            f"{name} ({number})" if number > 1 else name for number in range(1, len(pairs) + 1)
        )
        by_name[next(free for free in names if free not in by_name)] = tok
    return by_name


def amount(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
