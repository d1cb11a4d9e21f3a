"""Gives a tokenizer a subclass of its own class, under the same name, that tries our engine first.

The object keeps no state of ours, so its copies, its pickle and its saved files need no care.
"""

import contextlib
import copyreg
import functools
from collections.abc import Callable
from typing import Any

import tokenizers

from arrowtok.integrations.transformers import decoding, encoding, undocumented
from arrowtok.integrations.transformers.engine import EXACT_RELEASES, Engine, UnsupportedError
from arrowtok.integrations.transformers.undocumented import (
    DECODING_METHODS,
    ENCODING_METHODS,
    FAST,
)
from arrowtok.util.messages import plural, printable

_OURS, _ORIGINAL = "arrowtok", "_arrowtok_original"


class _Accelerated:
    @classmethod
    def from_pretrained(cls, *arguments: Any, **keywords: Any) -> Any:
        """`transformers` builds a tokenizer in another way for a class without an `__init__`."""
        if (original := _original(cls)) is cls:  # the user's subclass of ours
            return super().from_pretrained(*arguments, **keywords)  # type: ignore[misc]
        accelerate(tokenizer := original.from_pretrained(*arguments, **keywords))
        return tokenizer

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle could not find our subclass by its name."""
        reduced: Any = super().__reduce_ex__(max(protocol, 2))
        original = _original(type(self))
        if original is type(self) or reduced[:2] != (copyreg.__newobj__, (type(self),)):  # type: ignore[attr-defined]
            return reduced
        return _unpickled, (original,), *reduced[2:]


def _unpickled(original: Any) -> Any:
    """The libraries that load a pickle may be of other versions than those that made it."""
    return original.__new__(original if _obstacle(original) else _subclass(original))


def _tried(tokenizer: Any, methods: tuple[str, ...], work: Callable[..., Any], *given: Any) -> Any:
    """None leaves the call to the original, which also raises whatever error is due."""
    if _own_method(type(tokenizer), methods, tokenizer) or not _has_plain_backend(tokenizer):
        return None
    engine = Engine.of(tokenizer)
    try:
        result = work(tokenizer, engine, *given)
    except Exception as error:
        engine.count(str(error) if isinstance(error, UnsupportedError) else type(error).__name__)
        return None
    engine.count(_OURS)
    return result


def _encode(tokenizer: Any, text: Any, pair: Any, keywords: dict[str, Any]) -> Any:
    return _tried(tokenizer, ENCODING_METHODS, encoding.encode, text, pair, keywords)


class _Encoding(FAST):
    """Comes after the model's class, and so sees only what that leaves to the common method."""


undocumented.override_encoding(_Encoding, encoding.is_small, _encode)


def _decoding_method(name: str, first: str) -> Callable[..., Any]:
    @functools.wraps(getattr(FAST, name))
    def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
        rows = arguments[0] if arguments else keywords.get(first)
        if len(arguments) <= 2 and not decoding.is_small(rows):
            rest = {key: value for key, value in keywords.items() if arguments or key != first}
            skips = arguments[1] if arguments[1:] else rest.pop("skip_special_tokens", False)
            if texts := _tried(self, DECODING_METHODS, decoding.decode, rows, skips, rest):
                return texts
        return getattr(super(_Decoding, self), name)(*arguments, **keywords)

    return method


class _Decoding:
    batch_decode = _decoding_method("batch_decode", "sequences")
    if undocumented.DECODE_TAKES_BATCHES:
        decode = _decoding_method("decode", "token_ids")


def _own_method(kind: type, methods: tuple[str, ...], *objects: Any) -> str | None:
    """One of these that a class or an object has in place of that of `transformers`."""
    for owner in *objects, *kind.__mro__[: kind.__mro__.index(FAST)]:
        if owner is not _Encoding and owner is not _Decoding:
            for name in methods:
                if name in vars(owner):
                    return name
    return None


def _obstacle(kind: type) -> str | None:
    if not issubclass(kind, FAST):
        return "it has no backend of tokenizers"
    if not tokenizers.__version__.startswith(EXACT_RELEASES):
        return f"tokenizers {tokenizers.__version__} may give other ids than arrowtok"
    if method := _own_method(kind, ENCODING_METHODS):
        return f"it has its own {method}"
    return undocumented.obstacle()


def _has_plain_backend(tokenizer: Any) -> bool:
    return type(tokenizer.backend_tokenizer) is tokenizers.Tokenizer


@functools.cache
def _subclass(original: type) -> Any:
    mixins = [] if _own_method(original, DECODING_METHODS) else [_Decoding]
    bases = _Accelerated, *mixins, *([] if original is FAST else [original]), _Encoding
    names = {name: getattr(original, name) for name in ("__module__", "__qualname__", "__doc__")}
    kind = type(original)(original.__name__, bases, names | {_ORIGINAL: original})
    # The first pickle adds an attribute to a class, and `datasets` hashes this one by them.
    object.__getstate__(object.__new__(kind))
    return kind


def _original(kind: type) -> Any:
    return vars(kind).get(_ORIGINAL, kind)


def accelerate(tokenizer: Any) -> None:
    if not isinstance(tokenizer, _Accelerated) and not _obstacle(type(tokenizer)):
        with contextlib.suppress(TypeError):  # a class with slots cannot be exchanged
            object.__setattr__(tokenizer, "__class__", _subclass(tokenizer.__class__))
    _reason(tokenizer)  # loads the engine now, so that forked workers inherit them


def explain(tokenizer: Any) -> str:
    name = type(tokenizer).__name__
    if reason := _reason(tokenizer):
        return f"{name}: every call goes to transformers, since {printable(reason)}"
    decodes = not _own_method(type(tokenizer), DECODING_METHODS, tokenizer)
    lines = [f"{name}: arrowtok {'encodes and decodes' if decodes else 'encodes'} its batches"]
    if method := _own_method(type(tokenizer), (undocumented.ENCODE,), tokenizer):
        lines.append(f"  but it has its own {method}, and arrowtok sees only what that hands on")
    for outcome, calls in Engine.of(tokenizer).calls.most_common():
        path = _OURS if outcome == _OURS else f"transformers: {printable(outcome)}"
        lines.append(f"  {plural(calls, 'call')} went to {path}")
    return "\n".join(lines)


def _reason(tokenizer: Any) -> str | None:
    if not isinstance(tokenizer, _Accelerated):
        return _obstacle(type(tokenizer)) or "it is not accelerated"
    if method := _own_method(type(tokenizer), ENCODING_METHODS, tokenizer):
        return f"it has its own {method}"
    if not _has_plain_backend(tokenizer):
        return "its backend is of another kind"
    try:
        Engine.of(tokenizer).snapshot()
    except UnsupportedError as error:
        return str(error)
    return None
