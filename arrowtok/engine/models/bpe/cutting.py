"""Cuts pieces at places that no token spans, so that the cache sees short, repeating text.

Text whose whole pieces would seldom repeat is cut before the cache. Other text is cut on a miss.
"""

import numpy as np

from arrowtok.engine.models.base import Model, Vocabulary
from arrowtok.engine.models.bpe.tables import build_byte_cut_table
from arrowtok.engine.models.bpe.unspaced import build_gap_filter
from arrowtok.kernels.arrays import frozen
from arrowtok.kernels.bpe.cuts import encode_subpieces
from arrowtok.kernels.bpe.unspaced import cut_unspaced
from arrowtok.kernels.bpe.word_cuts import cut_around_words
from arrowtok.kernels.encode.emit import encode_from_cache
from arrowtok.kernels.runtime.steps import Step

_THREE_BYTE_LEADS = slice(0xE0, 0xF0)


def _find_unreachable(model: Model, seeds: Vocabulary) -> Vocabulary:
    """Returns the tokens that a whole piece can be, but that merging does not make."""
    if not model.matches_whole_pieces or model.joins is None:
        return seeds.where(np.empty(0, np.int32))
    ids, offsets, _ = model.encode(seeds.tokens)
    return seeds.where((np.diff(offsets) != 1) | (ids[offsets[:-1]] != seeds.ids))


class Cutter:
    """Builds the steps that cut pieces, for the models where that is proved safe."""

    def __init__(self, model: Model, seeds: Vocabulary, is_byte_level: bool) -> None:
        self._joins, unreachable = model.joins, _find_unreachable(model, seeds)
        joins = None if model.drops_unknown else model.joins
        # SentencePiece BPE has no pre-tokenizer, so the cache would see whole rows.
        self._can_cut = self._gaps = None
        if joins is not None and not is_byte_level and not model.matches_whole_pieces:
            self._can_cut = build_byte_cut_table(model.vocabulary.tokens, joins.maybe_unknown)
        if joins is not None and not joins.maybe_unknown[_THREE_BYTE_LEADS].any():
            self._gaps = build_gap_filter(model.vocabulary.tokens, unreachable.tokens)
        flags = np.zeros((model.id_limit + 63 & -64) * bool(len(unreachable.ids)), bool)
        flags[unreachable.ids] = True
        self._unreachable = frozen(np.packbits(flags, bitorder="little").view(np.int64))

    def steps(self) -> list[Step]:
        """Returns the steps that cut pieces before the cache."""
        words = [] if self._can_cut is None else [cut_around_words(self._can_cut)]
        return words if self._gaps is None else [*words, cut_unspaced(self._gaps)]

    def wrap_model(self, finder: Step, model: Step) -> Step:
        """Wraps the model so that it cuts misses and looks their subpieces up with `finder`."""
        if self._joins is None:
            return model
        return encode_subpieces(self._joins, self._unreachable, encode_from_cache(finder), model)
