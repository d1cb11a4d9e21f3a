"""What the files of a tokenizer say beyond its pipeline, and 0.1.0 passed over.

These are kept apart in a recipe, and only where they change something. So a tokenizer that means
what it did has the digest that it had, and the former digest of any other can be worked out.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from arrowtok.errors import TokenizerError
from arrowtok.loading import spec
from arrowtok.loading.components import printable

FLAGS = "single_word", "lstrip", "rstrip", "normalized", "special"
EXTRA, OLD_EXTRA = "extra_special_tokens", "additional_special_tokens"
# In the order in which `transformers` gives new ones their ids.
_NAMED = [f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]
# The classes of `transformers` that pad on the left unless they are told otherwise.
_LEFT_PADDERS = "CodeLlama", "Cohere", "Ergo", "Gemma", "Llama", "Siglip2", "XLNet"
_LEFT_PADDED_MODELS = (
    "aya_vision", "code_llama", "cohere", "cohere2", "gemma", "gemma2", "gemma3", "gemma3_text",
    "gemma3n", "recurrent_gemma", "siglip2", "xlnet",
)  # fmt: skip


class Amendments(Struct, frozen=True, omit_defaults=True):
    settings: dict[str, Any] = {}  # fields of Settings
    added_tokens: list[spec.AddedToken] = []  # as if they came last in tokenizer.json
    numbered_tokens: list[spec.AddedToken] = []  # these keep their ids, and come before those


class _Rule(Struct):
    direction: str = "Right"


class Outline(Struct):
    """All of a JSON file that is quick to read."""

    added_tokens: list[spec.AddedToken] = []
    padding: _Rule | None = None
    truncation: _Rule | None = None
    normalizer: Raw = Raw(b"null")
    pre_tokenizer: Raw = Raw(b"null")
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

    def token(self) -> spec.AddedToken:
        normalized = not self.special if self.normalized is None else self.normalized
        flags = self.single_word, self.lstrip, self.rstrip
        return spec.AddedToken(0, self.content, *flags, normalized=normalized, special=self.special)


def amendments(
    outline: Outline, config: dict[str, Any], numbered: Mapping[str, Any] | None = None
) -> Amendments | None:
    """`config` is tokenizer_config.json, with the `model_type` of config.json if that was read.

    `numbered` is added_tokens.json.
    """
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
    length: Any = config.get("model_max_length", config.get("max_len"))
    is_old_name = type(length) is int and "model_max_length" not in config
    if (is_old_name or (type(length) is float and length.is_integer())) and 0 < length < (
        1 << 31
    ) - 1:
        settings["model_max_length"] = int(length)
    if config.get("split_special_tokens") is True:
        settings["split_special_tokens"] = True
    known = {token.content: replace(token, id=0) for token in outline.added_tokens}
    listed = (replace(token, id=0) for token in _listed(config))
    tokens = [token for token in listed if known.get(token.content) != token]
    known |= {token.content: token for token in tokens}
    special = list(special_in(config))
    for token in [*_numbered(numbered or {}, outline, {t.content for t in special}), *special]:
        if token.content not in known:
            tokens.append(known.setdefault(token.content, token))
    if "split_special_tokens" in settings:  # a role makes a token special, and so one to split
        with_roles = (
            known[token.content] for token in special_in(config | {EXTRA: [], OLD_EXTRA: []})
        )
        tokens += [replace(token, special=True) for token in with_roles if not token.special]
    return Amendments(settings, tokens) if settings or tokens else None


def beside_model(
    config: dict[str, Any], ids: Mapping[str, Any], given: Mapping[str, int]
) -> Amendments | None:
    """For a rank file or a SentencePiece model, which leaves the ids of added tokens to these.

    `ids` is added_tokens.json. The tokens that are `given` as an option win over both files.
    """
    found = amendments(Outline(), config, ids) or Amendments()
    known = {**ids, **{token.content: token.id for token in _listed(config)}}
    tokens = {token.content: token for token in found.added_tokens if token.content not in given}
    if not all(0 <= id <= spec.MAX_ID for id in known.values()):
        raise TokenizerError(f"an added token's id must be from 0 to {spec.MAX_ID:,}")
    numbered = [replace(token, id=known[text]) for text, token in tokens.items() if text in known]
    found = Amendments(
        found.settings,
        added_tokens=[token for text, token in tokens.items() if text not in known],
        numbered_tokens=[token for token in numbered if token.id not in given.values()],
    )
    return None if found == Amendments() else found


def special_in(config: Mapping[str, Any]) -> Iterator[spec.AddedToken]:
    """Those that the config names, with a role or without. Whatever is no token is passed over."""
    extra, old = config.get(EXTRA), config.get(OLD_EXTRA)
    keys = _NAMED + [key for key in config if key.endswith("_token")]
    values = [*map(config.get, keys), *(extra.values() if isinstance(extra, dict) else ())]
    values += next((each for each in (extra, old) if each and isinstance(each, list)), [])
    for value in values:
        fields = value if isinstance(value, dict) else {"content": value}
        with suppress(msgspec.ValidationError, UnicodeError):
            token = msgspec.convert(fields | {"special": True}, _Listed).token()
            if token.content.encode():
                yield token


def _numbered(ids: Mapping[str, Any], outline: Outline, special: set[str]) -> list[spec.AddedToken]:
    taken = {token.id for token in outline.added_tokens}
    if not all(
        type(id) is int and text.encode(errors="ignore").decode() == text
        for text, id in ids.items()
    ):
        raise TokenizerError("added_tokens.json must map each token to its id; repair or remove it")
    texts = sorted((text for text in ids if text and ids[text] not in taken), key=ids.__getitem__)
    return [_Listed(text, special=text in special).token() for text in texts]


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
    return [replace(each.token(), id=id) for id, each in sorted(listed.items()) if each.content]
