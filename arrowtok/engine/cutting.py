"""Cuts pieces before the cache sees them, where whole ones would seldom repeat."""

import numpy as np

from arrowtok.engine.models.base import Model, Vocabulary
from arrowtok.engine.pre_tokenizers.divided import Divided
from arrowtok.kernels.cuts import cut_around_words
from arrowtok.kernels.unspaced import cut_unspaced
from arrowtok.tables.unspaced import build_gaps

_THREE_BYTE_LEADS = slice(0xE0, 0xF0)


def _unreachable(model: Model, seeds: Vocabulary) -> Vocabulary:
    """The tokens that a whole piece can be, but that merging does not make."""
    if not model.whole_tokens_win:
        return seeds.where(np.empty(0, np.int32))
    ids, offsets = model.encode(seeds.tokens)
    return seeds.where((np.diff(offsets) != 1) | (ids[offsets[:-1]] != seeds.ids))


class Cutter:
    def __init__(self, model: Model, seeds: Vocabulary, is_byte_level: bool) -> None:
        joins = None if model.loses_text else model.joins
        # SentencePiece BPE has nothing that makes words, and the cache would see whole rows.
        self._word_joins = None if is_byte_level or model.whole_tokens_win else joins
        self._gaps = None
        if joins is not None and not joins.unsure[_THREE_BYTE_LEADS].any():
            self._gaps = build_gaps(model.vocabulary.tokens, _unreachable(model, seeds).tokens)

    def __call__(self, divided: Divided) -> Divided:
        if self._word_joins is None and self._gaps is None:
            return divided
        text, starts = divided.window.text, divided.starts.copy()
        if self._word_joins is not None:
            cut_around_words(self._word_joins, text, starts)
        if self._gaps is not None:
            cut_unspaced(self._gaps, text, starts)
        return divided._replace(starts=starts)
