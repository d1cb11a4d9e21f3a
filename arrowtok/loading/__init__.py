"""Finds a tokenizer and parses it. `load_source` is the entry point.

    load_source     checks the options, and tells a Hub id from a path or a live object
    resolve.py      decides which files define the tokenizer, or asks `transformers`
    config.py       merges tokenizer_config.json and the other config files
    overrides.py    works out which tokens and settings that config adds
    source.py       holds the result: the bytes of one file, and a Recipe for reading them
    parsers/        turn a Source into a Spec, when the engine has no cached tables for it

docs/loading.md describes the rules.
"""

import dataclasses
import os
import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from arrowtok.errors import InputError, InputTypeError
from arrowtok.loading import added_tokens, config, editing, resolve
from arrowtok.loading.source import Recipe, Source
from arrowtok.loading.spec import MAX_ID
from arrowtok.util.messages import option

__all__ = ["Source", "load_source"]

_LOOKS_LIKE_A_PATH = re.compile(r"^[./~]|[\\:]|/.*/|/$|\.(json|model|tiktoken|gguf)$")


def load_source(
    tokenizer: Any,
    *,
    revision: str | None = None,
    subfolder: str | None = None,
    token: str | bool | None = None,
    pattern: str | None = None,
    special_tokens: Mapping[str, int] | None = None,
    bos_token: str | None = None,
    eos_token: str | None = None,
    pad_token: str | None = None,
    add_prefix_space: bool | None = None,
    **settings: Any,
) -> Source:
    """Loads a Hub id, a folder, a file or a live object, with the options of `arrowtok.load`.

    `settings` are further fields of spec.Settings, which the caller has checked.
    """
    roles = _drop_none(bos_token=bos_token, eos_token=eos_token, pad_token=pad_token)
    _check_strings(**roles, revision=revision, subfolder=subfolder, pattern=pattern)
    if isinstance(tokenizer, str | os.PathLike):
        name = os.fsdecode(tokenizer)
    else:
        name = f"the {type(tokenizer).__name__} object"
    request = resolve.Request(
        name, roles, pattern, _check_special_tokens(special_tokens), add_prefix_space
    )
    resolved = _resolve(tokenizer, request, revision, subfolder and subfolder.strip("/"), token)
    if resolved.recipe.format != "tiktoken" and (pattern or special_tokens):
        unused = option("pattern" if pattern else "special_tokens")
        raise InputError(
            f"{unused} applies only to a tiktoken rank file, and {name!r} is not one; leave it out"
        )
    return _apply_options(resolved, request, roles | _drop_none(**settings))


def _resolve(
    tokenizer: Any,
    request: resolve.Request,
    revision: str | None,
    subfolder: str | None,
    token: str | bool | None,
) -> resolve.Resolved:
    name = request.name
    if isinstance(tokenizer, str) and not (
        _LOOKS_LIKE_A_PATH.search(name) or os.path.lexists(name)
    ):
        return resolve.from_hub(request, revision, subfolder, token)
    if revision is not None:
        raise InputError(f"{option('revision')} applies only to a Hub id, and {name!r} is not one")
    if isinstance(tokenizer, str | os.PathLike):
        return resolve.from_path(request, os.path.join(name, subfolder) if subfolder else name)  # noqa: PTH118
    if subfolder is not None:
        raise InputError(
            f"{option('subfolder')} applies only to a Hub id or a folder, and {name} is neither"
        )
    return resolve.from_object(tokenizer)


def _apply_options(
    resolved: resolve.Resolved, request: resolve.Request, settings: dict[str, Any]
) -> Source:
    """Makes the Source, in which the caller's options win over the tokenizer's files."""

    def make_source(content: bytes, recipe: Recipe) -> Source:
        recipe = replace(recipe, settings=recipe.settings | settings)
        return Source.of(content, recipe, request.name, resolved.metadata.to_bytes())

    source = legacy = make_source(resolved.content, resolved.recipe)
    if resolved.legacy and resolved.legacy != (resolved.content, resolved.recipe):
        legacy = make_source(*resolved.legacy)
    if any(map(added_tokens.is_ambiguous_in_bytes, request.roles.values())):
        # The legacy source lacks the tokens that the options add, so it shows which are new.
        added_tokens.check_round_trip(legacy.spec(), request.roles.values())
    if request.roles:
        source = editing.add_role_tokens(source, request.roles)
    if request.add_prefix_space is not None:
        return editing.set_prefix_space(source, request.add_prefix_space)
    return source if source == legacy else dataclasses.replace(source, legacy=legacy)


def _drop_none(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _check_strings(**options: Any) -> None:
    for name, value in options.items():
        if value is not None and not config.is_valid_text(value):
            raise InputTypeError(f"{option(name, value)} is not a non-empty string")


def _check_special_tokens(special_tokens: Any) -> dict[str, int]:
    special_tokens = special_tokens or {}
    if not isinstance(special_tokens, Mapping) or not all(
        config.is_valid_text(text) and type(id) is int and 0 <= id <= MAX_ID
        for text, id in special_tokens.items()
    ):
        raise InputTypeError(
            f"{option('special_tokens')} must map each token's text to an id from 0 to {MAX_ID:,}, "
            "such as {'<|endoftext|>': 100257}"
        )
    return dict(special_tokens)
