"""From whatever a user calls a tokenizer, to its content."""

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

_LIKE_A_PATH = re.compile(r"^[./~]|[\\:]|/.*/|/$|\.(json|model|tiktoken|gguf)$")


def locate(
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
    """`tokenizer` is a Hub id, a folder, a file or a live object; see docs/loading.md.

    `settings` are further fields of Settings, checked by the caller.
    """
    roles = _given(bos_token=bos_token, eos_token=eos_token, pad_token=pad_token)
    for option, value in (
        roles | _given(revision=revision, subfolder=subfolder, pattern=pattern)
    ).items():
        if not config.is_text(value):
            raise InputTypeError(f"{option} must be a string that is not empty, not {value!r:.80}")

    is_named = isinstance(tokenizer, str | os.PathLike)
    name = os.fsdecode(tokenizer) if is_named else f"the {type(tokenizer).__name__} object"
    subfolder = subfolder and subfolder.strip("/")
    request = resolve.Request(name, roles, pattern, _checked(special_tokens), add_prefix_space)
    if isinstance(tokenizer, str) and not (_LIKE_A_PATH.search(name) or os.path.lexists(name)):
        found = resolve.from_hub(request, revision, subfolder, token)
    elif revision is not None:
        raise InputError(f"revision= applies only to a Hub id, and {name!r} is not one")
    elif is_named:
        found = resolve.from_disk(request, os.path.join(name, subfolder) if subfolder else name)  # noqa: PTH118
    elif subfolder is not None:
        raise InputError(f"subfolder= applies only to a Hub id or a folder, and {name} is neither")
    else:
        found = resolve.from_object(tokenizer)
    if found.recipe.format != "tiktoken" and (pattern or special_tokens):
        raise InputError(
            f"pattern= and special_tokens= apply only to a tiktoken rank file, and {name!r} is "
            "not one; leave them out"
        )

    def source_of(content: bytes, recipe: Recipe) -> Source:
        recipe = replace(recipe, settings=recipe.settings | roles | _given(**settings))
        return Source.of(content, recipe, name, found.chat.to_bytes())

    own = found.content, found.recipe
    source = source_of(*own)
    former = source if found.former in (None, own) else source_of(*found.former or own)
    if any(map(added_tokens.reads_as_other_bytes, roles.values())):
        added_tokens.require_lossless(former.spec(), roles.values())
    if roles:
        source = editing.with_roles(source, roles)
    if add_prefix_space is not None:
        return editing.with_prefix_space(source, add_prefix_space)
    return source if source == former else dataclasses.replace(source, former=former)


def _given(**options: Any) -> dict[str, Any]:
    return {option: value for option, value in options.items() if value is not None}


def _checked(special_tokens: Any) -> dict[str, int]:
    special_tokens = special_tokens or {}
    if not isinstance(special_tokens, Mapping) or not all(
        config.is_text(text) and type(id) is int and 0 <= id <= MAX_ID
        for text, id in special_tokens.items()
    ):
        raise InputTypeError(
            f"special_tokens must map each token's text to an id from 0 to {MAX_ID:,}, "
            "such as {'<|endoftext|>': 100257}"
        )
    return dict(special_tokens)
