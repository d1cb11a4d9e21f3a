"""What the engine asks of a model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from arrowtok import spec
from arrowtok.kernels.arrays import Int32s
from arrowtok.kernels.cuts import Joins
from arrowtok.kernels.pieces import OVERHANG, Encoded, Pieces
from arrowtok.tables.strings import pack_text, select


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

    def encode(self, pieces: Pieces) -> Encoded:
        return self.trace(pieces)[0]

    def rehearse(self) -> None:  # noqa: B027
        """Calls the kernels that only some text needs."""

    @abstractmethod
    def trace(self, pieces: Pieces) -> tuple[Encoded, Int32s]:
        """Also gives, for each id, where in the text its token begins and ends."""


def ids_by_token(model: spec.Model) -> dict[str, int]:
    if isinstance(model, spec.Unigram):
        return {token: id for id, (token, _) in enumerate(model.vocab)}
    return model.vocab


def room_for(pieces: Pieces, ids: int) -> Encoded:
    return Encoded(np.empty(ids + OVERHANG, np.int32), np.empty(len(pieces.begins) + 1, np.int64))
