"""From a `tokenizer=` argument to a Tokenizer."""

import contextlib
import functools
import os
from collections.abc import Hashable
from pathlib import Path
from typing import Any

from arrowtok.notices import DEFAULT_TOKENIZER, say_once
from arrowtok.sources.chat_templates import JINJA_FILE, JSON_FILE, MORE_FOLDER
from arrowtok.tokenizer import Tokenizer, load

FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "config.json",
    JINJA_FILE,
    JSON_FILE,
)


def resolve(tokenizer: Any) -> Tokenizer:
    """What was loaded before is used again, unless its files have changed."""
    if isinstance(tokenizer, Tokenizer):
        return tokenizer
    if tokenizer is None:
        say_once(
            f"no tokenizer was named, so this is {DEFAULT_TOKENIZER}; choose one with tokenizer="
        )
        return _load(DEFAULT_TOKENIZER, None)
    if isinstance(tokenizer, str | os.PathLike):
        return _load(os.fspath(tokenizer), _state_of_files(tokenizer))
    return load(tokenizer)  # only reading all of a live object shows whether it has changed


@functools.lru_cache(maxsize=8)
def _load(tokenizer: Any, state: Hashable) -> Tokenizer:
    return load(tokenizer)


def _state_of_files(name: str | os.PathLike[str]) -> Hashable:
    """Empty for a Hub id."""
    state = []
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib's raises for an unknown user)
    with contextlib.suppress(OSError, ValueError):
        folder, files = (path, []) if path.is_dir() else (path.parent, [path])
        for file in (
            *files,
            *(folder / other for other in FILES),
            *sorted(folder.glob(f"{MORE_FOLDER}/*")),
        ):
            if file in files or file.exists():
                status = file.stat()
                state.append(
                    (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                )
    return tuple(state)
