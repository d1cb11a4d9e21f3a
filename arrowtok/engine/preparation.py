"""Everything before the model: added tokens, normalizers and pre-tokenizers."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from arrowtok import spec
from arrowtok.engine import models, normalizers, pre_tokenizers
from arrowtok.engine.added_tokens import AddedTokens
from arrowtok.engine.pre_tokenizers.divided import Divided
from arrowtok.engine.pre_tokenizers.rewriting import WordMarker
from arrowtok.engine.window import TEXT, UNTRACED, Seam, Window
from arrowtok.errors import RowError
from arrowtok.kernels.arrays import Bytes, Int64s
from arrowtok.kernels.tracing import number_characters
from arrowtok.tables.strings import pack_text

MAX_WINDOW_BYTES = (1 << 31) - 1024  # positions are int32


def _window(text: Bytes, bounds: Int64s, traced: bool) -> Window:
    origins = UNTRACED
    if traced:
        origins = np.empty(len(text), np.int32)
        number_characters(text, bounds, origins)
    tokens = np.empty(len(bounds) - 1, np.int32)
    tokens.fill(TEXT)
    return Window(text, bounds, tokens, np.arange(len(bounds)), origins)


def _check_size(window: Window) -> None:
    if len(window.text) > MAX_WINDOW_BYTES:
        row = int(np.diff(window.bounds[window.rows]).argmax())
        raise RowError(row, "the text grows past 2 GiB when normalized; split it into several rows")


def _finder(texts: Iterable[str], tokens: list[spec.AddedToken]) -> AddedTokens | None:
    by_text: dict[str, spec.AddedToken] = {}
    for text, token in zip(texts, tokens, strict=True):
        if text:
            by_text.setdefault(text, token)
    return AddedTokens(by_text) if by_text else None


class Preparation:
    def __init__(self, tokenizer: spec.Spec) -> None:
        self._normalizers = normalizers.build(tokenizer.normalizer)
        self._steps, self.leaves_bytes = pre_tokenizers.build(
            tokenizer.pre_tokenizer, models.can_read_bytes(tokenizer.model)
        )
        # Without normalizers the two kinds of token still take two passes: the first kind wins.
        raw = [token for token in tokenizer.added_tokens if not token.normalized]
        normalized = [token for token in tokenizer.added_tokens if token.normalized]
        normal_forms = self._normalized([token.content for token in normalized])
        self._raw_tokens = _finder((token.content for token in raw), raw)
        self._normalized_tokens = _finder(normal_forms, normalized)
        if "" in normal_forms:  # the reference finds such a token between any two characters
            self._steps.insert(0, pre_tokenizers.each_character("empty added token"))
        # Metaspace's "first" means first in the original text, which a rewrite may have moved.
        self._always_traced = any(
            isinstance(step, WordMarker) and step.needs_origins and (index or self._normalizers)
            for index, step in enumerate(self._steps)
        )

    def _normalized(self, texts: list[str]) -> list[str]:
        packed = pack_text(texts)
        window = _window(packed.text, np.append(0, packed.ends).astype(np.int64), traced=False)
        for normalizer in self._normalizers if texts else []:
            window = normalizer(window)
        parts = np.split(window.text, window.bounds[1:-1])
        return [part.tobytes().decode() for part in parts] if texts else []

    def __call__(self, text: Bytes, bounds: Int64s, split_special: bool, traced: bool) -> Divided:
        window = _window(text, bounds, traced or self._always_traced)
        if self._raw_tokens:
            window = self._raw_tokens(window, split_special)
        for normalizer in self._normalizers:
            window = normalizer(window)
            _check_size(window)
        if self._normalized_tokens:
            window = self._normalized_tokens(window, split_special)
        divided = Divided.by_segment(window)
        for step in self._steps:
            divided = step(divided)
            _check_size(divided.window)
        return divided

    def carry(self, seam: Seam) -> Seam | Literal["parted"] | None:
        """What becomes of a seam by the time it reaches the model; see PreTokenizer.carry."""
        carried: Seam | Literal["parted"] | None = seam
        for stage in (self._raw_tokens, *self._normalizers, self._normalized_tokens, *self._steps):
            if stage is not None and isinstance(carried, Seam):
                carried = stage.carry(carried)
        return carried

    def stages(self) -> list[tuple[str, str, str]]:
        stages = [("added tokens", "before normalizing", "kernel")] * bool(self._raw_tokens)
        stages += [("normalizer", step.name, step.path) for step in self._normalizers]
        stages += [("added tokens", "after normalizing", "kernel")] * bool(self._normalized_tokens)
        return stages + [("pre-tokenizer", step.name, step.path) for step in self._steps]
