"""Resolves a tokenizer's config: tokenizer_config.json, merged with the files that complete it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from arrowtok.loading import files

TOKEN_ROLES = ("bos_token", "eos_token", "pad_token")
SIDES = ("padding_side", "truncation_side")
EXTRA_TOKENS, ADDITIONAL_TOKENS = "extra_special_tokens", "additional_special_tokens"


class Config(NamedTuple):
    """The merged config files of one folder or Hub repository."""

    values: dict[str, Any]  # tokenizer_config.json, special_tokens_map.json and `model_type`
    settings: dict[str, Any]  # for Recipe.settings
    role_ids: dict[str, int]  # for Recipe.role_ids, from the model's config.json
    added_ids: dict[str, Any]  # added_tokens.json


def resolve_config(find: files.FindFile) -> Config:
    """Reads and merges the config files. It opens few, because each may cost a request."""
    values = files.read_json(find(files.TOKENIZER_CONFIG))
    settings, added_ids = parse_settings(values), {}
    if "added_tokens_decoder" not in values:  # the older layout, in which these two files win
        tokens_map = files.read_json(find(files.SPECIAL_TOKENS_MAP))
        settings |= parse_settings(tokens_map)
        values = _merge_tokens_map(values, tokens_map)
        added_ids = files.read_json(find(files.ADDED_TOKENS))
    # GPT-2, T5 and BERT name no special tokens in their files, but their models know the ids.
    model = {} if "eos_token" in settings else files.read_json(find(files.MODEL_CONFIG))
    role_ids = {
        role: model[f"{role}_id"] for role in TOKEN_ROLES if is_count(model.get(f"{role}_id"))
    }
    return Config({"model_type": model.get("model_type")} | values, settings, role_ids, added_ids)


def _merge_tokens_map(values: dict[str, Any], tokens_map: dict[str, Any]) -> dict[str, Any]:
    """Merges special_tokens_map.json in. As in `transformers`, lists of extra tokens add up."""
    merged = values | tokens_map
    in_config = values.get(EXTRA_TOKENS) or values.get(ADDITIONAL_TOKENS)
    in_map = tokens_map.get(EXTRA_TOKENS) or []
    if isinstance(in_config, list) and isinstance(in_map, list):
        merged[EXTRA_TOKENS] = in_config + in_map
    return merged


def parse_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Extracts the fields of spec.Settings that a config sets to something usable."""
    settings: dict[str, Any] = {side: "left" for side in SIDES if values.get(side) == "left"}
    settings |= {role: text for role in TOKEN_ROLES if (text := token_text(values.get(role)))}
    # `transformers` writes 1e30 for "no limit".
    if is_count(length := values.get("model_max_length")) and length:
        settings["model_max_length"] = length
    return settings


def token_text(token: Any) -> str | None:
    """The text of a token that a config writes as a string or as {"content": ...}."""
    text = token.get("content") if isinstance(token, dict) else token
    return text if is_valid_text(text) else None


def is_valid_text(value: Any) -> bool:
    """Whether the value is a non-empty string without a lone surrogate."""
    return isinstance(value, str) and "" != value == value.encode(errors="ignore").decode()


def is_count(value: Any) -> bool:
    """Whether the value is an int that can be an id or a length."""
    return type(value) is int and 0 <= value < (1 << 31) - 1
