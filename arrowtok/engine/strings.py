"""Lists of strings as flat arrays."""

from collections.abc import Collection

import numpy as np

from arrowtok.kernels.arrays import Int64s, as_bytes, frozen
from arrowtok.kernels.models.pieces import Pieces
from arrowtok.loading.byte_alphabet import ALPHABET

CODE_OF_BYTE = np.array([ord(character) for character in ALPHABET])


def offsets_of(lengths: Int64s) -> Int64s:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def _offsets(strings: Collection[str] | Collection[bytes]) -> Int64s:
    return offsets_of(np.fromiter(map(len, strings), np.int64, len(strings)))


def _pieces(text: bytes, offsets: Int64s) -> Pieces:
    edges = offsets.astype(np.int32)
    return Pieces(as_bytes(text), edges[:-1], edges[1:])


def pack(strings: Collection[bytes]) -> Pieces:
    return _pieces(b"".join(strings), _offsets(strings))


def pack_text(strings: Collection[str]) -> Pieces:
    return pack([string.encode() for string in strings])


def pack_byte_level(strings: Collection[str]) -> tuple[Pieces, Int64s]:
    """The bytes that ByteLevel strings stand for, and a mask of the strings that are such."""
    byte_of_code = np.full(0x200, -1, np.int16)
    byte_of_code[CODE_OF_BYTE] = np.arange(256)
    codes = np.frombuffer("".join(strings).encode("utf-32-le"), np.uint32)
    spelled = byte_of_code[np.minimum(codes, 0x1FF)]
    pieces = _pieces(spelled.astype(np.uint8).tobytes(), _offsets(strings))
    return pieces, ~containing(pieces, spelled < 0)


def containing(pieces: Pieces, byte_mask: Int64s) -> Int64s:
    """A mask of the pieces that hold any of the masked bytes of their text."""
    totals = offsets_of(byte_mask)
    return totals[pieces.ends] > totals[pieces.begins]


def select(pieces: Pieces, which: Int64s) -> Pieces:
    return Pieces(frozen(pieces.text), pieces.begins[which], pieces.ends[which])


def total_bytes(pieces: Pieces) -> int:
    return int((pieces.ends - pieces.begins).sum())
