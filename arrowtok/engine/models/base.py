"""The base class of the models, and their vocabulary as flat arrays."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from arrowtok.engine.scratch import call
from arrowtok.engine.strings import pack_text
from arrowtok.kernels.arrays import Int32s, frozen
from arrowtok.kernels.bpe.cuts import JoinFilter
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
        text, begins, ends = self.tokens
        return Vocabulary(Pieces(frozen(text), begins[which], ends[which]), self.ids[which])

    @property
    def lengths(self) -> Int32s:
        return self.tokens.ends - self.tokens.begins


class Model(ABC):
    """Encodes pieces, each on its own. The piece cache stands in front of it."""

    name: str
    vocabulary: Vocabulary
    # A piece that is a token is that token. The cache, seeded with them all, ensures it.
    matches_whole_pieces = False
    joins: JoinFilter | None = None  # where pieces may be cut, if that is proved safe
    drops_unknown = False  # characters outside the vocabulary are left out
    can_fail = False  # it may give UNENCODABLE
    verbatim_id = spec.MAX_ID + 1  # the reference takes the text of this id for its token
    id_limit: int  # every id is less

    @abstractmethod
    def step(self, with_offsets: bool) -> Step:
        """Returns a step that implements `encode`, to be called with the same `with_offsets`."""

    def encode(self, pieces: Pieces) -> Encoded:
        return call(self.step(with_offsets=False), pieces, False)

    def min_widths(self) -> Int32s:
        """Returns the fewest bytes of text that each id can stand for. Zero is always safe."""
        return np.zeros(self.id_limit, np.int32)

    def _widths_by_id(self, lengths: Int32s, excluded: Int32s) -> Int32s:
        """Arranges the vocabulary's `lengths` by id, with zero for the ids in `excluded`."""
        widths = np.zeros(self.id_limit, np.int32)
        longest_first = np.argsort(-lengths, kind="stable")  # tokens may share an id
        widths[self.vocabulary.ids[longest_first]] = lengths[longest_first]
        widths[excluded[excluded >= 0]] = 0
        return widths


def id_limit(vocab: Mapping[str, int]) -> int:
    return max(vocab.values(), default=0) + 1
