"""What the name of a `transformers` tokenizer class, or of a model type, says about a tokenizer."""

import re
from collections.abc import Mapping
from typing import Any

PLAIN_CLASS = "PreTrainedTokenizerFast"  # both 4.57 and 5 know this name
_TRANSLATORS = "m2m100", "mbart", "mbart50", "nllb", "nllbmoe", "plbart", "seamlessm4t"


def name_in(config: Mapping[str, Any]) -> str:
    """The tokenizer's class, or else the model's type. Empty if the config has neither."""
    name = config.get("tokenizer_class") or config.get("model_type")
    return name if isinstance(name, str) and name.isascii() else ""


def family(name: str) -> str:
    """The same for "XLMRobertaTokenizerFast" and "xlm-roberta"."""
    return re.sub(r"[-_]|tokenizer(fast)?$", "", name.lower())


def is_plain(name: str) -> bool:
    """Such a class runs tokenizer.json as it is, and has no defaults of its own."""
    return family(name) in ("pretrained", "tokenizersbackend")


def sets_language(config: Mapping[str, Any]) -> bool:
    """Whether the class replaces the file's template with one that names a language or a task."""
    return (
        "src_lang" in config
        or family(name_in(config)) in _TRANSLATORS
        or any(map(config.get, ("language", "task", "predict_timestamps")))
    )


def has_target_template(config: Mapping[str, Any]) -> bool:
    """Whether targets get other special tokens around them than inputs do."""
    is_translating = config.get("tgt_lang") not in (None, config.get("src_lang"))
    return is_translating or family(name_in(config)) == "seamlessm4t"
