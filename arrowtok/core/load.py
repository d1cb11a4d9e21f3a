"""Turns the `tokenizer` argument of a function into an Encoder, with or without a cache."""

import functools
import os
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any

from arrowtok.core.encoder import Encoder
from arrowtok.core.options.values import DEFAULT_TOKENIZER
from arrowtok.errors import InputTypeError
from arrowtok.loading import load_source
from arrowtok.loading.resolve import fingerprint_files
from arrowtok.util.logging import warn_once
from arrowtok.util.messages import option

_refresh_counts = Counter[str]()  # by Hub id


def load_encoder(tokenizer: Any, **options: Any) -> Encoder:
    """Gives the Encoder of a Tokenizer, or loads one. The arguments are as for `arrowtok.load`."""
    if isinstance(encoder := getattr(tokenizer, "_encoder", tokenizer), Encoder):
        refuse_load_options(options)
        return encoder
    return Encoder(load_source(tokenizer, **options))


def refuse_load_options(options: Mapping[str, Any]) -> None:
    """Refuses any option of `arrowtok.load` that is set, for a tokenizer that is already loaded."""
    for name, value in options.items():
        if value is not None:
            raise InputTypeError(
                f"{option(name)} cannot change a loaded Tokenizer; load its source again"
            )


def load_cached(tokenizer: Any, refresh: bool = False) -> Encoder:
    """Loads an Encoder, or the default for None, and reuses it until its files change.

    Only a request shows that a Hub id has moved, and `refresh` makes that request.
    """
    if tokenizer is None:
        warn_once(f"using {DEFAULT_TOKENIZER}; choose another tokenizer with {option('tokenizer')}")
        tokenizer = DEFAULT_TOKENIZER
    if not isinstance(tokenizer, str | os.PathLike):
        return load_encoder(tokenizer)  # only reading all of a live object shows a change in it
    name = os.fspath(tokenizer)
    if fingerprint := fingerprint_files(name):
        return _load_version(name, fingerprint)
    _refresh_counts[name] += refresh
    return _load_version(name, _refresh_counts[name])


@functools.lru_cache(maxsize=8)
def _load_version(name: str, version: Hashable) -> Encoder:
    return load_encoder(name)
