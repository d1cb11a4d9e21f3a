"""Byte-pair encoding: spell each piece as symbols, then merge pairs in order of rank."""

from abc import abstractmethod

import numpy as np

from arrowtok.engine.models.base import Model, Vocabulary, id_limit
from arrowtok.engine.models.bpe import tables as tables
from arrowtok.engine.models.bpe import whole_characters
from arrowtok.engine.scratch import call
from arrowtok.engine.strings import CODE_OF_BYTE, pack_byte_level
from arrowtok.kernels.arrays import Int32s, Int64s
from arrowtok.kernels.bpe.merge import merged
from arrowtok.kernels.bpe.merge_long import merge_long
from arrowtok.kernels.bpe.spelling import (
    MISSING,
    Alphabet,
    spell_bytes,
    spell_characters,
    trace_bytes,
)
from arrowtok.kernels.models.pieces import UNENCODABLE
from arrowtok.kernels.runtime.steps import Step
from arrowtok.loading import spec

_LONGEST_TRIED = 256  # bytes; trying a token takes quadratic time
_CHARACTER_WIDTHS = (1 + (CODE_OF_BYTE >= 0x80)).astype(np.uint8)


class BPE(Model):
    name = "BPE"

    def __init__(
        self, model: spec.BPE, merges: Int64s, vocabulary: Vocabulary, alphabet: Alphabet | Int32s
    ) -> None:
        self.vocabulary = vocabulary.where(vocabulary.lengths > 0)
        self.id_limit = id_limit(model.vocab)
        self.whole_tokens_win = bool(model.ignore_merges)
        self.joins = tables.build_joins(model, alphabet, merges, self.vocabulary.tokens)
        incomplete = bool(tables.unsure_bytes(alphabet, model.vocab).any())
        self.loses_text = incomplete and model.unk_token is None
        if self.joins is not None and not np.diff(np.sort(merges[:, 2])).all():
            is_short = self.vocabulary.lengths <= _LONGEST_TRIED
            spelled = call(self._speller(False), self.vocabulary.where(is_short).tokens, False)
            merges = tables.merges_that_fire(merges, spelled, self.vocabulary.ids[~is_short])
        self._merges = tables.build_merges(merges)

    @abstractmethod
    def _speller(self, traced: bool) -> Step: ...

    def step(self, traced: bool) -> Step:
        return merged(self._speller(traced), self._merges, merge_long(self._merges))


class ByteBPE(BPE):
    """After ByteLevel. The vocabulary is spelled back into bytes, so the text needs no copy."""

    @staticmethod
    def suits(model: spec.BPE) -> bool:
        if model.continuing_subword_prefix or model.end_of_word_suffix:
            return False
        stands_in = model.unk_token is not None or model.byte_fallback
        return not (stands_in and tables.unsure_bytes(tables.byte_level_ids(model.vocab), {}).any())

    def __init__(self, model: spec.BPE) -> None:
        tokens, spelled = pack_byte_level(model.vocab)
        tokens = tokens._replace(ends=np.where(spelled, tokens.ends, tokens.begins))
        self._byte_ids = tables.byte_level_ids(model.vocab)
        merges, self._whole = tables.merge_ids(model), whole_characters.NONE
        super().__init__(model, merges, Vocabulary.of(model.vocab, tokens), self._byte_ids)
        if self.joins is not None and not self.joins.unsure.any():
            self._whole = whole_characters.build(*self.vocabulary, self._byte_ids, merges)

    def _speller(self, traced: bool) -> Step:
        if traced:
            return trace_bytes(self._byte_ids, _CHARACTER_WIDTHS)
        return spell_bytes(self._byte_ids, self._whole)

    def least_widths(self) -> Int32s:
        if self.joins is None:
            return super().least_widths()
        return self._widths(self.vocabulary.lengths, self._byte_ids[:0])


class CharacterBPE(BPE):
    def __init__(self, model: spec.BPE) -> None:
        self._alphabet = tables.build_alphabet(model)
        super().__init__(model, tables.merge_ids(model), Vocabulary.of(model.vocab), self._alphabet)
        self.can_fail = self._alphabet.unknown == UNENCODABLE

    def _speller(self, traced: bool) -> Step:
        return spell_characters(self._alphabet)

    def least_widths(self) -> Int32s:
        if self.joins is None:  # some token is not spelled as its text
            return super().least_widths()
        alphabet = self._alphabet
        widths = self._widths(self.vocabulary.lengths, np.array([alphabet.unknown]))
        widths[np.setdiff1d(alphabet.byte_ids, [MISSING, alphabet.unknown])] = 1
        return widths
