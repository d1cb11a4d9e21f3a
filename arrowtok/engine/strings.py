"""Lists of strings as flat arrays."""

from collections.abc import Collection

import numpy as np

from arrowtok.kernels.arrays import Int64s, as_bytes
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
    """Converts ByteLevel strings to their bytes. Also returns a mask of the valid ones."""
    byte_of_code = np.full(0x200, -1, np.int16)
    byte_of_code[CODE_OF_BYTE] = np.arange(256)
    codes = np.frombuffer("".join(strings).encode("utf-32-le"), np.uint32)
    byte_values = byte_of_code[np.minimum(codes, 0x1FF)]
    pieces = _pieces(byte_values.astype(np.uint8).tobytes(), _offsets(strings))
    invalid_before = offsets_of(byte_values < 0)
    return pieces, invalid_before[pieces.ends] == invalid_before[pieces.begins]
