"""Proves when byte-level BPE may start from a character's token rather than from its bytes.

That saves most merges outside English. It gives the same ids if the character would have formed
anyway, and nothing could have used it sooner:

- Each merge inside the character outranks every merge that would take its first or last fragment
  away to a neighbour. That depends on the neighbouring byte, so a bit is kept for each.
- Each merge inside it outranks every merge that uses it whole.
"""

from itertools import pairwise

import numpy as np

from arrowtok.kernels.arrays import Int32s, Int64s, frozen
from arrowtok.kernels.bpe.initial_symbols import WholeCharacters
from arrowtok.kernels.models.pieces import Pieces

_NEVER = 1 << 30  # the rank of a merge that does not exist


def _pack_tables(codes: list[int], ids: list[int], conflicts: list[Int64s]) -> WholeCharacters:
    numbers = np.zeros(0x10000, np.int32)
    numbers[codes] = np.arange(1, len(codes) + 1)
    bits = np.packbits(np.array([np.ones(512, bool), *conflicts]), bitorder="little")
    whole_ids = np.array([0, *ids], np.int32)
    return WholeCharacters(frozen(numbers), frozen(whole_ids), frozen(bits.view(np.int64)))


NONE = _pack_tables([], [], [])


def build(tokens: Pieces, ids: Int32s, byte_ids: Int32s, merges: Int64s) -> WholeCharacters:
    """Finds the characters that may start as one symbol, and the neighbours that forbid it.

    The ids must be distinct, and every byte must have one.
    """
    size = int(ids.max()) + 1
    first_byte, last_byte, length = np.zeros((3, size), np.int64)
    first_byte[ids], last_byte[ids] = tokens.text[tokens.begins], tokens.text[tokens.ends - 1]
    length[ids] = tokens.ends - tokens.begins
    lefts, rights, _ = merges.T
    ranks = np.arange(len(merges))

    first_use = np.full(size, _NEVER)
    for side in (lefts, rights):
        np.minimum.at(first_use, side, ranks)

    # For each fragment and neighbouring byte, the best merge that joins the two.
    is_fragment = (first_byte >= 0x80) & (length <= np.where(first_byte < 0xE0, 1, 2))
    is_fragment |= (first_byte >= 0x80) & (first_byte < 0xC0) & (length == 2)
    row = np.cumsum(is_fragment) * is_fragment
    from_left, from_right = np.full((2, row.max() + 1, 256), _NEVER, np.int32)
    np.minimum.at(
        from_left.reshape(-1), row[rights] * 256 + last_byte[lefts], ranks.astype(np.int32)
    )
    np.minimum.at(
        from_right.reshape(-1), row[lefts] * 256 + first_byte[rights], ranks.astype(np.int32)
    )

    inner = np.flatnonzero(is_fragment[lefts] & is_fragment[rights])
    steps = {
        (left, right): (rank, merged_id)
        for rank, (left, right, merged_id) in zip(
            inner.tolist(), merges[inner].tolist(), strict=True
        )
    }
    is_character = (first_byte >= 0xC2) & (first_byte < 0xF0) & (length == 2 + (first_byte >= 0xE0))
    codes, whole_ids, conflicts = [], [], []
    for begin, id in zip(tokens.begins[is_character[ids]], ids[is_character[ids]], strict=True):
        encoded = tokens.text[begin : begin + length[id]]
        character = encoded.tobytes().decode(errors="ignore")
        symbols, conflict = byte_ids[encoded].tolist(), np.zeros(512, bool)
        while len(symbols) > 1:
            (rank, merged_id), at = min(
                (steps.get(pair, (_NEVER, 0)), at) for at, pair in enumerate(pairwise(symbols))
            )
            if rank >= first_use[id] or rank == _NEVER:
                break
            conflict[:256] |= from_left[row[symbols[0]]] <= rank
            conflict[256:] |= from_right[row[symbols[-1]]] <= rank
            symbols[at : at + 2] = [merged_id]
        if symbols == [id] and len(character.encode()) == len(encoded) > len(character) == 1:
            codes.append(ord(character))
            whole_ids.append(id)
            conflicts.append(conflict)
    return _pack_tables(codes, whole_ids, conflicts)
