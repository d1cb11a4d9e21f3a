"""Unigram: the sequence of tokens with the best total score, by Viterbi's algorithm.

Ties decide ids, so the arithmetic is the reference's: float64 sums from left to right, and a later
path wins only if it is strictly better. For a SentencePiece .model the scores are float32, and
the sums start again from zero whenever they grow large.
"""

from typing import NamedTuple

import numpy as np

from arrowtok.kernels.arrays import Bytes, Floats, Int32s
from arrowtok.kernels.bpe.initial_symbols import MISSING, write_fallback
from arrowtok.kernels.memory import choose, load, store
from arrowtok.kernels.models.pieces import (
    UNENCODABLE,
    Encoded,
    Pieces,
    allocate_encoded,
    encode,
    set_span,
    total_bytes,
)
from arrowtok.kernels.models.trie import ABSENT, ROOT, child, longest_key, node_value
from arrowtok.kernels.runtime.decorators import inline
from arrowtok.kernels.runtime.scratch import Scratch, empty
from arrowtok.kernels.runtime.steps import implements
from arrowtok.kernels.utf8 import character_length

_UNREACHED = -1
_LARGEST_SUM = 100_000.0


class UnigramTables(NamedTuple):
    trie: Int32s
    scores: Floats  # minus infinity, for ABSENT; then by id
    unknown: int
    unknown_score: float
    byte_ids: Int32s  # all MISSING without byte_fallback
    as_sentencepiece: bool


class Lattice(NamedTuple):
    """The best path to each position in a piece."""

    scores: Floats
    tokens: Int32s  # its last token
    links: Int32s  # where that token starts


@inline
def _relax(lattice: Lattice, start: int, stop: int, token: int, score: float) -> bool:
    """Takes a token if it gives a better path to `stop`, without a branch. ABSENT never does."""
    total, old = score + lattice.scores[np.uint64(start)], lattice.scores[np.uint64(stop)]
    link = load(lattice.links, stop)
    wins = (token != ABSENT) & ((link == _UNREACHED) | (total > old))
    lattice.scores[np.uint64(stop)] = total if total > old else old
    store(lattice.tokens, stop, choose(wins, token, load(lattice.tokens, stop)))
    store(lattice.links, stop, choose(wins, start, link))
    return wins


@inline
def _restart_sums(lattice: Lattice, start: int, furthest: int) -> None:
    offset = lattice.scores[start]
    for stop in range(start, max(start, furthest) + 1):
        lattice.scores[stop] -= offset


@inline
def _fill_lattice(model: UnigramTables, word: Bytes, lattice: Lattice) -> bool:
    """Runs Viterbi's forward pass. False if the model needs an unknown token and has none."""
    for stop in range(len(word) + 1):
        lattice.scores[np.uint64(stop)] = -np.inf
        store(lattice.links, stop, _UNREACHED)
    lattice.scores[0] = 0.0
    start = furthest = 0
    while start < len(word):
        if model.as_sentencepiece and abs(lattice.scores[start]) > _LARGEST_SUM:
            _restart_sums(lattice, start, furthest)
        following = start + character_length(load(word, start))
        node, known = ROOT, False
        for position in range(start, len(word)):
            node = child(model.trie, node, load(word, position))
            if node == ABSENT:
                break
            token = node_value(model.trie, node)
            _relax(lattice, start, position + 1, token, model.scores[np.uint64(token + 1)])
            known |= (position + 1 == following) & (token != ABSENT)
            furthest = max(furthest, choose(token != ABSENT, position + 1, 0))
        if not known:
            score = model.scores.dtype.type(model.unknown_score)
            taken = _relax(lattice, start, following, model.unknown, score)
            if taken and model.unknown == UNENCODABLE:
                return False
        start = following
    return True


@inline
def _reverse_path(model: UnigramTables, size: int, lattice: Lattice) -> None:
    """Turns the best path's links to point forward, fusing neighbouring unknowns."""
    stop, start = size, lattice.links[size]
    while stop:
        while start and lattice.tokens[stop] == model.unknown == lattice.tokens[start]:
            start = lattice.links[start]
        earlier = lattice.links[start]
        lattice.links[start] = stop
        stop, start = start, earlier


@implements(encode)
def encode_unigram(
    model: UnigramTables, scratch: Scratch, pieces: Pieces, with_offsets: bool
) -> Encoded:
    """Encodes each piece as its best-scoring sequence of tokens."""
    encoded = allocate_encoded(scratch, len(pieces.begins), total_bytes(pieces), with_offsets)
    count = size = 0
    for piece in range(len(pieces.begins)):
        size = max(size, load(pieces.ends, piece) - load(pieces.begins, piece) + 1)
    sums = empty(scratch, size, model.scores.dtype)
    lattice = Lattice(sums, empty(scratch, size, np.int32), empty(scratch, size, np.int32))
    for piece in range(len(pieces.begins)):
        begin = pieces.begins[piece]
        word = pieces.text[begin : pieces.ends[piece]]
        if _fill_lattice(model, word, lattice):
            _reverse_path(model, len(word), lattice)
        else:
            lattice.links[0], lattice.tokens[len(word)] = len(word), UNENCODABLE
        start = 0
        while start < len(word):
            stop = lattice.links[start]
            token, after = lattice.tokens[stop], MISSING
            if token == model.unknown != UNENCODABLE:
                whole, reached = longest_key(model.trie, ROOT, word, start, stop)
                if reached == stop and not model.as_sentencepiece:
                    token = whole
                else:
                    after = write_fallback(model.byte_ids, word, start, stop, encoded.ids, count)
            if after == MISSING:
                encoded.ids[count], after = token, count + 1
            for index in range(count, after if with_offsets else count):
                set_span(encoded.spans, index, begin + start, begin + stop)
            count, start = after, stop
        encoded.offsets[piece + 1] = count
    return encoded
