"""The models that must see a word whole: WordPiece, Unigram and WordLevel."""

from typing import Any

import numpy as np

from arrowtok.engine.lookups import build_trie
from arrowtok.engine.models.base import Model, Vocabulary, id_limit
from arrowtok.engine.models.bpe.tables import fallback_ids
from arrowtok.errors import TokenizerError
from arrowtok.kernels.arrays import Int32s, as_bytes, frozen
from arrowtok.kernels.models.pieces import UNENCODABLE
from arrowtok.kernels.models.unigram import UnigramTables, encode_unigram
from arrowtok.kernels.models.wordpiece import WordPieceTables, encode_as_unknown, encode_wordpiece
from arrowtok.kernels.runtime.steps import Step
from arrowtok.loading import spec

_UNKNOWN_PENALTY = 10.0


class WordPiece(Model):
    name = "WordPiece"

    def __init__(self, model: spec.WordPiece) -> None:
        self.vocabulary, self.id_limit = Vocabulary.of(model.vocab), id_limit(model.vocab)
        self.can_fail = model.unk_token not in model.vocab
        self._tables = WordPieceTables(
            trie=build_trie(model.vocab),
            prefix=as_bytes(model.continuing_subword_prefix.encode()),
            unknown=model.vocab.get(model.unk_token, UNENCODABLE),
            max_characters=min(model.max_input_chars_per_word, 1 << 62),
        )

    def step(self, with_offsets: bool) -> Step:
        return encode_wordpiece(self._tables)

    def min_widths(self) -> Int32s:
        (text, begins, _), lengths = self.vocabulary.tokens, self.vocabulary.lengths
        prefix = self._tables.prefix
        continues = lengths > len(prefix)
        for index, byte in enumerate(prefix):
            continues[continues] = text[begins[continues] + index] == byte
        return self._widths_by_id(
            lengths - len(prefix) * continues, np.array([self._tables.unknown])
        )


class Unigram(Model):
    name = "Unigram"

    def __init__(self, model: spec.Unigram) -> None:
        size = len(model.vocab)
        if size > spec.MAX_ID + 1:
            raise TokenizerError(f"Unigram has {size:,} tokens; the limit is {spec.MAX_ID + 1:,}")
        if model.unk_id is not None and model.unk_id >= size:
            raise TokenizerError(
                f"Unigram's unk_id is {model.unk_id}, but it has only {size:,} tokens; "
                "the file is damaged, so download or save it again"
            )
        vocab = spec.ids_by_token(model)
        byte_ids = fallback_ids(vocab if model.byte_fallback else {})
        scores = np.array([score for _, score in model.vocab], np.float64)
        lowest: Any = float(scores.min(initial=np.inf))
        if isinstance(model, spec.SentencePieceUnigram):
            vocab = {token: id for token, id in vocab.items() if id not in model.unmatched_ids}
            scores, lowest = scores.astype(np.float32), np.float32(model.lowest_score)
        self.vocabulary, self.id_limit = Vocabulary.of(vocab), max(size, 1)
        self.can_fail = model.unk_id is None
        self.verbatim_id = self.verbatim_id if model.unk_id is None else model.unk_id
        self._tables = UnigramTables(
            trie=build_trie(vocab),
            scores=frozen(np.insert(scores, 0, -np.inf)),
            unknown=UNENCODABLE if model.unk_id is None else model.unk_id,
            unknown_score=lowest - type(lowest)(_UNKNOWN_PENALTY),
            byte_ids=byte_ids,
            as_sentencepiece=isinstance(model, spec.SentencePieceUnigram),
        )

    def step(self, with_offsets: bool) -> Step:
        return encode_unigram(self._tables)

    def min_widths(self) -> Int32s:
        fallbacks = np.append(self._tables.byte_ids, np.int64(self._tables.unknown))
        return self._widths_by_id(self.vocabulary.lengths, fallbacks)


class WordLevel(Model):
    """Looks whole words up. The cache holds them all, so whatever reaches the model is unknown."""

    name = "WordLevel"
    matches_whole_pieces = True

    def __init__(self, model: spec.WordLevel) -> None:
        self.vocabulary, self.id_limit = Vocabulary.of(model.vocab), id_limit(model.vocab)
        self.can_fail = model.unk_token not in model.vocab
        self._unknown = model.vocab.get(model.unk_token, UNENCODABLE)

    def step(self, with_offsets: bool) -> Step:
        return encode_as_unknown(self._unknown)
