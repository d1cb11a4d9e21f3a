"""Byte-pair encoding: maps each piece to initial symbols, then merges pairs in order of rank."""

from abc import abstractmethod

import numpy as np

from arrowtok.engine.models.base import Model, Vocabulary, id_limit
from arrowtok.engine.models.bpe import tables, whole_characters
from arrowtok.engine.scratch import call
from arrowtok.engine.strings import CODE_OF_BYTE, pack_byte_level
from arrowtok.kernels.arrays import Int32s, Int64s
from arrowtok.kernels.bpe.initial_symbols import (
    MISSING,
    Alphabet,
    bytes_to_symbols,
    bytes_to_symbols_with_spans,
    characters_to_symbols,
)
from arrowtok.kernels.bpe.merge import encode_bpe
from arrowtok.kernels.bpe.merge_long import merge_long
from arrowtok.kernels.models.pieces import UNENCODABLE
from arrowtok.kernels.runtime.steps import Step
from arrowtok.loading import spec

_MAX_TRIED_BYTES = 256  # bytes; trying a token takes quadratic time
_CHARACTER_WIDTHS = (1 + (CODE_OF_BYTE >= 0x80)).astype(np.uint8)


class BPE(Model):
    name = "BPE"

    def __init__(
        self, model: spec.BPE, merges: Int64s, vocabulary: Vocabulary, alphabet: Alphabet | Int32s
    ) -> None:
        self.vocabulary = vocabulary.where(vocabulary.lengths > 0)
        self.id_limit = id_limit(model.vocab)
        self.matches_whole_pieces = bool(model.ignore_merges)
        self.joins = tables.build_join_filter(model, alphabet, merges, self.vocabulary.tokens)
        incomplete = bool(tables.find_unknown_leads(alphabet, model.vocab).any())
        self.drops_unknown = incomplete and model.unk_token is None
        if self.joins is not None and not np.diff(np.sort(merges[:, 2])).all():
            is_short = self.vocabulary.lengths <= _MAX_TRIED_BYTES
            initial = call(self._symbols_step(False), self.vocabulary.where(is_short).tokens, False)
            merges = tables.drop_unused_merges(merges, initial, self.vocabulary.ids[~is_short])
        self._merges, self._has_merges = tables.build_merges(merges), len(merges) > 0

    @abstractmethod
    def _symbols_step(self, with_offsets: bool) -> Step: ...

    def step(self, with_offsets: bool) -> Step:
        if not self._has_merges:  # a vocabulary that is about to be trained
            return self._symbols_step(with_offsets)
        return encode_bpe(self._symbols_step(with_offsets), self._merges, merge_long(self._merges))


class ByteBPE(BPE):
    """BPE after ByteLevel. The vocabulary is converted back to bytes, so the text needs no copy."""

    @staticmethod
    def supports(model: spec.BPE) -> bool:
        if model.continuing_subword_prefix or model.end_of_word_suffix:
            return False
        has_fallback = model.unk_token is not None or model.byte_fallback
        return not (
            has_fallback and tables.find_unknown_leads(tables.byte_level_ids(model.vocab), {}).any()
        )

    def __init__(self, model: spec.BPE) -> None:
        tokens, is_byte_level = pack_byte_level(model.vocab)
        tokens = tokens._replace(ends=np.where(is_byte_level, tokens.ends, tokens.begins))
        self._byte_ids = tables.byte_level_ids(model.vocab)
        merges, self._whole = tables.merge_ids(model), whole_characters.NONE
        super().__init__(model, merges, Vocabulary.of(model.vocab, tokens), self._byte_ids)
        if self.joins is not None and not self.joins.maybe_unknown.any():
            self._whole = whole_characters.build(*self.vocabulary, self._byte_ids, merges)

    def _symbols_step(self, with_offsets: bool) -> Step:
        if with_offsets:
            return bytes_to_symbols_with_spans(self._byte_ids, _CHARACTER_WIDTHS)
        return bytes_to_symbols(self._byte_ids, self._whole)

    def min_widths(self) -> Int32s:
        if self.joins is None:
            return super().min_widths()
        return self._widths_by_id(self.vocabulary.lengths, self._byte_ids[:0])


class CharacterBPE(BPE):
    """BPE whose initial symbols are characters, as in SentencePiece."""

    def __init__(self, model: spec.BPE) -> None:
        self._alphabet = tables.build_alphabet(model)
        super().__init__(model, tables.merge_ids(model), Vocabulary.of(model.vocab), self._alphabet)
        self.can_fail = self._alphabet.unknown == UNENCODABLE

    def _symbols_step(self, with_offsets: bool) -> Step:
        return characters_to_symbols(self._alphabet)

    def min_widths(self) -> Int32s:
        if self.joins is None:  # some token differs from the text that it stands for
            return super().min_widths()
        alphabet = self._alphabet
        widths = self._widths_by_id(self.vocabulary.lengths, np.array([alphabet.unknown]))
        widths[np.setdiff1d(alphabet.byte_ids, [MISSING, alphabet.unknown])] = 1
        return widths
