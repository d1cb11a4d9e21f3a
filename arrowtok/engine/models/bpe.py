"""Byte-pair encoding: spell each piece as symbols, then merge pairs in order of rank."""

from abc import abstractmethod

import numpy as np

from arrowtok import spec
from arrowtok.engine.models.base import Model, Vocabulary, room_for
from arrowtok.kernels import merge
from arrowtok.kernels.arrays import Int32s, Int64s
from arrowtok.kernels.merge_long import HEAP_PER_SYMBOL, merge_long
from arrowtok.kernels.pair_table import NOTHING
from arrowtok.kernels.pieces import UNENCODABLE, Encoded, Pieces
from arrowtok.kernels.spelling import (
    MISSING,
    Alphabet,
    WholeCharacters,
    spell_bytes,
    spell_characters,
)
from arrowtok.tables import bpe as tables
from arrowtok.tables import whole_characters
from arrowtok.tables.strings import CODE_OF_BYTE, offsets_of, pack_byte_level, total_bytes

_FIRST_WINDOW = 4096  # symbols; the heap stays in the nearest caches


class BPE(Model):
    name = "BPE"

    def __init__(
        self, model: spec.BPE, merges: Int64s, vocabulary: Vocabulary, alphabet: Alphabet | Int32s
    ) -> None:
        self.vocabulary = vocabulary.where(vocabulary.lengths > 0)
        self.whole_tokens_win = bool(model.ignore_merges)
        self.joins = tables.build_joins(model, alphabet, merges, self.vocabulary.tokens)
        incomplete = bool(tables.unsure_bytes(alphabet, model.vocab).any())
        self.loses_text = incomplete and model.unk_token is None
        self._merges = tables.build_merges(merges)

    @abstractmethod
    def _spell(self, pieces: Pieces) -> Encoded: ...

    def _merge(self, spelled: Encoded) -> None:
        """In place; an absorbed symbol becomes GONE."""
        cells, lanes = np.empty(merge.CELLS_SIZE, np.int32), np.empty(merge.LANES_SIZE, np.int64)
        if merge.merge_short(self._merges, spelled, cells, lanes) > merge.LONGEST:
            for piece in np.flatnonzero(np.diff(spelled.offsets) > merge.LONGEST):
                self._merge_long(spelled.ids[spelled.offsets[piece] : spelled.offsets[piece + 1]])

    def _merge_long(self, symbols: Int32s) -> None:
        merged, width = np.empty_like(symbols), min(_FIRST_WINDOW, len(symbols))
        while True:
            links, heap = np.empty(2 * width, np.int32), np.empty(HEAP_PER_SYMBOL * width, np.int64)
            if merge_long(self._merges, symbols, merged, width, links, heap):
                symbols[:] = merged
                return
            width = min(4 * width, len(symbols))

    def rehearse(self) -> None:
        self._merge_long(np.full(2, NOTHING, np.int32))

    def encode(self, pieces: Pieces) -> Encoded:
        spelled = self._spell(pieces)
        self._merge(spelled)
        merge.drop_gone(spelled, np.empty(spelled.offsets[-1] + 1, np.int32))
        return spelled

    def _trace(self, spelled: Encoded, widths: Int32s, begins: Int64s) -> tuple[Encoded, Int64s]:
        """As in the reference, spans run on from the piece's begin, whatever text was lost."""
        self._merge(spelled)
        symbols, offsets = spelled.ids[: spelled.offsets[-1]], spelled.offsets
        firsts = np.flatnonzero(symbols != merge.GONE)
        encoded = Encoded(spelled.ids, np.searchsorted(firsts, offsets))
        spelled.ids[: len(firsts)] = symbols[firsts]
        reached = offsets_of(widths[: len(symbols)])
        shifts = np.repeat(begins - reached[offsets[:-1]], np.diff(encoded.offsets))
        edges = reached[np.append(firsts, len(symbols))]
        return encoded, np.column_stack([edges[:-1] + shifts, edges[1:] + shifts])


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
        merges = tables.merge_ids(model)
        super().__init__(model, merges, Vocabulary.of(model.vocab, tokens), self._byte_ids)
        self._whole = whole_characters.NONE
        if self.joins is not None and not self.joins.unsure.any():
            self._whole = whole_characters.build(*self.vocabulary, self._byte_ids, merges)

    def _spell(self, pieces: Pieces) -> Encoded:
        return self._spell_from(self._whole, pieces)

    def _spell_from(self, whole: WholeCharacters, pieces: Pieces) -> Encoded:
        spelled = room_for(pieces, total_bytes(pieces))
        spell_bytes(self._byte_ids, whole, pieces, spelled)
        return spelled

    def trace(self, pieces: Pieces) -> tuple[Encoded, Int32s]:
        spelled = self._spell_from(whole_characters.NONE, pieces)
        if spelled.offsets[-1] == total_bytes(pieces):
            return self._trace(spelled, np.ones_like(spelled.ids), pieces.begins)
        # Lost bytes shift the reference's spans by the width of their ByteLevel characters.
        width_of_byte = 1 + (CODE_OF_BYTE >= 0x80)
        width_of_id = np.zeros(self._byte_ids.max() + 2, np.int32)
        width_of_id[self._byte_ids] = width_of_byte
        places = offsets_of(width_of_byte[pieces.text])
        encoded, spans = self._trace(
            spelled, width_of_id[spelled.ids[: spelled.offsets[-1]]], places[pieces.begins]
        )
        return encoded, np.searchsorted(places, spans - [0, 1], "right") - [1, 0]


class CharacterBPE(BPE):
    def __init__(self, model: spec.BPE) -> None:
        self._alphabet = tables.build_alphabet(model)
        super().__init__(model, tables.merge_ids(model), Vocabulary.of(model.vocab), self._alphabet)
        self.can_fail = self._alphabet.unknown == UNENCODABLE

    def _spell_with_widths(self, pieces: Pieces) -> tuple[Encoded, Int32s]:
        alphabet, most_per_byte = self._alphabet, 1
        if len(alphabet.prefix) + len(alphabet.suffix) and (alphabet.byte_ids != MISSING).any():
            most_per_byte += len(alphabet.prefix) + len(alphabet.suffix)
        spelled = room_for(pieces, total_bytes(pieces) * most_per_byte)
        widths = np.empty_like(spelled.ids)
        spell_characters(alphabet, pieces, spelled, widths)
        return spelled, widths

    def _spell(self, pieces: Pieces) -> Encoded:
        return self._spell_with_widths(pieces)[0]

    def trace(self, pieces: Pieces) -> tuple[Encoded, Int32s]:
        return self._trace(*self._spell_with_widths(pieces), pieces.begins)
