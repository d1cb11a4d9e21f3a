"""`AutoTokenizer`, `accelerate` and `explain`. Only calling them imports `transformers`."""

from types import ModuleType
from typing import Any, TypeVar

from arrowtok.errors import InputTypeError
from arrowtok.util.extras import require

AnyTokenizer = TypeVar("AnyTokenizer")


class AutoTokenizer:
    """A drop-in replacement for `transformers.AutoTokenizer`, whose tokenizers are accelerated."""

    @staticmethod
    def from_pretrained(*arguments: Any, **keywords: Any) -> Any:
        """The tokenizer that `transformers` loads with these arguments, accelerated."""
        tokenizer = _transformers().AutoTokenizer.from_pretrained(*arguments, **keywords)
        return accelerate(tokenizer) if _is_tokenizer(tokenizer) else tokenizer

    @staticmethod
    def register(*arguments: Any, **keywords: Any) -> None:
        """Registers a tokenizer class with `transformers.AutoTokenizer`."""
        _transformers().AutoTokenizer.register(*arguments, **keywords)


def accelerate(tokenizer: AnyTokenizer) -> AnyTokenizer:
    """Makes a `transformers` tokenizer encode and decode its batches with arrowtok.

    It changes the object in place, and returns it. Results stay the same. A tokenizer that arrowtok
    cannot run exactly works as before, and `explain` says why.
    """
    _check_tokenizer("accelerate", tokenizer)
    if subclassing := _import_subclassing():
        subclassing.accelerate(tokenizer)
    return tokenizer


def explain(tokenizer: Any) -> str:
    """Says whether a `transformers` tokenizer's batches go to arrowtok, and why if they do not."""
    _check_tokenizer("explain", tokenizer)
    if subclassing := _import_subclassing():
        return subclassing.explain(tokenizer)
    return (
        f"{type(tokenizer).__name__}: every call goes to transformers, whose classes have changed"
    )


def _import_subclassing() -> ModuleType | None:
    """Imports subclassing.py, or gives None if `transformers` lacks something that it builds on."""
    try:
        from arrowtok.integrations.transformers import subclassing
    except (ImportError, AttributeError):
        return None
    return subclassing


def _transformers() -> Any:
    return require("transformers", "transformers")


def _is_tokenizer(tokenizer: object) -> bool:
    return isinstance(tokenizer, _transformers().PreTrainedTokenizerBase)


def _check_tokenizer(function: str, tokenizer: object) -> None:
    if not _is_tokenizer(tokenizer):
        raise InputTypeError(
            f"{function} takes a tokenizer of transformers, such as processor.tokenizer, not an "
            f"object of type {type(tokenizer).__name__}"
        )
