"""Names the tokenizers of a report."""

from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any

from arrowtok.core.encoder import Encoder
from arrowtok.core.load import load_cached
from arrowtok.errors import InputError, InputTypeError


def display_name(encoder: Encoder) -> str:
    """A tokenizer's Hub id, or the part of its path that tells it from others."""
    name = encoder.source.name
    path = PurePath(name)
    if path.stem == "tokenizer" and path.parent.name:
        return path.parent.name
    return path.name if path.is_absolute() else name


def load_by_name(tokenizers: Any) -> dict[str, Encoder]:
    """Loads a list or dict of tokenizers, by name. A repeated name gets a number: "gpt2 (2)"."""
    if isinstance(tokenizers, str) or not isinstance(tokenizers, Iterable):
        raise InputTypeError("compare takes a list of tokenizers, or a dict of them by name")
    if isinstance(tokenizers, Mapping):
        pairs = [(str(name), load_cached(tokenizer)) for name, tokenizer in tokenizers.items()]
    else:
        pairs = [(display_name(encoder), encoder) for encoder in map(load_cached, tokenizers)]
    if not pairs:
        raise InputError("there is nothing to compare: pass at least one tokenizer")
    by_name: dict[str, Encoder] = {}
    for name, encoder in pairs:
        unique, number = name, 1
        while unique in by_name:
            number += 1
            unique = f"{name} ({number})"
        by_name[unique] = encoder
    return by_name
