"""Copies a tokenizer object of `transformers` or `tokenizers`, and calls AutoTokenizer."""

from typing import Any

from arrowtok.errors import InputTypeError, TokenizerError
from arrowtok.loading import config, files
from arrowtok.loading.errors import describe_error
from arrowtok.loading.overrides import find_overrides
from arrowtok.loading.parsers.tokenizer_json import Header
from arrowtok.loading.source import Recipe


def snapshot(tokenizer: Any) -> tuple[bytes, Recipe]:
    """Serializes a tokenizer object as it is now, without importing its library."""
    class_name = type(tokenizer).__name__
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if not hasattr(backend, "to_str"):
        raise InputTypeError(
            f"cannot load a tokenizer from an object of type {class_name}; pass a Hub id, a "
            "folder, a file, a tokenizers.Tokenizer, or a fast tokenizer of transformers"
        )
    try:
        content = backend.to_str().encode()
    except Exception as error:  # `tokenizers` raises nothing narrower
        raise TokenizerError(f"cannot read this {class_name}: {describe_error(error)}") from None
    names = *config.TOKEN_ROLES, *config.SIDES, "model_max_length"
    settings = config.parse_settings({name: getattr(tokenizer, name, None) for name in names})
    # `transformers` overwrites its backend's flag with its own on every call.
    flag = getattr(backend, "encode_special_tokens", False)
    if getattr(tokenizer, "split_special_tokens", flag):
        settings["split_special_tokens"] = True
    # An object of `tokenizers` has its sides only in its padding and truncation.
    overrides = find_overrides(Header.parse(content), {}, {}) if backend is tokenizer else None
    return content, Recipe("live object", settings, overrides=overrides)


def load_auto_tokenizer(
    name: str, reason: str, find: files.FindFile, location: str, **options: Any
) -> Any:
    """Loads `location` with AutoTokenizer, without remote code. `reason` says why, for errors."""

    def refusal(problem: str) -> TokenizerError:
        return TokenizerError(f"{name!r} needs transformers, because {reason}; {problem}")

    try:
        from transformers import AutoTokenizer
    except ImportError:
        raise refusal("install it with: pip install transformers") from None
    try:
        tokenizer = AutoTokenizer.from_pretrained(location, trust_remote_code=False, **options)
    except Exception as error:  # it raises whatever its converters do
        raise refusal(
            f"AutoTokenizer fails ({describe_error(error)}). "
            "Load it there first, and pass the object"
        ) from error
    class_name = type(tokenizer).__name__
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise refusal(f"its {class_name} is written in Python, so encode with that class itself")
    if "gguf_file" not in options and not find(files.TOKENIZER_JSON):
        # Without these, transformers 5 makes up an empty vocabulary, or the merges.
        names = tokenizer.vocab_files_names
        for file in names.get("vocab_file", "tokenizer.model"), names.get("merges_file"):
            if file and not find(file):
                raise refusal(f"its {class_name} needs {file}, so add that file")
    return tokenizer
