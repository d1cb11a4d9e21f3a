"""SentencePiece's own normalization, for tokenizers that are loaded from a .model file."""

from collections.abc import Mapping
from itertools import pairwise

from arrowtok.engine.added_tokens import AddedTokens
from arrowtok.engine.interfaces import Boundary, Normalizer
from arrowtok.engine.lookups import build_trie
from arrowtok.engine.strings import pack_text
from arrowtok.kernels.normalize.sentencepiece import PrefixRules, apply_longest_rules
from arrowtok.kernels.runtime.steps import Step
from arrowtok.loading import spec


def build_sentencepiece_stages(normalizer: spec.SentencePieceNormalizer) -> list[Normalizer]:
    steps: list[Normalizer] = [LongestRules(normalizer)]
    return [*steps, WholeSymbols(normalizer.whole_symbols)] if normalizer.whole_symbols else steps


class LongestRules:
    """Applies the longest normalization rule at each position, and writes "▁" for spaces."""

    name = "SentencePiece"
    path = "kernel"

    def __init__(self, normalizer: spec.SentencePieceNormalizer) -> None:
        rules = normalizer.rules
        strings = pack_text([*rules.values()])
        self._rules = PrefixRules(
            trie=build_trie({key: rule for rule, key in enumerate(rules)}),
            begins=strings.begins,
            ends=strings.ends,
            strings=strings.text,
            add_dummy_prefix=normalizer.add_dummy_prefix,
            remove_extra_whitespaces=normalizer.remove_extra_whitespaces,
        )
        self._single_rules = {key: string for key, string in rules.items() if len(key) == 1}
        longer = [key for key in rules if len(key) > 1]
        self._firsts, self._lasts = {key[0] for key in longer}, {key[-1] for key in longer}
        self._neighbours = {pair for key in longer for pair in pairwise(key)}

    def step(self) -> Step:
        return apply_longest_rules(self._rules)

    def map_boundary(self, boundary: Boundary) -> Boundary | None:
        left, right = boundary
        if boundary in self._neighbours or left in self._lasts or right in self._firsts:
            return None
        left, right = (self._single_rules.get(side, side).replace(" ", "▁") for side in boundary)
        # A space on the right either stays, or goes with all that follows it.
        may_vanish = self._rules.remove_extra_whitespaces and left.endswith("▁")
        return Boundary(left[-1], right[0]) if left and right and not may_vanish else None


class WholeSymbols:
    """Finds SentencePiece's user-defined symbols. It splits segments, so it must come last."""

    name = "user-defined symbols"
    path = "kernel"

    def __init__(self, ids: Mapping[str, int]) -> None:
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
        self._tokens = AddedTokens(
            {text: spec.AddedToken(id, text, **flags) for text, id in ids.items()}
        )

    def step(self) -> Step:
        return self._tokens.step(split_special_tokens=False)

    def map_boundary(self, boundary: Boundary) -> Boundary | None:
        return self._tokens.map_boundary(boundary)
