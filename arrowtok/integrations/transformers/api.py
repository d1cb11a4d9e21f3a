"""`AutoTokenizer`, `accelerate` and `explain`. Only calling them imports `transformers`."""

from types import ModuleType
from typing import Any, TypeVar

from arrowtok.errors import InputTypeError
from arrowtok.util.extras import require

AnyTokenizer = TypeVar("AnyTokenizer")


class AutoTokenizer:
    """In place of `transformers.AutoTokenizer`."""

    @staticmethod
    def from_pretrained(*arguments: Any, **keywords: Any) -> Any:
        """The tokenizer that `transformers` loads with these arguments, accelerated."""
        tokenizer = _transformers().AutoTokenizer.from_pretrained(*arguments, **keywords)
        return accelerate(tokenizer) if _is_theirs(tokenizer) else tokenizer

    @staticmethod
    def register(*arguments: Any, **keywords: Any) -> None:
        """Registers a tokenizer class with `transformers.AutoTokenizer`."""
        _transformers().AutoTokenizer.register(*arguments, **keywords)


def accelerate(tokenizer: AnyTokenizer) -> AnyTokenizer:
    """Makes a `transformers` tokenizer encode and decode its batches with arrowtok.

    It changes the object in place, and returns it. Results stay the same. A tokenizer that arrowtok
    cannot run exactly works as before, and `explain` says why.
    """
    _require_theirs("accelerate", tokenizer)
    if subclassing := _subclassing():
        subclassing.accelerate(tokenizer)
    return tokenizer


def explain(tokenizer: Any) -> str:
    """Says whether a `transformers` tokenizer's batches go to arrowtok, and why if they do not."""
    _require_theirs("explain", tokenizer)
    if subclassing := _subclassing():
        return subclassing.explain(tokenizer)
    return (
        f"{type(tokenizer).__name__}: every call goes to transformers, whose classes have changed"
    )


def _subclassing() -> ModuleType | None:
    """None if a class or a method that it builds on is gone."""
    try:
        from arrowtok.integrations.transformers import subclassing
    except (ImportError, AttributeError):
        return None
    return subclassing


def _transformers() -> Any:
    return require("transformers", "transformers")


def _is_theirs(tokenizer: object) -> bool:
    return isinstance(tokenizer, _transformers().PreTrainedTokenizerBase)


def _require_theirs(function: str, tokenizer: object) -> None:
    if not _is_theirs(tokenizer):
        raise InputTypeError(
            f"{function} takes a tokenizer of transformers, such as processor.tokenizer, not an "
            f"object of type {type(tokenizer).__name__}"
        )
