"""From a `tokenizer=` argument to a Tokenizer, cheaply enough to ask for every batch."""

import contextlib
import functools
import os
from collections.abc import Hashable
from pathlib import Path
from typing import Any

from arrowtok.notices import DEFAULT_TOKENIZER, say_once
from arrowtok.sources import config
from arrowtok.tokenizer import Tokenizer, load

TOKENS_SAMPLED = 32
FILES = ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "config.json")
SETTINGS = (*config.ROLES, *config.SIDES, "model_max_length", "split_special_tokens")


def resolve(tokenizer: Any) -> Tokenizer:
    """What was loaded before is used again, unless the files or the object have changed."""
    if isinstance(tokenizer, Tokenizer):
        return tokenizer
    if tokenizer is None:
        say_once(
            f"no tokenizer was named, so this is {DEFAULT_TOKENIZER}; choose one with tokenizer="
        )
        return _load(DEFAULT_TOKENIZER, None)
    if isinstance(tokenizer, str | os.PathLike):
        return _load(os.fspath(tokenizer), _state_of_files(tokenizer))
    if hasattr(getattr(tokenizer, "backend_tokenizer", tokenizer), "get_added_tokens_decoder"):
        return _load(tokenizer, _state_of_object(tokenizer))
    return load(tokenizer)


@functools.lru_cache(maxsize=8)
def _load(tokenizer: Any, state: Hashable) -> Tokenizer:
    return load(tokenizer)


def _state_of_files(name: str | os.PathLike[str]) -> Hashable:
    """Empty for a Hub id."""
    state = []
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib's raises for an unknown user)
    with contextlib.suppress(OSError, ValueError):
        folder, files = (path, []) if path.is_dir() else (path.parent, [path])
        for file in *files, *(folder / other for other in FILES):
            if file in files or file.exists():
                status = file.stat()
                state.append(
                    (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                )
    return tuple(state)


def _state_of_object(tokenizer: Any) -> Hashable:
    """Everything but the model, of which a sample must do: reading it all outlasts a batch."""
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    size = backend.get_vocab_size(with_added_tokens=False)
    stages = backend.normalizer, backend.pre_tokenizer, backend.post_processor
    return (
        tuple(None if stage is None else _serialized(stage) for stage in stages),
        tuple(map(backend.id_to_token, range(size - 1, -1, -1 - size // TOKENS_SAMPLED))),
        repr([backend.get_added_tokens_decoder(), size, backend.encode_special_tokens]),
        repr([getattr(tokenizer, name, None) for name in SETTINGS]),
    )


def _serialized(stage: Any) -> bytes | None:
    with contextlib.suppress(Exception):  # a stage written in Python, which `load` refuses by name
        return stage.__getstate__()
    return None
