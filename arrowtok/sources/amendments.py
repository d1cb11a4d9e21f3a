"""What the files of a tokenizer say beyond its pipeline, and 0.1.0 passed over.

These are kept apart in a recipe, and only where they change something. So a tokenizer that means
what it did has the digest that it had, and the former digest of any other can be worked out.
"""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from arrowtok import spec
from arrowtok.errors import TokenizerError
from arrowtok.sources.components import printable

FLAGS = "single_word", "lstrip", "rstrip", "normalized", "special"
# The classes of `transformers` that pad on the left unless they are told otherwise.
_LEFT_PADDERS = "CodeLlama", "Cohere", "Ergo", "Gemma", "Llama", "Siglip2", "XLNet"
_LEFT_PADDED_MODELS = (
    "aya_vision", "code_llama", "cohere", "cohere2", "gemma", "gemma2", "gemma3", "gemma3_text",
    "gemma3n", "recurrent_gemma", "siglip2", "xlnet",
)  # fmt: skip


class Amendments(Struct, frozen=True, omit_defaults=True):
    settings: dict[str, Any] = {}  # fields of Settings
    added_tokens: list[spec.AddedToken] = []  # as if they came last in tokenizer.json


class _Rule(Struct):
    direction: str = "Right"


class Outline(Struct):
    """All of a JSON file that is quick to read."""

    added_tokens: list[spec.AddedToken] = []
    padding: _Rule | None = None
    truncation: _Rule | None = None
    model: Raw = Raw()
    config: Raw = Raw()  # tekken.json has this in place of a model

    @classmethod
    def of(cls, content: bytes) -> "Outline":
        try:
            return msgspec.json.decode(content, type=cls)
        except (msgspec.DecodeError, ValueError, RecursionError):
            return cls()  # reading all of it will say what is wrong


class _Listed(Struct):
    content: str
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool | None = None
    special: bool = False


def amendments(outline: Outline, config: Mapping[str, Any]) -> Amendments | None:
    """`config` is tokenizer_config.json, with the `model_type` of config.json if that was read."""
    settings: dict[str, Any] = {}
    name = str(config.get("tokenizer_class")).removesuffix("Fast").removesuffix("Tokenizer")
    pads_left = name in _LEFT_PADDERS or (
        "tokenizer_class" not in config and config.get("model_type") in _LEFT_PADDED_MODELS
    )
    sides = {
        "padding_side": (outline.padding, pads_left),
        "truncation_side": (outline.truncation, False),
    }
    for side, (saved, is_usual) in sides.items():
        if not config.get(side) and (saved.direction == "Left" if saved else is_usual):
            settings[side] = "left"
    length = config.get("max_len")
    if "model_max_length" not in config and type(length) is int and 0 < length < (1 << 31) - 1:
        settings["model_max_length"] = length
    if config.get("split_special_tokens") is True:
        settings["split_special_tokens"] = True
    known = {token.content: replace(token, id=0) for token in outline.added_tokens}
    tokens = [token for token in _listed(config) if known.get(token.content) != token]
    return Amendments(settings, tokens) if settings or tokens else None


def _listed(config: Mapping[str, Any]) -> list[spec.AddedToken]:
    try:
        listed = msgspec.convert(
            config.get("added_tokens_decoder") or {}, dict[int, _Listed], str_keys=True
        )
        msgspec.json.encode(listed)  # which refuses half a surrogate pair
    except (msgspec.ValidationError, UnicodeError) as error:
        raise TokenizerError(
            f"added_tokens_decoder in tokenizer_config.json is malformed ({printable(error)}); "
            "repair or remove it"
        ) from None
    return [
        spec.AddedToken(
            0,
            t.content,
            t.single_word,
            t.lstrip,
            t.rstrip,
            normalized=not t.special if t.normalized is None else t.normalized,
            special=t.special,
        )
        for _, t in sorted(listed.items())
        if t.content
    ]
