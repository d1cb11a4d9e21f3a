"""Finds added tokens, either in the raw text or right after normalizing."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from arrowtok.engine.interfaces import Boundary
from arrowtok.engine.lookups import build_trie, character_ranges, covering_ranges
from arrowtok.engine.unicode.sets import CharSet, rust_set
from arrowtok.kernels.arrays import Bytes, frozen
from arrowtok.kernels.runtime.steps import Step
from arrowtok.kernels.split import added_tokens as kernels
from arrowtok.loading import spec


def _trie_value(token: spec.AddedToken) -> int:
    flags = kernels.SINGLE_WORD * token.single_word | kernels.SPECIAL * token.special
    flags |= kernels.LSTRIP * token.lstrip | kernels.RSTRIP * token.rstrip
    return token.id << kernels.FLAG_BITS | flags


def _build_prefilter(heads: set[bytes]) -> Bytes:
    prefilter = np.zeros(1 << 16, np.uint8)
    for head in heads:
        if len(head) == 1:
            prefilter[head[0] :: 256] |= kernels.SHORT
        elif len(head) < 4:
            prefilter[head[0] | head[1] << 8] |= kernels.SHORT
        else:
            prefilter[kernels.prefilter_index(int.from_bytes(head, "little"))] |= kernels.LONG
    return frozen(prefilter)


class AddedTokens:
    """The stage that makes each occurrence of an added token a segment of its own."""

    def __init__(self, tokens: Mapping[str, spec.AddedToken]) -> None:
        """`tokens` is keyed by the text to look for."""
        heads = {text.encode()[:4] for text in tokens}
        strips = any(token.lstrip or token.rstrip for token in tokens.values())
        has_words = any(token.single_word for token in tokens.values())
        self._stripped = rust_set("regex_space") if strips else CharSet.of("")
        self._table = kernels.AddedTokenTable(
            first_bytes=covering_ranges(head[0] for head in heads),
            prefilter=_build_prefilter(heads),
            trie=build_trie({text: _trie_value(token) for text, token in tokens.items()}),
            word_characters=character_ranges(
                rust_set("regex_word") if has_words else CharSet.of("")
            ),
            whitespace=character_ranges(self._stripped),
        )
        self._firsts, self._lasts = {text[0] for text in tokens}, {text[-1] for text in tokens}
        self._neighbours = {pair for text in tokens for pair in pairwise(text)}

    def step(self, split_special_tokens: bool) -> Step:
        split = kernels.split_at_tokens(self._table, kernels.SPECIAL * split_special_tokens)
        return kernels.split_if_candidates(self._table, split)

    def map_boundary(self, boundary: Boundary) -> Boundary | None:
        """Returns the boundary unchanged, or None if an added token could touch it."""
        left, right = boundary
        touched = boundary in self._neighbours or left in self._lasts or right in self._firsts
        return None if touched or ord(left) in self._stripped else boundary
