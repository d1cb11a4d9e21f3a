"""The parts of a SentencePiece .model file that decide its ids."""

import math
import struct
from enum import IntEnum
from typing import NamedTuple

from arrowtok.errors import TokenizerError
from arrowtok.loading.protobuf import Message
from arrowtok.loading.spec import MAX_ID

_ALGORITHMS = {1: "unigram", 2: "bpe", 3: "word", 4: "char"}


class Kind(IntEnum):
    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


class Piece(NamedTuple):
    text: str
    score: float
    kind: int


class Proto(NamedTuple):
    """The fields have the names that they have in sentencepiece_model.proto."""

    pieces: list[Piece]
    model_type: str
    byte_fallback: bool
    treat_whitespace_as_suffix: bool
    bos_piece: str
    eos_piece: str
    pad_piece: str
    precompiled_charsmap: bytes
    add_dummy_prefix: bool
    remove_extra_whitespaces: bool
    escape_whitespaces: bool
    has_denormalizer: bool

    def ids(self, *kinds: Kind) -> dict[str, int]:
        return {piece.text: id for id, piece in enumerate(self.pieces) if piece.kind in kinds}


def parse(content: bytes) -> Proto:
    model = Message(content)
    pieces, trainer, normalizer = model.every(1, bytes), model.message(2), model.message(3)
    if len(pieces) > MAX_ID + 1:
        raise TokenizerError(f"the vocabulary has over {MAX_ID + 1:,} tokens, the limit")
    proto = Proto(
        pieces=[_piece(Message(piece)) for piece in pieces],
        model_type=_ALGORITHMS.get(trainer.integer(3, 1), "unknown"),
        byte_fallback=bool(trainer.integer(35)),
        treat_whitespace_as_suffix=bool(trainer.integer(24)),
        bos_piece=trainer.text(46) or "<s>",
        eos_piece=trainer.text(47) or "</s>",
        pad_piece=trainer.text(48) or "<pad>",
        precompiled_charsmap=normalizer.data(2),
        add_dummy_prefix=bool(normalizer.integer(3, True)),
        remove_extra_whitespaces=bool(normalizer.integer(4, True)),
        escape_whitespaces=bool(normalizer.integer(5, True)),
        has_denormalizer=bool(Message(model.data(5)).data(2)),
    )
    if len(proto.ids(*Kind)) != len(pieces):
        raise malformed("a piece is repeated, or of no known type")
    if len(proto.ids(Kind.UNKNOWN)) != 1:
        raise malformed("it needs exactly one unknown piece")
    if {*proto.ids(Kind.BYTE)} != {f"<0x{byte:02X}>" for byte in range(256 * proto.byte_fallback)}:
        raise malformed("byte_fallback and the 256 byte pieces go together")
    return proto


def _piece(message: Message) -> Piece:
    text, packed = message.text(1), message.data(2, bytes(4))
    score = struct.unpack("<f", packed)[0] if len(packed) == 4 else math.nan
    if not text or not math.isfinite(score):
        raise malformed("a piece has no text or no score")
    return Piece(text, score, message.integer(3, Kind.NORMAL))


def malformed(problem: str) -> TokenizerError:
    return TokenizerError(f"malformed SentencePiece model: {problem}")
