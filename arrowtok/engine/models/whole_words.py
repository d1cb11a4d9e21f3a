"""The models that must see a word whole: WordPiece, Unigram and WordLevel."""

from typing import Any

import numpy as np

from arrowtok import spec
from arrowtok.engine.models.base import Model, Vocabulary, ids_by_token, room_for
from arrowtok.errors import TokenizerError
from arrowtok.kernels.arrays import Int32s, as_bytes, frozen
from arrowtok.kernels.pieces import OVERHANG, UNENCODABLE, Encoded, Pieces
from arrowtok.kernels.unigram import Lattice, Unigrams, best_paths
from arrowtok.kernels.wordpiece import WordPieces, match_longest
from arrowtok.tables.bpe import fallback_ids
from arrowtok.tables.lookups import build_trie
from arrowtok.tables.strings import total_bytes

_UNKNOWN_PENALTY = 10.0


def _room_with_spans(pieces: Pieces) -> tuple[Encoded, Int32s]:
    encoded = room_for(pieces, total_bytes(pieces))
    return encoded, np.empty((len(encoded.ids), 2), np.int32)


class WordPiece(Model):
    name = "WordPiece"

    def __init__(self, model: spec.WordPiece) -> None:
        self.vocabulary = Vocabulary.of(model.vocab)
        self.can_fail = model.unk_token not in model.vocab
        self._tables = WordPieces(
            trie=build_trie(model.vocab),
            prefix=as_bytes(model.continuing_subword_prefix.encode()),
            unknown=model.vocab.get(model.unk_token, UNENCODABLE),
            most_characters=min(model.max_input_chars_per_word, 1 << 62),
        )

    def trace(self, pieces: Pieces) -> tuple[Encoded, Int32s]:
        encoded, spans = _room_with_spans(pieces)
        match_longest(self._tables, pieces, encoded, spans)
        return encoded, spans[: encoded.offsets[-1]]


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
        vocab = ids_by_token(model)
        byte_ids = fallback_ids(vocab if model.byte_fallback else {})
        scores = np.array([score for _, score in model.vocab], np.float64)
        lowest: Any = float(scores.min(initial=np.inf))
        if isinstance(model, spec.SentencePieceUnigram):
            vocab = {token: id for token, id in vocab.items() if id not in model.unmatched_ids}
            scores, lowest = scores.astype(np.float32), np.float32(model.lowest_score)
        self.vocabulary = Vocabulary.of(vocab)
        self.can_fail = model.unk_id is None
        self._tables = Unigrams(
            trie=build_trie(vocab),
            scores=frozen(scores),
            unknown=UNENCODABLE if model.unk_id is None else model.unk_id,
            unknown_score=lowest - type(lowest)(_UNKNOWN_PENALTY),
            byte_ids=byte_ids,
            as_sentencepiece=isinstance(model, spec.SentencePieceUnigram),
        )

    def trace(self, pieces: Pieces) -> tuple[Encoded, Int32s]:
        encoded, spans = _room_with_spans(pieces)
        size = int((pieces.ends - pieces.begins).max(initial=0)) + 1
        sums = np.empty(size, self._tables.scores.dtype)
        lattice = Lattice(sums, np.empty(size, np.int32), np.empty(size, np.int32))
        best_paths(self._tables, pieces, lattice, encoded, spans)
        return encoded, spans[: encoded.offsets[-1]]


class WordLevel(Model):
    """The cache holds the whole vocabulary, so whatever reaches the model is unknown."""

    name = "WordLevel"
    whole_tokens_win = True

    def __init__(self, model: spec.WordLevel) -> None:
        self.vocabulary = Vocabulary.of(model.vocab)
        self.can_fail = model.unk_token not in model.vocab
        self._unknown = model.vocab.get(model.unk_token, UNENCODABLE)

    def trace(self, pieces: Pieces) -> tuple[Encoded, Int32s]:
        count = len(pieces.begins)
        encoded = Encoded(np.full(count + OVERHANG, self._unknown, np.int32), np.arange(count + 1))
        return encoded, np.column_stack([pieces.begins, pieces.ends])
