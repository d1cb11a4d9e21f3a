"""Where a long row can be divided, so that workers share it or truncation skips most of it.

Each stage says what becomes of two neighbouring characters, or that it cannot vouch for them. The
place is safe if a pre-tokenizer always parts the two, or no token of the vocabulary spans them.

The second half starts one character early, and that character's ids are dropped. So whatever a
tokenizer does at the start of a text, such as adding a space, happens to the dropped character.
"""

import codecs
import functools
from itertools import pairwise
from typing import NamedTuple

from arrowtok.engine.preparation import Preparation
from arrowtok.engine.window import PARTED, Seam
from arrowtok.kernels.arrays import Bytes, as_bytes
from arrowtok.kernels.bpe.cuts import Joins, can_cut_at

SEARCHED_BYTES = 4096


class Cut(NamedTuple):
    """ids(row) == ids(row[:end]) + ids(row[resume:])[repeated:]"""

    end: int
    resume: int
    repeated: int


def _is_safe(prepare: Preparation, joins: Joins | None, seam: Seam) -> bool:
    carried = prepare.carry(seam)
    if isinstance(carried, Seam) and joins is not None:
        left, right = (side.encode() for side in carried)
        return bool(can_cut_at(joins, as_bytes(left + right), len(left)))
    return carried == PARTED


def find(
    prepare: Preparation, joins: Joins | None, row: Bytes, position: int
) -> tuple[int, int] | None:
    """Where the character before the first safe place begins, and where it ends."""
    nearby = row[position : position + SEARCHED_BYTES].tobytes()
    whole = nearby.lstrip(bytes(range(0x80, 0xC0)))
    try:
        text, _ = codecs.utf_8_decode(whole, "strict", False)
    except UnicodeDecodeError:
        return None
    is_safe = functools.cache(lambda pair: _is_safe(prepare, joins, Seam(*pair)))
    for index, pair in enumerate(pairwise(text)):
        if is_safe(pair):
            begin = position + len(nearby) - len(whole) + len(text[:index].encode())
            return begin, begin + len(pair[0].encode())
    return None
