"""Reads a `precompiled_charsmap`: a size, a double-array trie of that size, and C strings.

The trie is walked and checked here, once. Kernels see only the flat list of rules that it holds.
"""

import numpy as np

from arrowtok.engine.unicode.normalization import grapheme_classes
from arrowtok.errors import TokenizerError
from arrowtok.kernels.arrays import Int64s, as_bytes, frozen
from arrowtok.kernels.normalize.precompiled import LONGEST_KEY, Rules

# A trie with cycles has endless keys. SentencePiece's own maps stay a hundred times under these.
_MAX_OPEN_KEYS = 1 << 15
_MAX_RULES = 1 << 20
_IS_VALUE, _HAS_LEAF, _IS_FAR = 1 << 31, 1 << 8, 1 << 9


def read_charsmap(charsmap: bytes) -> tuple[list[str], Rules]:
    """The keys that can ever apply, and their rules, in the same order."""
    unit_count = int.from_bytes(charsmap[:4], "little") // 4
    if not unit_count or 4 + 4 * unit_count > len(charsmap):
        raise _malformed("it is cut off")
    units = np.frombuffer(charsmap, "<u4", unit_count, 4).astype(np.int64)
    strings = charsmap[4 + 4 * unit_count :] + b"\0"
    keys, lengths, begins = _shortest_keys(units)
    try:
        strings.decode()
        spelled = [key.to_bytes(LONGEST_KEY).rstrip(b"\0").decode() for key in keys.tolist()]
    except UnicodeDecodeError:
        raise _malformed("it holds text that is not UTF-8") from None
    pool = as_bytes(strings)
    if np.any(begins >= len(pool)) or np.any(pool[begins] & 0xC0 == 0x80):
        raise _malformed("a rule points to no string")
    terminators = np.flatnonzero(pool == 0)
    ends = terminators[np.searchsorted(terminators, begins)]
    lengths, begins, ends = (frozen(column.astype(np.int32)) for column in (lengths, begins, ends))
    return spelled, Rules(frozen(keys), lengths, begins, ends, pool, frozen(grapheme_classes()))


def _shortest_keys(units: Int64s) -> Int64s:
    """Rows of padded keys (rising), their lengths and their values. A key hides longer ones."""
    labels = units & (_IS_VALUE | 0xFF)
    children = np.arange(len(units)) ^ (units >> 10) << np.where(units & _IS_FAR, 8, 0)
    next_bytes = np.arange(1, 256)
    keys, nodes, found = np.zeros(1, np.int64), children[:1], np.empty((3, 0), np.int64)
    for length in range(1, LONGEST_KEY + 1):
        if len(nodes) > _MAX_OPEN_KEYS:
            raise _malformed("it has too many rules")
        parents, columns = np.nonzero(_at(labels, nodes[:, None] ^ next_bytes) == next_bytes)
        places = nodes[parents] ^ next_bytes[columns]
        keys = keys[parents] | next_bytes[columns] << 8 * (LONGEST_KEY - length)
        nodes, whole = children[places], units[places] & _HAS_LEAF != 0
        values = _at(units, nodes[whole]) & _IS_VALUE - 1
        found = np.hstack([found, [keys[whole], np.full_like(values, length), values]])
        if found.shape[1] > _MAX_RULES:
            raise _malformed("it has too many rules")
        keys, nodes = keys[~whole], nodes[~whole]
    return np.ascontiguousarray(found[:, np.argsort(found[0])])


def _at(column: Int64s, places: Int64s) -> Int64s:
    if np.any(places >= len(column)):
        raise _malformed("its trie points outside itself")
    return column[places]


def _malformed(problem: str) -> TokenizerError:
    return TokenizerError(
        f"The Precompiled normalizer's `precompiled_charsmap` is malformed: {problem}. "
        "Download or export the tokenizer again."
    )
