"""Config overrides: the tokens and settings that a config adds to the tokenizer's main file.

Outputs of format version 1 record a hash without the overrides. So a Recipe keeps them in a field
of their own, and only where they change something: that hash can then be computed by dropping them.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from arrowtok.errors import TokenizerError
from arrowtok.loading import classes, spec
from arrowtok.loading.config import ADDITIONAL_TOKENS, EXTRA_TOKENS, Config, is_count
from arrowtok.loading.errors import describe_error
from arrowtok.loading.parsers.tokenizer_json import Header

ADDED_TOKEN_FLAGS = "single_word", "lstrip", "rstrip", "normalized", "special"
# In the order in which `transformers` gives new tokens their ids.
_ROLE_KEYS = [f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]


class ConfigOverrides(Struct, frozen=True, omit_defaults=True):
    """What a config changes. It is hashed and stored, so the names of its fields are a format."""

    settings: dict[str, Any] = {}  # fields of spec.Settings
    added_tokens: list[spec.AddedToken] = []  # as if they came last in tokenizer.json
    numbered_tokens: list[spec.AddedToken] = []  # these keep their ids, and are added first


class _ConfigToken(Struct):
    """An added token as a config writes it, where every flag is optional."""

    content: str
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool | None = None
    special: bool = False

    def to_added_token(self, id: int = 0) -> spec.AddedToken:
        normalized = not self.special if self.normalized is None else self.normalized
        flags = self.single_word, self.lstrip, self.rstrip
        return spec.AddedToken(id, self.content, *flags, normalized, self.special)


def find_overrides(
    header: Header, values: dict[str, Any], added_ids: Mapping[str, Any]
) -> ConfigOverrides | None:
    """Finds what a config, and the saved padding and truncation, change about a tokenizer.json.

    `values` and `added_ids` are as in a Config.
    """
    settings, tokens = _find_settings(header, values), _find_tokens(header, values, added_ids)
    return ConfigOverrides(settings, tokens) if settings or tokens else None


def find_model_overrides(
    config: Config, special_tokens: Mapping[str, int]
) -> ConfigOverrides | None:
    """Finds the overrides of a rank file or a SentencePiece model, whose config has the added ids.

    `special_tokens` is the caller's option, which wins over the config.
    """
    found = find_overrides(Header(), config.values, config.added_ids) or ConfigOverrides()
    ids = config.added_ids | {t.content: t.id for t in _parse_tokens_decoder(config.values)}
    if not all(0 <= id <= spec.MAX_ID for id in ids.values()):
        raise TokenizerError(f"an added token's id must be from 0 to {spec.MAX_ID:,}")
    tokens = {t.content: t for t in found.added_tokens if t.content not in special_tokens}
    numbered = [replace(token, id=ids[text]) for text, token in tokens.items() if text in ids]
    overrides = ConfigOverrides(
        found.settings,
        added_tokens=[token for text, token in tokens.items() if text not in ids],
        numbered_tokens=[token for token in numbered if token.id not in special_tokens.values()],
    )
    return None if overrides == ConfigOverrides() else overrides


def _find_settings(header: Header, values: dict[str, Any]) -> dict[str, Any]:
    """Finds the settings that `config.parse_settings` does not cover."""
    settings: dict[str, Any] = {}
    pads_left = header.padding.is_left if header.padding else classes.pads_left(values)
    if pads_left and not values.get("padding_side"):
        settings["padding_side"] = "left"
    if header.truncation and header.truncation.is_left and not values.get("truncation_side"):
        settings["truncation_side"] = "left"
    length = values.get("model_max_length", values.get("max_len"))
    if type(length) is float and length.is_integer():
        length = int(length)
    elif "model_max_length" in values:
        length = None  # an int under this name is an ordinary setting
    if length and is_count(length):
        settings["model_max_length"] = length
    if values.get("split_special_tokens") is True:
        settings["split_special_tokens"] = True
    return settings


def _find_tokens(
    header: Header, values: dict[str, Any], added_ids: Mapping[str, Any]
) -> list[spec.AddedToken]:
    """Finds the tokens that tokenizer.json lacks, or has with other flags, in the order of ids."""
    known = {token.content: replace(token, id=0) for token in header.added_tokens}
    listed = (replace(token, id=0) for token in _parse_tokens_decoder(values))
    tokens = [token for token in listed if known.get(token.content) != token]
    known |= {token.content: token for token in tokens}
    special = list(parse_special_tokens(values))
    for token in _parse_added_ids(added_ids, header, {t.content for t in special}) + special:
        if token.content not in known:
            known[token.content] = token
            tokens.append(token)
    if values.get("split_special_tokens") is True:  # a role makes a token special, so it is split
        for token in parse_special_tokens(values | {EXTRA_TOKENS: [], ADDITIONAL_TOKENS: []}):
            if not known[token.content].special:
                tokens.append(replace(known[token.content], special=True))
    return tokens


def parse_special_tokens(values: Mapping[str, Any]) -> Iterator[spec.AddedToken]:
    """Yields the special tokens that a config names. A value that is no token is skipped."""
    entries = [values.get(key) for key in _ROLE_KEYS + [k for k in values if k.endswith("_token")]]
    extra, additional = values.get(EXTRA_TOKENS), values.get(ADDITIONAL_TOKENS)
    if isinstance(extra, dict):
        entries += extra.values()
    if extra and isinstance(extra, list):
        entries += extra
    elif isinstance(additional, list):
        entries += additional
    for entry in entries:
        fields = entry if isinstance(entry, dict) else {"content": entry}
        with suppress(msgspec.ValidationError, UnicodeError):
            token = msgspec.convert(fields | {"special": True}, _ConfigToken).to_added_token()
            if token.content.encode():
                yield token


def _parse_added_ids(
    ids: Mapping[str, Any], header: Header, special: set[str]
) -> list[spec.AddedToken]:
    """Parses added_tokens.json, without the ids that tokenizer.json has already."""
    for text, id in ids.items():
        if type(id) is not int or text.encode(errors="ignore").decode() != text:
            raise TokenizerError(
                "added_tokens.json must map each token to its id; fix or remove it"
            )
    taken = {token.id for token in header.added_tokens}
    texts = sorted((text for text in ids if text and ids[text] not in taken), key=ids.__getitem__)
    return [_ConfigToken(text, special=text in special).to_added_token() for text in texts]


def _parse_tokens_decoder(values: Mapping[str, Any]) -> list[spec.AddedToken]:
    """Parses the config's `added_tokens_decoder`, in the order of its ids."""
    try:
        tokens = msgspec.convert(
            values.get("added_tokens_decoder") or {}, dict[int, _ConfigToken], str_keys=True
        )
        msgspec.json.encode(tokens)  # which refuses half a surrogate pair
    except (msgspec.ValidationError, UnicodeError) as error:
        raise TokenizerError(
            f"added_tokens_decoder in tokenizer_config.json is malformed "
            f"({describe_error(error)}); "
            "fix or remove it"
        ) from None
    return [token.to_added_token(id) for id, token in sorted(tokens.items()) if token.content]
