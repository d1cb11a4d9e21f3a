"""Gives a tokenizer a subclass of its own class, under the same name, that tries our engine first.

The object keeps no state of ours, so its copies, its pickle and its saved files need no care.
"""

import contextlib
import copyreg
import functools
from collections.abc import Callable
from typing import Any

import tokenizers

from arrowtok.integrations.transformers import decoding, encoding, private_api
from arrowtok.integrations.transformers.private_api import (
    DECODING_METHODS,
    ENCODING_METHODS,
    FAST_TOKENIZER,
)
from arrowtok.integrations.transformers.sync import EXACT_RELEASES, EncoderSync, UnsupportedError
from arrowtok.util.messages import plural, printable

_OURS, _ORIGINAL = "arrowtok", "_arrowtok_original"


class _Accelerated:
    """The first base of each accelerated class, which sees to loading and pickling."""

    @classmethod
    def from_pretrained(cls, *arguments: Any, **keywords: Any) -> Any:
        """Loads through the original class: `transformers` treats one with no `__init__` apart."""
        if (original := _original(cls)) is cls:  # the user's subclass of ours
            return super().from_pretrained(*arguments, **keywords)  # type: ignore[misc]
        accelerate(tokenizer := original.from_pretrained(*arguments, **keywords))
        return tokenizer

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickles the original class, since pickle could not find our subclass by its name."""
        reduced: Any = super().__reduce_ex__(max(protocol, 2))
        original = _original(type(self))
        if original is type(self) or reduced[:2] != (copyreg.__newobj__, (type(self),)):  # type: ignore[attr-defined]
            return reduced
        return _unpickled, (original,), *reduced[2:]


def _unpickled(original: Any) -> Any:
    """Makes an empty tokenizer for a pickle, accelerated if the installed libraries allow it."""
    return original.__new__(original if _class_obstacle(original) else _subclass(original))


def _try_arrowtok(
    tokenizer: Any, methods: tuple[str, ...], work: Callable[..., Any], *arguments: Any
) -> Any:
    """Runs `work`, or returns None to leave the call, and any error in it, to the original."""
    if _find_override(type(tokenizer), methods, tokenizer) or not _has_plain_backend(tokenizer):
        return None
    sync = EncoderSync.of(tokenizer)
    try:
        result = work(tokenizer, sync, *arguments)
    except Exception as error:
        sync.calls[str(error) if isinstance(error, UnsupportedError) else type(error).__name__] += 1
        return None
    sync.calls[_OURS] += 1
    return result


def _encode(tokenizer: Any, text: Any, pair: Any, keywords: dict[str, Any]) -> Any:
    return _try_arrowtok(tokenizer, ENCODING_METHODS, encoding.encode, text, pair, keywords)


class _Encoding(FAST_TOKENIZER):
    """The encoding mixin. It follows the model's class, and sees only what that hands on."""


private_api.override_encoding(_Encoding, encoding.is_small, _encode)


def _decoding_method(name: str, first: str) -> Callable[..., Any]:
    """Builds a decoding method that tries arrowtok. `first` names its parameter for the ids."""

    @functools.wraps(getattr(FAST_TOKENIZER, name))
    def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
        rows = arguments[0] if arguments else keywords.get(first)
        if len(arguments) <= 2 and not decoding.is_small(rows):
            rest = {key: value for key, value in keywords.items() if arguments or key != first}
            skip_special = arguments[1] if arguments[1:] else rest.pop("skip_special_tokens", False)
            if texts := _try_arrowtok(
                self, DECODING_METHODS, decoding.decode, rows, skip_special, rest
            ):
                return texts
        return getattr(super(_Decoding, self), name)(*arguments, **keywords)

    return method


class _Decoding:
    batch_decode = _decoding_method("batch_decode", "sequences")
    if private_api.DECODE_TAKES_BATCHES:
        decode = _decoding_method("decode", "token_ids")


def _find_override(cls: type, methods: tuple[str, ...], *objects: Any) -> str | None:
    """Finds one of `methods` that a model's class, or one of `objects`, overrides."""
    for owner in *objects, *cls.__mro__[: cls.__mro__.index(FAST_TOKENIZER)]:
        if owner is not _Encoding and owner is not _Decoding:
            for name in methods:
                if name in vars(owner):
                    return name
    return None


def _class_obstacle(cls: type) -> str | None:
    """Says why a tokenizer class cannot be accelerated, or returns None if it can."""
    if not issubclass(cls, FAST_TOKENIZER):
        return "it has no backend of tokenizers"
    if not tokenizers.__version__.startswith(EXACT_RELEASES):
        return f"tokenizers {tokenizers.__version__} may give other ids than arrowtok"
    if method := _find_override(cls, ENCODING_METHODS):
        return f"it has its own {method}"
    return private_api.find_incompatibility()


def _has_plain_backend(tokenizer: Any) -> bool:
    return type(tokenizer.backend_tokenizer) is tokenizers.Tokenizer


@functools.cache
def _subclass(original: type) -> Any:
    """Builds the accelerated subclass of a tokenizer class, with the same name and module."""
    mixins = [] if _find_override(original, DECODING_METHODS) else [_Decoding]
    bases = _Accelerated, *mixins, *([] if original is FAST_TOKENIZER else [original]), _Encoding
    names = {name: getattr(original, name) for name in ("__module__", "__qualname__", "__doc__")}
    cls = type(original)(original.__name__, bases, names | {_ORIGINAL: original})
    # The first pickle adds an attribute to a class, and `datasets` hashes this one by them.
    object.__getstate__(object.__new__(cls))
    return cls


def _original(cls: type) -> Any:
    return vars(cls).get(_ORIGINAL, cls)


def accelerate(tokenizer: Any) -> None:
    """Swaps a tokenizer's class for its accelerated subclass, where that is possible."""
    if not isinstance(tokenizer, _Accelerated) and not _class_obstacle(type(tokenizer)):
        with contextlib.suppress(TypeError):  # a class with slots cannot be exchanged
            object.__setattr__(tokenizer, "__class__", _subclass(tokenizer.__class__))
    _find_obstacle(tokenizer)  # loads the Encoder now, so that forked workers inherit it


def explain(tokenizer: Any) -> str:
    """Describes where a tokenizer's calls go, and where they have gone so far."""
    name = type(tokenizer).__name__
    if reason := _find_obstacle(tokenizer):
        return f"{name}: every call goes to transformers, since {printable(reason)}"
    decodes = not _find_override(type(tokenizer), DECODING_METHODS, tokenizer)
    lines = [f"{name}: arrowtok {'encodes and decodes' if decodes else 'encodes'} its batches"]
    if method := _find_override(type(tokenizer), (private_api.ENCODE,), tokenizer):
        lines.append(f"  but it has its own {method}, and arrowtok sees only what that hands on")
    for outcome, calls in EncoderSync.of(tokenizer).calls.most_common():
        path = _OURS if outcome == _OURS else f"transformers: {printable(outcome)}"
        lines.append(f"  {plural(calls, 'call')} went to {path}")
    return "\n".join(lines)


def _find_obstacle(tokenizer: Any) -> str | None:
    """Says why all of a tokenizer's calls go to `transformers`, or returns None if they do not."""
    if not isinstance(tokenizer, _Accelerated):
        return _class_obstacle(type(tokenizer)) or "it is not accelerated"
    if method := _find_override(type(tokenizer), ENCODING_METHODS, tokenizer):
        return f"it has its own {method}"
    if not _has_plain_backend(tokenizer):
        return "its backend is of another kind"
    try:
        EncoderSync.of(tokenizer).snapshot()
    except UnsupportedError as error:
        return str(error)
    return None
