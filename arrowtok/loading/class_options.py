"""The keys of tokenizer_config.json with which a `transformers` class rebuilds its pipeline."""

from collections.abc import Mapping
from typing import Any

import msgspec

from arrowtok.errors import TokenizerError
from arrowtok.loading import classes, components, spec
from arrowtok.loading.overrides import Outline

KEYS = "add_prefix_space", "do_lower_case", "strip_accents", "tokenize_chinese_chars"


def in_pipeline(normalizer: object, pre_tokenizer: object) -> dict[str, bool]:
    """The value that each key has in effect. One that does not apply is left out."""
    found = {"do_lower_case": False}
    for step in *spec.steps_in(normalizer), *spec.steps_in(pre_tokenizer):
        adds_space = None
        match step:
            case spec.BertNormalizer(lowercase=lowercase, strip_accents=strips):
                found["do_lower_case"] |= lowercase
                found["strip_accents"] = lowercase if strips is None else strips
                found["tokenize_chinese_chars"] = step.handle_chinese_chars
            case spec.Lowercase():
                found["do_lower_case"] = True
            case spec.ByteLevel():
                adds_space = step.add_prefix_space
            case spec.Metaspace():
                adds_space = step.prepend_scheme != "never"
            case spec.Prepend() | spec.Replace(content="▁"):
                adds_space = isinstance(step, spec.Prepend)
        if adds_space is not None:
            found["add_prefix_space"] = adds_space or found.get("add_prefix_space", False)
    return found


def differing(config: Mapping[str, Any], **actual: bool) -> str | None:
    """A key that asks more of a bare model than it does. It adds no tokens, and keeps case."""
    actual |= dict.fromkeys(["add_bos_token", "add_eos_token", "do_lower_case"], False)
    return next((key for key, value in actual.items() if config.get(key) is (not value)), None)


def contradiction(outline: Outline, config: Mapping[str, Any]) -> str | None:
    """Why the config's class may give other ids than tokenizer.json does."""
    if classes.is_plain(classes.name_in(config)):
        return None
    if classes.sets_language(config):
        return "its special tokens depend on a language"
    if not (given := {key: config[key] for key in KEYS if isinstance(config.get(key), bool)}):
        return None
    try:
        actual = in_pipeline(
            components.NORMALIZER.read(msgspec.json.decode(outline.normalizer)),
            components.PRE_TOKENIZER.read(msgspec.json.decode(outline.pre_tokenizer)),
        )
    except (TokenizerError, ValueError, RecursionError):
        return None  # reading all of the file will say what is wrong
    for key, value in given.items():
        if actual.get(key, value) != value:
            return f"tokenizer_config.json has {key}={value}, and tokenizer.json does not"
    return None
