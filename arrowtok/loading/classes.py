"""What a `transformers` tokenizer class does on top of tokenizer.json, judged by its config."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from arrowtok.errors import TokenizerError
from arrowtok.loading import spec
from arrowtok.loading.parsers import tokenizer_json

GENERIC_CLASS = "PreTrainedTokenizerFast"  # both 4.57 and 5 know this name

# A class rebuilds parts of its pipeline from these keys of tokenizer_config.json.
_PIPELINE_KEYS = "add_prefix_space", "do_lower_case", "strip_accents", "tokenize_chinese_chars"
_TRANSLATORS = "m2m100", "mbart", "mbart50", "nllb", "nllbmoe", "plbart", "seamlessm4t"
_LEFT_PADDED_CLASSES = "CodeLlama", "Cohere", "Ergo", "Gemma", "Llama", "Siglip2", "XLNet"
_LEFT_PADDED_MODELS = (
    "aya_vision", "code_llama", "cohere", "cohere2", "gemma", "gemma2", "gemma3", "gemma3_text",
    "gemma3n", "recurrent_gemma", "siglip2", "xlnet",
)  # fmt: skip


def class_name(config: Mapping[str, Any]) -> str:
    """The tokenizer's class, or else the model's type. Empty if the config has neither."""
    name = config.get("tokenizer_class") or config.get("model_type")
    return name if isinstance(name, str) and name.isascii() else ""


def family(name: str) -> str:
    """Normalizes a class or model type: "XLMRobertaTokenizer" and "xlm-roberta" become equal."""
    return re.sub(r"[-_]|tokenizer(fast)?$", "", name.lower())


def is_generic(name: str) -> bool:
    """Whether the class runs tokenizer.json as it is, and has no defaults of its own."""
    return family(name) in ("pretrained", "tokenizersbackend")


def pads_left(config: Mapping[str, Any]) -> bool:
    """Whether the class pads on the left by default."""
    if "tokenizer_class" not in config:
        return config.get("model_type") in _LEFT_PADDED_MODELS
    name = str(config["tokenizer_class"]).removesuffix("Fast").removesuffix("Tokenizer")
    return name in _LEFT_PADDED_CLASSES


def has_target_template(config: Mapping[str, Any]) -> bool:
    """Whether targets get other special tokens around them than inputs do."""
    is_translating = config.get("tgt_lang") not in (None, config.get("src_lang"))
    return is_translating or family(class_name(config)) == "seamlessm4t"


def _sets_language(config: Mapping[str, Any]) -> bool:
    """Whether the class replaces the file's template with one that names a language or a task."""
    return (
        "src_lang" in config
        or family(class_name(config)) in _TRANSLATORS
        or any(map(config.get, ("language", "task", "predict_timestamps")))
    )


def infer_config(normalizer: object, pre_tokenizer: object) -> dict[str, bool]:
    """Infers keys such as `do_lower_case` from a pipeline, leaving out those that do not apply."""
    config = {"do_lower_case": False}
    for step in *spec.iter_steps(normalizer), *spec.iter_steps(pre_tokenizer):
        adds_space = None
        match step:
            case spec.BertNormalizer(lowercase=lowercase, strip_accents=strips):
                config["do_lower_case"] |= lowercase
                config["strip_accents"] = lowercase if strips is None else strips
                config["tokenize_chinese_chars"] = step.handle_chinese_chars
            case spec.Lowercase():
                config["do_lower_case"] = True
            case spec.ByteLevel():
                adds_space = step.add_prefix_space
            case spec.Metaspace():
                adds_space = step.prepend_scheme != "never"
            case spec.Prepend() | spec.Replace(content="▁"):
                adds_space = isinstance(step, spec.Prepend)
        if adds_space is not None:
            config["add_prefix_space"] = adds_space or config.get("add_prefix_space", False)
    return config


def find_conflict(header: tokenizer_json.Header, config: Mapping[str, Any]) -> str | None:
    """Says why the config's class may give other ids than tokenizer.json does, if it may."""
    if is_generic(class_name(config)):
        return None
    if _sets_language(config):
        return "its special tokens depend on a language"
    stated = {key: config[key] for key in _PIPELINE_KEYS if isinstance(config.get(key), bool)}
    if not stated:
        return None
    try:
        actual = infer_config(
            tokenizer_json.NORMALIZER.parse(msgspec.json.decode(header.normalizer)),
            tokenizer_json.PRE_TOKENIZER.parse(msgspec.json.decode(header.pre_tokenizer)),
        )
    except (TokenizerError, ValueError, RecursionError):
        return None  # parsing the whole file will say what is wrong
    for key, value in stated.items():
        if actual.get(key, value) != value:
            return f"tokenizer_config.json has {key}={value}, and tokenizer.json does not"
    return None


def find_unsupported_key(config: Mapping[str, Any], **actual: bool) -> str | None:
    """Finds a key that a rank file or a SentencePiece model cannot follow alone.

    Such a model adds no tokens and keeps case. `actual` says what it does about further keys.
    """
    actual |= dict.fromkeys(["add_bos_token", "add_eos_token", "do_lower_case"], False)
    return next((key for key, value in actual.items() if config.get(key) is (not value)), None)
