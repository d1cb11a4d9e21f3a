"""From whatever a user calls a tokenizer, to its content."""

import os
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from arrowtok.errors import InputTypeError
from arrowtok.sources import config, files, live
from arrowtok.sources.source import Recipe, Source


def locate(
    tokenizer: Any,
    *,
    revision: str | None = None,
    token: str | bool | None = None,
    pattern: str | None = None,
    special_tokens: dict[str, int] | None = None,
    bos_token: str | None = None,
    eos_token: str | None = None,
    pad_token: str | None = None,
) -> Source:
    """`tokenizer` is a Hub id, a folder, a file or a live object; see docs/loading.md."""
    roles = {"bos_token": bos_token, "eos_token": eos_token, "pad_token": pad_token}
    roles = {role: value for role, value in roles.items() if value is not None}
    for role, value in roles.items():
        if not config.is_token(value):
            raise InputTypeError(f"{role} must be a token's text, such as '</s>', not {value!r}")
    if not isinstance(tokenizer, str | os.PathLike):
        name = f"the {type(tokenizer).__name__} object"
        content, recipe = live.snapshot(tokenizer)
    else:
        name = os.fspath(tokenizer)
        path = Path(name)
        if path.exists():
            path = path / "tokenizer.json" if path.is_dir() else path
            content = files.read(path)
            recipe = Recipe("tokenizer.json")
            if path.name == "tokenizer.json":
                recipe = config.recipe_from(
                    lambda n: p if (p := path.parent / n).is_file() else None
                )
        else:
            from arrowtok.sources.hub import Repository

            repository = Repository(name, revision, token)
            content = files.read(repository.tokenizer_file())
            recipe = config.recipe_from(repository.find)
    return Source.of(content, replace(recipe, settings=recipe.settings | roles), name)
