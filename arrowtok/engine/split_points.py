"""Finds where a long row can be split, so that workers share it or truncation skips most of it.

Each stage says what becomes of two neighbouring characters, or that it cannot prove anything. The
place is safe if a pre-tokenizer always splits the two, or no token of the vocabulary spans them.

The second half starts one character early, and that character's ids are dropped. So whatever a
tokenizer does at the start of a text, such as adding a space, happens to the dropped character.
"""

import codecs
import functools
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from arrowtok.engine.interfaces import ALWAYS_SPLIT, Boundary
from arrowtok.engine.preprocessor import Preprocessor
from arrowtok.kernels.arrays import ByteMatrix, Bytes, Int64s, as_bytes
from arrowtok.kernels.bpe.cuts import JoinFilter, can_cut_at
from arrowtok.kernels.encode import clipping

SEARCHED_BYTES = 4096
# Few different characters come before these, so each such boundary is proved once and remembered.
_SEPARATORS = np.array([*map(ord, " \n\uff0c\u3002")], np.int32)
_REMEMBERED_CHARACTERS = 1 << 16


class SplitPoint(NamedTuple):
    """A place to split a row: ids(row) == ids(row[:end]) + ids(row[resume:])[repeated:]."""

    end: int
    resume: int
    repeated: int


def _is_safe(preprocessor: Preprocessor, joins: JoinFilter | None, boundary: Boundary) -> bool:
    mapped = preprocessor.map_boundary(boundary)
    if isinstance(mapped, Boundary) and joins is not None:
        left, right = (side.encode() for side in mapped)
        return bool(can_cut_at(joins, as_bytes(left + right), len(left)))
    return mapped == ALWAYS_SPLIT


def find_safe_boundary(
    preprocessor: Preprocessor, joins: JoinFilter | None, row: Bytes, position: int
) -> tuple[int, int] | None:
    """Returns the byte range of the character before the first safe boundary after `position`."""
    nearby = row[position : position + SEARCHED_BYTES].tobytes()
    whole = nearby.lstrip(bytes(range(0x80, 0xC0)))
    try:
        text, _ = codecs.utf_8_decode(whole, "strict", False)
    except UnicodeDecodeError:
        return None
    is_safe = functools.cache(lambda pair: _is_safe(preprocessor, joins, Boundary(*pair)))
    for index, pair in enumerate(pairwise(text)):
        if is_safe(pair):
            begin = position + len(nearby) - len(whole) + len(text[:index].encode())
            return begin, begin + len(pair[0].encode())
    return None


class SeparatorFinder:
    """Finds safe boundaries before spaces and their like, for many rows at once. Thread-safe."""

    def __init__(self, preprocessor: Preprocessor, joins: JoinFilter | None) -> None:
        self._is_safe = functools.partial(_is_safe, preprocessor, joins)
        self._verdicts: ByteMatrix = np.zeros((len(_SEPARATORS), _REMEMBERED_CHARACTERS), np.uint8)

    def find(self, data: Bytes, positions: Int64s, stops: Int64s) -> tuple[Int64s, Int64s]:
        """Returns the byte range of the character before a safe boundary soon after each position.

        The range ends at -1 if there is none before the matching stop.
        """
        resumes, ends = positions.copy(), np.full(len(positions), -1, np.int64)
        stops, search = np.minimum(stops, positions + SEARCHED_BYTES // 4), 0
        while True:
            search, separator, left = clipping.find_separators(
                data, _SEPARATORS, self._verdicts, stops, resumes, ends, search
            )
            if search == len(stops):
                return resumes, ends
            is_safe = self._is_safe(Boundary(chr(left), chr(_SEPARATORS.item(separator))))
            self._verdicts[separator, left] = clipping.SAFE if is_safe else clipping.UNSAFE
