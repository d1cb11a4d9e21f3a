"""From whatever a user calls a tokenizer, to its content."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from arrowtok.errors import InputError, InputTypeError, StorageError, TokenizerError
from arrowtok.sources import chat_templates, config, editing, files, live
from arrowtok.sources.amendments import Outline, amendments
from arrowtok.sources.chat_templates import ChatTemplates
from arrowtok.sources.files import TOKENIZER_JSON, WITHOUT_TOKENIZER_JSON
from arrowtok.sources.source import Recipe, Source
from arrowtok.spec import MAX_ID

_LIKE_A_PATH = re.compile(r"^[./~]|[\\:]|/.*/|/$|\.(json|model|tiktoken)$")
_RANK_LINE = re.compile(rb"\s*[A-Za-z0-9+/]+=* \d+\r?(\n|$)")
_FIRST_PIECE = re.compile(rb"\n.{1,2}\n[^\n]", re.DOTALL)  # protobuf's field 1 within field 1

_Found = tuple[bytes, Recipe, ChatTemplates]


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
    if isinstance(tokenizer, str) and not (_LIKE_A_PATH.search(name) or os.path.lexists(name)):
        content, recipe, chat = _from_hub(name, revision, subfolder, token)
    elif revision is not None:
        raise InputError(f"revision= applies only to a Hub id, and {name!r} is not one")
    elif is_named:
        content, recipe, chat = _from_disk(os.path.join(name, subfolder) if subfolder else name)  # noqa: PTH118
    elif subfolder is not None:
        raise InputError(f"subfolder= applies only to a Hub id or a folder, and {name} is neither")
    else:
        content, recipe = live.snapshot(tokenizer)
        chat = chat_templates.from_object(tokenizer)

    if recipe.format == "tiktoken":
        recipe = _rank_file_recipe(name, pattern, special_tokens or {})
    elif pattern or special_tokens:
        raise InputError(
            f"pattern= and special_tokens= apply only to a tiktoken rank file, and {name!r} is "
            "not one; leave them out"
        )
    recipe = replace(recipe, settings=recipe.settings | roles | _given(**settings))
    source = Source.of(content, recipe, name, chat.to_bytes())
    return (
        source if add_prefix_space is None else editing.with_prefix_space(source, add_prefix_space)
    )


def _given(**options: Any) -> dict[str, Any]:
    return {option: value for option, value in options.items() if value is not None}


def _from_hub(
    id: str, revision: str | None, subfolder: str | None, token: str | bool | None
) -> _Found:
    from arrowtok.sources.hub import Repository  # slow to import, and a local file needs none of it

    repository = Repository(id, revision, subfolder, token)
    content = files.read(repository.tokenizer_file)
    recipe, settings = config.read_beside(content, repository.find)
    # Listing a folder would cost a request at every load, and only this name is used unasked.
    return content, recipe, chat_templates.from_files(settings, repository.find, ["tool_use"])


def _from_disk(name: str) -> _Found:
    # Unlike pathlib's, these os.path functions never raise: the read below explains what is wrong.
    path = Path(os.path.expanduser(name))  # noqa: PTH111
    if os.path.isdir(path):  # noqa: PTH112
        path /= TOKENIZER_JSON
        if not os.path.lexists(path):
            raise StorageError(f"folder {name!r} has no {TOKENIZER_JSON}; {WITHOUT_TOKENIZER_JSON}")
    content = files.read(path)
    if path.name != TOKENIZER_JSON:
        return content, _recipe_for(path, content), ChatTemplates()

    def beside(other: str) -> Path | None:
        file = path.parent / other  # a broken link is a file that cannot be read, not an absent one
        return file if os.path.lexists(file) and not os.path.isdir(file) else None  # noqa: PTH112

    recipe, settings = config.read_beside(content, beside)
    more = (file.stem for file in (path.parent / chat_templates.MORE_FOLDER).glob("*.jinja"))
    return content, recipe, chat_templates.from_files(settings, beside, more)


def _recipe_for(path: Path, content: bytes) -> Recipe:
    """By content, because Llama 3's rank file and Llama 2's protobuf are both tokenizer.model."""
    start = content[:4096]
    if path.suffix == ".json" or start.lstrip().startswith(b"{"):
        outline = Outline.of(content)
        if outline.config and not outline.model:
            return Recipe("tekken")
        return Recipe("tokenizer.json", amendments=amendments(outline, {}))
    if _RANK_LINE.match(start):
        return Recipe("tiktoken")
    if _FIRST_PIECE.match(start):
        return Recipe("SentencePiece")
    raise TokenizerError(
        f"{str(path)!r} is not a tokenizer.json, a SentencePiece model or a tiktoken rank file"
    )


def _rank_file_recipe(name: str, pattern: str | None, special_tokens: Any) -> Recipe:
    if pattern is None:
        raise TokenizerError(
            f"{name!r} is a tiktoken rank file, which does not say how to split text; pass "
            "pattern= with the encoding's regular expression (tiktoken's `pat_str`)"
        )
    if not isinstance(special_tokens, Mapping) or not all(
        config.is_text(text) and type(id) is int and 0 <= id <= MAX_ID
        for text, id in special_tokens.items()
    ):
        raise InputTypeError(
            f"special_tokens must map each token's text to an id from 0 to {MAX_ID:,}, "
            "such as {'<|endoftext|>': 100257}"
        )
    return Recipe("tiktoken", pattern=pattern, special_tokens=dict(special_tokens))
