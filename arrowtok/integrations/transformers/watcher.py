"""Tells in microseconds whether a `tokenizers.Tokenizer` has been edited.

Serializing one takes up to a second, and reading its added tokens some milliseconds. So the large
parts are known by identity, and the methods that change them in place are intercepted.
"""

import functools
import inspect
from collections.abc import Hashable
from typing import Any

from tokenizers import normalizers

from arrowtok.integrations.transformers.private_api import identity

_ADDING_METHODS = "add_tokens", "add_special_tokens"
_REPLACING_METHODS = "train", "train_from_iterator", "__setstate__"
_PROBE = "A\t\u200bｱ\u00a0ß"  # SentencePiece's character maps all differ on it


class Watcher:
    """Intercepts a backend's editing methods, and sums up its state."""

    def __init__(self, backend: Any) -> None:
        self._backend = backend
        self._added: tuple[int, str] | None = None  # the next free id, and the added tokens
        self._replacements = 0
        for name in _ADDING_METHODS + _REPLACING_METHODS:
            setattr(backend, name, functools.partial(self._edit, name))

    def close(self) -> None:
        """Restores the backend's methods. The state then differs from every earlier one."""
        for name in _ADDING_METHODS + _REPLACING_METHODS:
            vars(self._backend).pop(name, None)
        self._replacements += 1

    def _edit(self, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            return getattr(type(self._backend), name)(self._backend, *arguments, **keywords)
        finally:
            self._added = None
            self._replacements += name in _REPLACING_METHODS

    def state(self) -> Hashable:
        """A key for all that decides ids and text, except the settings of each call.

        It raises if a component is written in Python. A state may be compared only with those whose
        `components` are kept alive.
        """
        backend = self._backend
        if (added := self._added) is None or backend.id_to_token(added[0]) is not None:
            tokens = backend.get_added_tokens_decoder()
            free = max(backend.get_vocab_size(with_added_tokens=False), max(tokens, default=0) + 1)
            added = self._added = free, repr(sorted(tokens.items()))
        model, *steps = self.components()
        return (
            self._replacements,
            added[1],
            identity(model),
            *(getattr(model, name) for name in _setting_names(model.__class__)),
            tuple(map(_state_of, steps)),
            *map(_state_of, (backend.pre_tokenizer, backend.post_processor, backend.decoder)),
        )

    def components(self) -> list[Any]:
        """The model, and the normalizer's steps."""
        model, normalizer = self._backend.model, self._backend.normalizer
        if isinstance(normalizer, normalizers.Sequence):
            return [model, *(normalizer[index] for index in range(len(normalizer)))]
        return [model, normalizer]


def _state_of(component: Any) -> Hashable:
    if isinstance(component, normalizers.Precompiled):  # large, and without settings
        return identity(component), component.normalize_str(_PROBE)
    return None if component is None else component.__getstate__()


@functools.cache
def _setting_names(model_class: type) -> list[str]:
    return [
        n for n, v in vars(model_class).items() if inspect.isgetsetdescriptor(v) and n[0] != "_"
    ]
