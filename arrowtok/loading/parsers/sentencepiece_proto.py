"""Decodes the fields of a SentencePiece .model file, a protobuf, that decide its ids."""

import math
import struct
from enum import IntEnum
from typing import Any, NamedTuple

from arrowtok.errors import TokenizerError
from arrowtok.loading.errors import check_vocab_size

_ALGORITHMS = {1: "unigram", 2: "bpe", 3: "word", 4: "char"}
_VARINT, _SIZED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_DAMAGED = "the SentencePiece model is cut off or damaged; download it again"


class PieceType(IntEnum):
    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


class VocabEntry(NamedTuple):
    """A token of the vocabulary, which SentencePiece calls a piece."""

    text: str
    score: float
    type: int


class ModelProto(NamedTuple):
    """A SentencePiece model, with the field names of sentencepiece_model.proto."""

    pieces: list[VocabEntry]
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

    def ids(self, *types: PieceType) -> dict[str, int]:
        """The ids of the tokens of these types, by text."""
        return {piece.text: id for id, piece in enumerate(self.pieces) if piece.type in types}


class _Message:
    """A protobuf message read without a schema: integers for varints, and bytes for the rest."""

    def __init__(self, data: bytes) -> None:
        self._fields: dict[int, list[int | bytes]] = {}
        position = 0
        while position < len(data):
            key, position = _read_varint(data, position)
            wire_type = key & 7
            value: int | bytes
            if wire_type == _VARINT:
                value, position = _read_varint(data, position)
            else:
                size = _FIXED_SIZES.get(wire_type)
                if wire_type == _SIZED:
                    size, position = _read_varint(data, position)
                if size is None or position + size > len(data):
                    raise TokenizerError(_DAMAGED)
                value, position = data[position : position + size], position + size
            self._fields.setdefault(key >> 3, []).append(value)

    def repeated(self, number: int, value_type: type) -> list[Any]:
        values = self._fields.get(number, [])
        if not all(isinstance(value, value_type) for value in values):
            raise TokenizerError(_DAMAGED)
        return values

    def integer(self, number: int, default: int = 0) -> int:
        return [default, *self.repeated(number, int)][-1]

    def data(self, number: int, default: bytes = b"") -> bytes:
        return [default, *self.repeated(number, bytes)][-1]

    def text(self, number: int) -> str:
        try:
            return self.data(number).decode()
        except UnicodeDecodeError:
            raise TokenizerError(_DAMAGED) from None

    def message(self, number: int) -> "_Message":
        """Reads a required nested message. Later copies of it add to the first."""
        if not (parts := self.repeated(number, bytes)):
            raise TokenizerError(_DAMAGED)
        return _Message(b"".join(parts))


def _read_varint(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    raise TokenizerError(_DAMAGED)


def parse_proto(content: bytes) -> ModelProto:
    """Decodes and validates a .model file."""
    model = _Message(content)
    pieces, trainer, normalizer = model.repeated(1, bytes), model.message(2), model.message(3)
    check_vocab_size(len(pieces))
    proto = ModelProto(
        pieces=[_parse_entry(_Message(piece)) for piece in pieces],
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
        has_denormalizer=bool(_Message(model.data(5)).data(2)),
    )
    if len(proto.ids(*PieceType)) != len(pieces):
        raise malformed("a piece is repeated, or of no known type")
    if len(proto.ids(PieceType.UNKNOWN)) != 1:
        raise malformed("it needs exactly one unknown piece")
    byte_tokens = {f"<0x{byte:02X}>" for byte in range(256)} if proto.byte_fallback else set()
    if proto.ids(PieceType.BYTE).keys() != byte_tokens:
        raise malformed("byte_fallback and the 256 byte pieces go together")
    return proto


def _parse_entry(message: _Message) -> VocabEntry:
    text, packed = message.text(1), message.data(2, bytes(4))
    score = struct.unpack("<f", packed)[0] if len(packed) == 4 else math.nan
    if not text or not math.isfinite(score):
        raise malformed("a piece has no text or no score")
    return VocabEntry(text, score, message.integer(3, PieceType.NORMAL))


def malformed(problem: str) -> TokenizerError:
    return TokenizerError(f"malformed SentencePiece model: {problem}")
