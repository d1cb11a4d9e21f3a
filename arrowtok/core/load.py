"""From a `tokenizer=` argument to an Encoder."""

import contextlib
import functools
import os
from collections import Counter
from collections.abc import Hashable
from pathlib import Path
from typing import Any

from arrowtok.core.encoder import Encoder
from arrowtok.errors import InputTypeError
from arrowtok.loading import locate
from arrowtok.loading.chat_templates import JINJA_FILE, JSON_FILE, MORE_FOLDER
from arrowtok.util.logging import DEFAULT_TOKENIZER, warn_once

FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "config.json",
    JINJA_FILE,
    JSON_FILE,
)
_refreshes = Counter[str]()  # by Hub id


def encoder_for(tokenizer: Any, **options: Any) -> Encoder:
    """`tokenizer` and `options` are as for `arrowtok.load`."""
    if isinstance(encoder := getattr(tokenizer, "_encoder", tokenizer), Encoder):
        if given := [name for name, value in options.items() if value is not None]:
            raise InputTypeError(
                f"{given[0]} cannot change a loaded Tokenizer; load its source again"
            )
        return encoder
    return Encoder(locate(tokenizer, **options))


def remembered(tokenizer: Any, refresh: bool = False) -> Encoder:
    """What was loaded before is used again, unless its files have changed.

    Only a request shows that a Hub id has moved, and `refresh` makes it.
    """
    if tokenizer is None:
        warn_once(f"no tokenizer was named, so this is {DEFAULT_TOKENIZER}; choose with tokenizer=")
        tokenizer = DEFAULT_TOKENIZER
    if not isinstance(tokenizer, str | os.PathLike):
        return encoder_for(tokenizer)  # only reading all of a live object shows a change in it
    name = os.fspath(tokenizer)
    if state := _state_of_files(name):
        return _load(name, state)
    _refreshes[name] += refresh
    return _load(name, _refreshes[name])


@functools.lru_cache(maxsize=8)
def _load(name: str, state: Hashable) -> Encoder:
    return encoder_for(name)


def _state_of_files(name: str | os.PathLike[str]) -> Hashable:
    """Empty for a Hub id."""
    state = []
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib's raises for an unknown user)
    with contextlib.suppress(OSError, ValueError):
        folder, files = (path, []) if path.is_dir() else (path.parent, [path])
        if not files and not (folder / FILES[0]).exists():  # `transformers` may read any of them
            files = sorted(file for file in folder.iterdir() if file.is_file())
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
