"""What tokenizers are called in a report."""

from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any

from arrowtok.core.encoder import Encoder
from arrowtok.core.load import remembered
from arrowtok.errors import InputError, InputTypeError


def name_of(encoder: Encoder) -> str:
    """Its Hub id, or the part of its path that tells it from others."""
    name = encoder.source.name
    path = PurePath(name)
    if path.stem == "tokenizer" and path.parent.name:
        return path.parent.name
    return path.name if path.is_absolute() else name


def named(tokenizers: Any) -> dict[str, Encoder]:
    if isinstance(tokenizers, str) or not isinstance(tokenizers, Iterable):
        raise InputTypeError("compare takes a list of tokenizers, or a dict of them by name")
    if isinstance(tokenizers, Mapping):
        pairs = [(str(name), remembered(tokenizer)) for name, tokenizer in tokenizers.items()]
    else:
        pairs = [(name_of(each), each) for each in map(remembered, tokenizers)]
    if not pairs:
        raise InputError("there is nothing to compare: pass at least one tokenizer")
    by_name: dict[str, Encoder] = {}
    for name, encoder in pairs:
        names = (
            f"{name} ({number})" if number > 1 else name for number in range(1, len(pairs) + 1)
        )
        by_name[next(free for free in names if free not in by_name)] = encoder
    return by_name
