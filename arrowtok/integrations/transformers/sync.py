"""Keeps an Encoder equal to a tokenizer's backend, through every edit."""

import contextlib
import functools
import json
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from itertools import compress
from types import SimpleNamespace
from typing import Any, NamedTuple

import tokenizers

from arrowtok.core.encoder import Encoder
from arrowtok.core.load import load_encoder
from arrowtok.core.options.values import DEFAULTS
from arrowtok.core.small_batches import RowLayout
from arrowtok.integrations.transformers.watcher import Watcher

# Other releases have other Unicode tables, and so give other ids for rare characters.
EXACT_RELEASES = "0.22.", "0.23."
MAX_SNAPSHOTS = 8  # a translation tokenizer changes its template twice in each call
FREE_LOADS = 3
LOAD_COST = 20  # for each token of the vocabulary, in characters that the backend would encode
_ATTRIBUTE = "_arrowtok"


class UnsupportedError(Exception):
    """The tokenizer's own method has to answer. The message says why."""


class CallSettings(NamedTuple):
    """What `transformers` sets on the backend for each call."""

    truncation: dict[str, Any] | None
    padding: dict[str, Any] | None
    split_special_tokens: bool

    @staticmethod
    def of(backend: Any) -> "CallSettings":
        return CallSettings(backend.truncation, backend.padding, backend.encode_special_tokens)

    def set_on(self, backend: Any) -> None:
        """Applies the settings that differ. Setting any fails while another thread encodes."""
        if backend.truncation != self.truncation:
            if self.truncation:
                backend.enable_truncation(**self.truncation)
            else:
                backend.no_truncation()
        if backend.padding != self.padding:
            if self.padding:
                backend.enable_padding(**self.padding)
            else:
                backend.no_padding()
        if backend.encode_special_tokens != self.split_special_tokens:
            backend.encode_special_tokens = self.split_special_tokens

    @contextlib.contextmanager
    def applied_to(self, backend: Any) -> Iterator[None]:
        """Applies the settings to a backend, and restores its own afterwards."""
        before = CallSettings.of(backend)
        self.set_on(backend)
        try:
            yield
        finally:
            before.set_on(backend)


class Snapshot:
    """A backend in one state, with our Encoder for it."""

    def __init__(self, backend: Any, watcher: Watcher, state: Hashable) -> None:
        self._backend, self._watcher, self._state = backend, watcher, state
        self._components = watcher.components()  # so that no other gets their identities
        if getattr(backend.model, "alpha", None):  # which its JSON leaves out
            raise UnsupportedError("its Unigram model samples")
        # Without the last call's settings, the tables that an earlier process stored are found.
        content = backend.to_str()
        self._content = '{"version":"1.0",' + content[content.index('"added_tokens":') :]
        self.encoder: Encoder = load_encoder(SimpleNamespace(to_str=lambda: self._content))
        self.matches_original: dict[Hashable, bool] = {}  # by a call's options
        self.layout = functools.lru_cache(32)(functools.partial(RowLayout.of, self.encoder))
        self._copy_lock = threading.Lock()
        self.encoder.encode([""], DEFAULTS | {"add_special_tokens": False})  # loads the kernels
        self._check_added_tokens()

    def _check_added_tokens(self) -> None:
        """Refuses a backend that matches added tokens as an earlier normalizer spelled them."""
        backend = self._backend
        tokens = backend.get_added_tokens_decoder().values()
        if texts := [token.content for token in tokens if token.normalized]:
            splits = backend.encode_special_tokens
            options = DEFAULTS | {"add_special_tokens": False, "split_special_tokens": splits}
            ours = self.encoder.encode(texts, options).to_pylist()
            theirs = backend.encode_batch(texts, add_special_tokens=False)  # perhaps padded
            if ours != [[*compress(row.ids, row.attention_mask)] for row in theirs]:
                raise UnsupportedError("its normalizer was changed after tokens were added")

    @functools.cached_property
    def decodes_added_tokens(self) -> bool:
        """Whether added tokens decode as in the backend, which skips those once special."""
        rows = [[id] for id in self._backend.get_added_tokens_decoder()]
        return all(
            self.encoder.decode(rows, skip_special).to_pylist()
            == [self._backend.decode(row, skip_special_tokens=skip_special) for row in rows]
            for skip_special in (False, True)
        )

    def encodings(
        self, rows: list[Any], settings: CallSettings, is_split: bool, add_special: bool
    ) -> list[Any]:
        """Makes the `tokenizers.Encoding`s of this state, even if the backend was edited since."""
        with contextlib.ExitStack() as stack:
            backend = self._backend
            if not self._is_current():
                stack.enter_context(self._copy_lock)
                backend = self._copy
            stack.enter_context(settings.applied_to(backend))
            return backend.encode_batch(
                rows, is_pretokenized=is_split, add_special_tokens=add_special
            )

    def _is_current(self) -> bool:
        with contextlib.suppress(Exception):  # a component in Python has no state
            return self._watcher.state() == self._state
        return False

    @functools.cached_property
    def _copy(self) -> Any:
        """A backend rebuilt from this snapshot's JSON."""
        copy = tokenizers.Tokenizer.from_str(self._content)
        if isinstance(copy.model, tokenizers.models.Unigram):  # its reader rounds the scores
            model = json.loads(self._content)["model"]
            scores = [*map(tuple, model["vocab"])]
            copy.model = tokenizers.models.Unigram(scores, model["unk_id"], model["byte_fallback"])
        return copy


class EncoderSync:
    """Keeps an Encoder for each recent state of one backend.

    It lives in the backend's attributes, which are never pickled.
    """

    def __init__(self, backend: Any) -> None:
        self._backend, self._watcher = backend, Watcher(backend)
        # Each with the components whose identities are in its state. A str says why it is refused.
        self._snapshots: dict[Hashable, tuple[Snapshot | str, list[Any]]] = {}
        self._loads = self._characters_since_load = 0
        self.calls = Counter[str]()  # of batches, by outcome

    @staticmethod
    def of(tokenizer: Any) -> "EncoderSync":
        backend = tokenizer.backend_tokenizer
        if (sync := vars(backend).get(_ATTRIBUTE)) is None:
            sync = vars(backend)[_ATTRIBUTE] = EncoderSync(backend)
            # The collector does not see cycles through a backend of tokenizers 0.22.
            weakref.finalize(tokenizer, sync._close).atexit = False
        return sync

    def _close(self) -> None:
        self._watcher.close()
        vars(self._backend).pop(_ATTRIBUTE, None)

    def snapshot(self, size: Callable[[], int] | None = None) -> Snapshot:
        """The snapshot of the current state. `size` counts the characters of the call."""
        try:
            state = self._watcher.state()
        except Exception as error:  # `tokenizers` raises nothing narrower
            raise UnsupportedError(f"its backend cannot be read: {error}") from None
        if (cached := self._snapshots.get(state)) is None:
            if size:
                self._check_worth_loading(size())
            cached = self._load(state), self._watcher.components()
            self._snapshots = dict([*self._snapshots.items(), (state, cached)][-MAX_SNAPSHOTS:])
        if isinstance(cached[0], str):
            raise UnsupportedError(cached[0])
        return cached[0]

    def _check_worth_loading(self, size: int) -> None:
        """Limits reloading after edits to the time that the backend has worked between loads."""
        self._characters_since_load += size
        cost = LOAD_COST * self._backend.get_vocab_size(with_added_tokens=False)
        if self._loads >= FREE_LOADS and self._characters_since_load < cost:
            raise UnsupportedError("it is edited too often")
        self._loads, self._characters_since_load = self._loads + 1, 0

    def _load(self, state: Hashable) -> Snapshot | str:
        try:
            return Snapshot(self._backend, self._watcher, state)
        except Exception as error:  # whatever it is, the backend still works
            return str(error)
