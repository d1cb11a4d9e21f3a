"""A `transformers` or `tokenizers` object, known by what it can do: neither is imported."""

from typing import Any

from arrowtok.errors import InputTypeError, TokenizerError
from arrowtok.loading import config
from arrowtok.loading.components import printable
from arrowtok.loading.overrides import Outline, amendments
from arrowtok.loading.source import Recipe


def snapshot(tokenizer: Any) -> tuple[bytes, Recipe]:
    """The object as it is now. Later changes to it have no effect."""
    kind = type(tokenizer).__name__
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if not hasattr(backend, "to_str"):
        raise InputTypeError(
            f"cannot load a tokenizer from an object of type {kind}; pass a Hub id, a folder, a "
            "file, a tokenizers.Tokenizer, or a transformers tokenizer whose `is_fast` is true"
        )
    try:
        content = backend.to_str().encode()
    except Exception as error:  # `tokenizers` raises nothing narrower
        raise TokenizerError(f"cannot read this {kind}: {printable(error)}") from None
    names = *config.ROLES, *config.SIDES, "model_max_length"
    settings = config.settings_from({name: getattr(tokenizer, name, None) for name in names})
    # `transformers` overwrites its backend's flag with its own on every call.
    flag = getattr(backend, "encode_special_tokens", False)
    if getattr(tokenizer, "split_special_tokens", flag):
        settings["split_special_tokens"] = True
    # An object of `tokenizers` has its sides only among its rules.
    amended = amendments(Outline.of(content), {}) if backend is tokenizer else None
    return content, Recipe("live object", settings, amendments=amended)
