"""What the files beside a tokenizer's own say about special tokens, lengths and sides."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from arrowtok.errors import TokenizerError
from arrowtok.loading import files
from arrowtok.loading.components import printable
from arrowtok.loading.files import TOKENIZER_CONFIG
from arrowtok.loading.overrides import EXTRA, OLD_EXTRA

Finder = Callable[[str], Path | None]  # a file of the same folder or Hub repository, by name

ROLES = ("bos_token", "eos_token", "pad_token")
SIDES = ("padding_side", "truncation_side")


class Beside(NamedTuple):
    config: dict[str, Any]  # with special_tokens_map.json, and the model's type if that was read
    settings: dict[str, Any]  # this and the next are as in a Recipe
    role_ids: dict[str, int]
    ids: dict[str, Any]  # added_tokens.json


def read_beside(find: Finder) -> Beside:
    """Asks for few files, because each may cost a request."""
    config = read(find(TOKENIZER_CONFIG))
    settings, numbered = settings_from(config), {}
    if "added_tokens_decoder" not in config:  # the older layout, in which this file has the say
        tokens = read(find("special_tokens_map.json"))
        settings |= settings_from(tokens)
        config, numbered = _merged(config, tokens), read(find("added_tokens.json"))
    # GPT-2, T5 and BERT name no special tokens in their files, but their models know the ids.
    model = {} if "eos_token" in settings else read(find("config.json"))
    role_ids = {role: model[f"{role}_id"] for role in ROLES if _is_count(model.get(f"{role}_id"))}
    return Beside({"model_type": model.get("model_type")} | config, settings, role_ids, numbered)


def _merged(config: dict[str, Any], tokens: dict[str, Any]) -> dict[str, Any]:
    """As in `transformers`, special_tokens_map.json cannot take from the config's own list."""
    own, more = config.get(EXTRA) or config.get(OLD_EXTRA), tokens.get(EXTRA) or []
    are_lists = isinstance(own, list) and isinstance(more, list)
    return config | tokens | ({EXTRA: [*(own or ()), *more]} if are_lists else {})


def settings_from(config: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of spec.Settings that the config sets to something usable."""
    settings: dict[str, Any] = {side: "left" for side in SIDES if config.get(side) == "left"}
    settings |= {role: text for role in ROLES if (text := token_text(config.get(role)))}
    # `transformers` writes 1e30 for "no limit".
    if _is_count(length := config.get("model_max_length")) and length:
        return settings | {"model_max_length": length}
    return settings


def token_text(token: Any) -> str | None:
    text = token.get("content") if isinstance(token, dict) else token
    return text if is_text(text) else None


def is_text(value: Any) -> bool:
    """A string that is not empty and has no lone surrogate."""
    return isinstance(value, str) and "" != value == value.encode(errors="ignore").decode()


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < (1 << 31) - 1


def read(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    content = files.read(path)
    try:
        config = json.loads(content)  # Python wrote these files, so they may hold Infinity
    except (ValueError, RecursionError) as error:
        problem = printable(error)
    else:
        if isinstance(config, dict):
            return config
        problem = "not a JSON object"
    raise TokenizerError(f"{str(path)!r} is malformed ({problem}); repair or remove it")
