"""Everything before the model: added tokens, normalizers and pre-tokenizers."""

from collections.abc import Iterable
from typing import Literal

from arrowtok.engine import models, normalizers, pre_tokenizers
from arrowtok.engine.added_tokens import AddedTokens
from arrowtok.engine.interfaces import Boundary
from arrowtok.engine.normalizers.characters import Rewrite
from arrowtok.engine.pre_tokenizers.rewriting import WordMarker
from arrowtok.kernels.encode.offsets import init_origins
from arrowtok.kernels.encode.stages import run_stages
from arrowtok.kernels.runtime.steps import Step
from arrowtok.loading import spec


def _build_added_tokens(texts: Iterable[str], tokens: list[spec.AddedToken]) -> AddedTokens | None:
    by_text: dict[str, spec.AddedToken] = {}
    for text, token in zip(texts, tokens, strict=True):
        if text:
            by_text.setdefault(text, token)
    return AddedTokens(by_text) if by_text else None


class Preprocessor:
    """The stages that turn rows of text into pieces."""

    def __init__(self, tokenizer: spec.Spec) -> None:
        self._normalizers = normalizers.build(tokenizer.normalizer)
        self._pre_tokenizers, self.is_byte_level = pre_tokenizers.build(
            tokenizer.pre_tokenizer, models.can_read_bytes(tokenizer.model)
        )
        # Without normalizers the two kinds of token still take two passes: the first kind wins.
        raw = [token for token in tokenizer.added_tokens if not token.normalized]
        normalized = [token for token in tokenizer.added_tokens if token.normalized]
        normal_forms = normalizers.normalize_texts(
            self._normalizers, [token.content for token in normalized]
        )
        self._raw_tokens = _build_added_tokens((token.content for token in raw), raw)
        self._normalized_tokens = _build_added_tokens(normal_forms, normalized)
        if "" in normal_forms:  # the reference finds such a token between any two characters
            self._pre_tokenizers.insert(0, pre_tokenizers.split_each_character("empty added token"))
        # Metaspace's "first" means first in the original text, which a rewrite may have moved.
        moves = not all(isinstance(n, Rewrite) and n.is_one_to_one for n in self._normalizers)
        self._needs_origins = any(
            isinstance(step, WordMarker) and step.needs_origins and (index or moves)
            for index, step in enumerate(self._pre_tokenizers)
        )

    def step(self, split_special: bool, with_offsets: bool, cuts: list[Step]) -> Step:
        """Returns a step that implements `prepare`, with `cuts` after the pre-tokenizers."""
        rewrites = [init_origins()] if with_offsets or self._needs_origins else []
        rewrites += [self._raw_tokens.step(split_special)] if self._raw_tokens else []
        rewrites += [normalizer.step() for normalizer in self._normalizers]
        rewrites += [self._normalized_tokens.step(split_special)] if self._normalized_tokens else []
        return run_stages(rewrites, [*(stage.step() for stage in self._pre_tokenizers), *cuts])

    def map_boundary(self, boundary: Boundary) -> Boundary | Literal["split"] | None:
        """Maps a boundary through every stage before the model; see `PreTokenizer.map_boundary`."""
        mapped: Boundary | Literal["split"] | None = boundary
        for stage in (
            self._raw_tokens,
            *self._normalizers,
            self._normalized_tokens,
            *self._pre_tokenizers,
        ):
            if stage is not None and isinstance(mapped, Boundary):
                mapped = stage.map_boundary(mapped)
        return mapped

    def stages(self) -> list[tuple[str, str, str]]:
        stages = [("added tokens", "before normalizing", "kernel")] if self._raw_tokens else []
        stages += [("normalizer", step.name, step.path) for step in self._normalizers]
        if self._normalized_tokens:
            stages.append(("added tokens", "after normalizing", "kernel"))
        return stages + [("pre-tokenizer", step.name, step.path) for step in self._pre_tokenizers]
