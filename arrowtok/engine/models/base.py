"""What the engine asks of a model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from arrowtok.engine.scratch import call
from arrowtok.engine.strings import pack_text, select
from arrowtok.kernels.arrays import Int32s
from arrowtok.kernels.bpe.cuts import Joins
from arrowtok.kernels.models.pieces import Encoded, Pieces
from arrowtok.kernels.runtime.steps import Step
from arrowtok.loading import spec


class Vocabulary(NamedTuple):
    """Tokens as the bytes of text that they match, in the order of their ids."""

    tokens: Pieces
    ids: Int32s

    @classmethod
    def of(cls, vocab: Mapping[str, int], tokens: Pieces | None = None) -> "Vocabulary":
        tokens = pack_text(vocab) if tokens is None else tokens
        ids = np.fromiter(vocab.values(), np.int32, len(vocab))
        return cls(tokens, ids).where(np.argsort(ids, kind="stable"))

    def where(self, which: Int32s) -> "Vocabulary":
        return Vocabulary(select(self.tokens, which), self.ids[which])

    @property
    def lengths(self) -> Int32s:
        return self.tokens.ends - self.tokens.begins


class Model(ABC):
    """Encodes pieces, each on its own. The piece cache stands in front of it."""

    name: str
    vocabulary: Vocabulary
    # A piece that is a token is that token. The cache is seeded with them all, and sees to it.
    whole_tokens_win = False
    joins: Joins | None = None  # where pieces may be cut, if that is proved safe
    loses_text = False  # what the vocabulary cannot spell is left out
    can_fail = False  # it may give UNENCODABLE
    unspelled_id = spec.MAX_ID + 1  # the reference takes the text of this id for its token
    id_limit: int  # every id is less

    @abstractmethod
    def step(self, traced: bool) -> Step:
        """It implements `kernels.pieces.encode`, and is called with the same `traced`."""

    def encode(self, pieces: Pieces) -> Encoded:
        return call(self.step(traced=False), pieces, False)

    def least_widths(self) -> Int32s:
        """By id, the fewest bytes of text that the token can stand for. Zero is always safe."""
        return np.zeros(self.id_limit, np.int32)

    def _widths(self, lengths: Int32s, unspelled: Int32s) -> Int32s:
        """From the lengths of the vocabulary's tokens, but zero for the ids in `unspelled`."""
        widths = np.zeros(self.id_limit, np.int32)
        longest_first = np.argsort(-lengths, kind="stable")  # tokens may share an id
        widths[self.vocabulary.ids[longest_first]] = lengths[longest_first]
        widths[unspelled[unspelled >= 0]] = 0
        return widths


def id_limit(vocab: Mapping[str, int]) -> int:
    return max(vocab.values(), default=0) + 1
