"""Everything before the model: added tokens, normalizers and pre-tokenizers."""

from collections.abc import Iterable
from typing import Literal

from arrowtok.engine import models, normalizers, pre_tokenizers
from arrowtok.engine.added_tokens import AddedTokens
from arrowtok.engine.pre_tokenizers.rewriting import WordMarker
from arrowtok.engine.window import Seam
from arrowtok.kernels.encode.offsets import number_characters
from arrowtok.kernels.encode.window import in_stages
from arrowtok.kernels.runtime.steps import Step
from arrowtok.loading import spec


def _finder(texts: Iterable[str], tokens: list[spec.AddedToken]) -> AddedTokens | None:
    by_text: dict[str, spec.AddedToken] = {}
    for text, token in zip(texts, tokens, strict=True):
        if text:
            by_text.setdefault(text, token)
    return AddedTokens(by_text) if by_text else None


class Preparation:
    def __init__(self, tokenizer: spec.Spec) -> None:
        self._normalizers = normalizers.build(tokenizer.normalizer)
        self._dividers, self.leaves_bytes = pre_tokenizers.build(
            tokenizer.pre_tokenizer, models.can_read_bytes(tokenizer.model)
        )
        # Without normalizers the two kinds of token still take two passes: the first kind wins.
        raw = [token for token in tokenizer.added_tokens if not token.normalized]
        normalized = [token for token in tokenizer.added_tokens if token.normalized]
        normal_forms = normalizers.applied(
            self._normalizers, [token.content for token in normalized]
        )
        self._raw_tokens = _finder((token.content for token in raw), raw)
        self._normalized_tokens = _finder(normal_forms, normalized)
        if "" in normal_forms:  # the reference finds such a token between any two characters
            self._dividers.insert(0, pre_tokenizers.each_character("empty added token"))
        # Metaspace's "first" means first in the original text, which a rewrite may have moved.
        moves = not all(getattr(each, "one_for_one", False) for each in self._normalizers)
        self._always_traced = any(
            isinstance(step, WordMarker) and step.needs_origins and (index or moves)
            for index, step in enumerate(self._dividers)
        )

    def step(self, split_special: bool, traced: bool, cuts: list[Step]) -> Step:
        """It implements `kernels.window.prepare`."""
        rewrites = [number_characters()] if traced or self._always_traced else []
        rewrites += [self._raw_tokens.step(split_special)] if self._raw_tokens else []
        rewrites += [normalizer.step() for normalizer in self._normalizers]
        rewrites += [self._normalized_tokens.step(split_special)] if self._normalized_tokens else []
        return in_stages(rewrites, [*(each.step() for each in self._dividers), *cuts])

    def carry(self, seam: Seam) -> Seam | Literal["parted"] | None:
        """What becomes of a seam by the time it reaches the model; see PreTokenizer.carry."""
        carried: Seam | Literal["parted"] | None = seam
        for stage in (
            self._raw_tokens,
            *self._normalizers,
            self._normalized_tokens,
            *self._dividers,
        ):
            if stage is not None and isinstance(carried, Seam):
                carried = stage.carry(carried)
        return carried

    def stages(self) -> list[tuple[str, str, str]]:
        stages = [("added tokens", "before normalizing", "kernel")] * bool(self._raw_tokens)
        stages += [("normalizer", step.name, step.path) for step in self._normalizers]
        stages += [("added tokens", "after normalizing", "kernel")] * bool(self._normalized_tokens)
        return stages + [("pre-tokenizer", step.name, step.path) for step in self._dividers]
