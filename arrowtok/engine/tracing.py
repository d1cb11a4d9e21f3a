"""Where each token came from: character offsets and word numbers."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from arrowtok import spec
from arrowtok.engine.cached_model import gather
from arrowtok.engine.models.base import Model
from arrowtok.engine.piece_cache import PieceCache
from arrowtok.engine.pre_tokenizers.divided import Divided
from arrowtok.engine.window import TEXT, Window
from arrowtok.kernels.arrays import Int32s, Int64s
from arrowtok.kernels.pieces import Pieces
from arrowtok.kernels.tracing import count_blanks
from arrowtok.tables.lookups import character_ranges
from arrowtok.tables.strings import pack_text, select
from arrowtok.unicode.sets import CharSet, rust_set


class Trace(NamedTuple):
    ids: Int32s
    counts: Int64s  # of each row
    spans: Int32s  # (n, 2): characters of the row, before any trimming
    words: Int32s
    blanks: Int32s  # (n, 2): what `trim_offsets` would trim at each end; zeros if nothing trims


class Tracer:
    def __init__(
        self,
        model: Model,
        vocab: Mapping[str, int],
        vocab_size: int,
        processor: spec.PostProcessor | None,
    ) -> None:
        self._model = model
        self._blanks = _Blanks(vocab, vocab_size) if _trims_offsets(processor) else None

    def __call__(self, words: Divided, parts: Divided, cache: PieceCache) -> Trace:
        """`parts` is `words`, perhaps cut finer."""
        window = words.window
        pieces, tokens = _pieces_and_tokens(parts)
        each = np.arange(len(tokens) + 1)
        encoded = gather(cache.find(pieces), each, tokens)
        ids, counts = encoded.ids[: encoded.offsets[-1]], np.diff(encoded.offsets)
        row_bounds = window.bounds[window.rows].astype(np.int32)
        row_pieces = np.searchsorted(pieces.begins, row_bounds)

        word_begins = (pieces if parts is words else _pieces_and_tokens(words)[0]).begins
        numbers = np.searchsorted(word_begins, pieces.begins, "right") - 1
        numbers -= np.repeat(np.searchsorted(word_begins, row_bounds[:-1]), np.diff(row_pieces))

        if self._blanks is None:
            blanks = np.zeros((len(ids), 2), np.int32)
        else:  # an added token's text includes the whitespace that it swallowed
            blanks = self._blanks.by_id.take(ids, axis=0, mode="clip")
            blanks[encoded.offsets[:-1][tokens >= 0]] = self._blanks.count(
                select(pieces, tokens >= 0)
            )
        return Trace(
            ids=ids,
            counts=np.diff(encoded.offsets[row_pieces]),
            spans=_in_characters(window, self._byte_spans(pieces, tokens, counts)),
            words=np.repeat(numbers.astype(np.int32), counts),
            blanks=blanks,
        )

    def _byte_spans(self, pieces: Pieces, tokens: Int32s, counts: Int64s) -> Int32s:
        """A lone token spans its piece. For the other pieces, the model is asked."""
        spans = np.repeat(np.column_stack([pieces.begins, pieces.ends]), counts, axis=0)
        asked = (tokens < 0) & (counts > (0 if self._model.loses_text else 1))
        traced, traced_spans = self._model.trace(select(pieces, asked))
        # The counts differ only where the whole piece is a token that no merge makes.
        traced_counts = np.diff(traced.offsets)
        agrees = traced_counts == counts[asked]
        asked[np.flatnonzero(asked)] = agrees
        spans[np.repeat(asked, counts)] = traced_spans[np.repeat(agrees, traced_counts)]
        return spans


def _trims_offsets(processor: spec.PostProcessor | None) -> bool:
    if isinstance(processor, spec.PostProcessorSequence):
        return any(map(_trims_offsets, processor.processors))
    return getattr(processor, "trim_offsets", False)


class _Blanks:
    """Counts the whitespace at both ends of tokens."""

    def __init__(self, vocab: Mapping[str, int], vocab_size: int) -> None:
        self._blank = character_ranges(rust_set("whitespace") | CharSet.of("Ġ"))
        self.by_id = np.zeros((vocab_size + 1, 2), np.int32)
        self.by_id[list(vocab.values())] = self.count(pack_text(vocab))

    def count(self, pieces: Pieces) -> Int32s:
        counts = np.empty((len(pieces.begins), 2), np.int32)
        count_blanks(self._blank, pieces, counts)
        return counts


def _pieces_and_tokens(divided: Divided) -> tuple[Pieces, Int32s]:
    """The pieces with each added token as exactly one, and for each piece its id or TEXT."""
    window, (pieces, layout) = divided.window, divided.pieces()
    is_text = np.repeat(window.tokens < 0, np.diff(layout.firsts))
    added = np.flatnonzero(window.tokens >= 0)
    begins, ends = pieces.begins[is_text], pieces.ends[is_text]
    places = np.searchsorted(begins, window.bounds[added])
    tokens = np.insert(np.full(len(begins), TEXT, np.int32), places, window.tokens[added])
    begins = np.insert(begins, places, window.bounds[added])
    return Pieces(pieces.text, begins, np.insert(ends, places, window.bounds[added + 1])), tokens


def _in_characters(window: Window, spans: Int32s) -> Int32s:
    last = np.array([0, 1], np.int32)
    origins = window.origins.take(spans - last, mode="clip")
    return np.where(origins < 0, ~origins, origins + last)
