"""Cuts pieces where no token spans: before the cache if whole ones would seldom repeat, and after
it for misses."""

import numpy as np

from arrowtok.engine.models.base import Model, Vocabulary
from arrowtok.engine.models.bpe.tables import bytes_apart
from arrowtok.engine.models.bpe.unspaced import build_gaps
from arrowtok.kernels.arrays import frozen
from arrowtok.kernels.bpe.cuts import encode_in_parts
from arrowtok.kernels.bpe.unspaced import cut_unspaced
from arrowtok.kernels.bpe.word_cuts import cut_around_words
from arrowtok.kernels.encode.emit import gathered
from arrowtok.kernels.runtime.steps import Step

_THREE_BYTE_LEADS = slice(0xE0, 0xF0)


def _unreachable(model: Model, seeds: Vocabulary) -> Vocabulary:
    """The tokens that a whole piece can be, but that merging does not make."""
    if not model.whole_tokens_win or model.joins is None:
        return seeds.where(np.empty(0, np.int32))
    ids, offsets, _ = model.encode(seeds.tokens)
    return seeds.where((np.diff(offsets) != 1) | (ids[offsets[:-1]] != seeds.ids))


class Cutter:
    def __init__(self, model: Model, seeds: Vocabulary, is_byte_level: bool) -> None:
        self._joins, unreachable = model.joins, _unreachable(model, seeds)
        joins = None if model.loses_text else model.joins
        # SentencePiece BPE has nothing that makes words, and the cache would see whole rows.
        self._apart = self._gaps = None
        if joins is not None and not is_byte_level and not model.whole_tokens_win:
            self._apart = bytes_apart(model.vocabulary.tokens, joins.unsure)
        if joins is not None and not joins.unsure[_THREE_BYTE_LEADS].any():
            self._gaps = build_gaps(model.vocabulary.tokens, unreachable.tokens)
        flags = np.zeros((model.id_limit + 63 & -64) * bool(len(unreachable.ids)), bool)
        flags[unreachable.ids] = True
        self._unreachable = frozen(np.packbits(flags, bitorder="little").view(np.int64))

    def steps(self) -> list[Step]:
        words = [] if self._apart is None else [cut_around_words(self._apart)]
        return words if self._gaps is None else [*words, cut_unspaced(self._gaps)]

    def for_misses(self, finder: Step, model: Step) -> Step:
        """The model, but with parts from `finder` where that pays."""
        if self._joins is None:
            return model
        return encode_in_parts(self._joins, self._unreachable, gathered(finder), model)
