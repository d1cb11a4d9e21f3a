"""Lists the normalization rules of a SentencePiece model, for matching by longest prefix.

A `precompiled_charsmap` is a size, a double-array trie of that size, and C strings.
"""

import struct
from collections import defaultdict
from collections.abc import Collection, Iterator

from arrowtok.loading.sentencepiece_proto import malformed

_IS_VALUE, _HAS_LEAF, _IS_FAR = 1 << 31, 1 << 8, 1 << 9
_MOST_NESTED = 32  # of the keys that match at one place, SentencePiece sees only the shortest
_MOST_BYTES = 1 << 25  # a trie with cycles has endless keys


def rules_for(charsmap: bytes, symbols: Collection[str]) -> dict[str, str]:
    """A user-defined symbol stays as it is, even where a longer rule matches."""
    rules = _read(charsmap, {symbol.encode() for symbol in symbols}) if charsmap else ()
    try:
        decoded = {key.decode(): string.decode() for key, string in rules}
    except UnicodeDecodeError:
        raise malformed("a normalization rule is not UTF-8") from None
    return decoded | {symbol: symbol for symbol in symbols}


def _read(charsmap: bytes, hidden: set[bytes]) -> Iterator[tuple[bytes, bytes]]:
    size = int.from_bytes(charsmap[:4], "little")
    strings = charsmap[4 + size :]
    if not size or size % 1024 or not strings.endswith(b"\0"):
        raise malformed("its normalization rules are cut off")
    units = struct.unpack_from(f"<{size // 4}I", charsmap, 4)
    edges = defaultdict(list)
    for place, unit in enumerate(units):
        if not unit & _IS_VALUE and (label := unit & 0xFF):
            edges[place ^ label].append((bytes([label]), _node(place, unit), unit & _HAS_LEAF))

    pending, room = [(b"", _node(0, units[0]), 0)], _MOST_BYTES
    while pending:
        prefix, parent, nested = pending.pop()
        for byte, node, is_key in edges[parent] if nested < _MOST_NESTED else ():
            if (key := prefix + byte) in hidden:
                continue
            room -= len(key)
            if is_key:
                if node >= len(units) or (begin := units[node] & ~_IS_VALUE) >= len(strings):
                    raise malformed("a normalization rule points to no string")
                end = strings.index(0, begin)
                room -= end - begin
                yield key, strings[begin:end]
            if room < 0:
                raise malformed("it has too many normalization rules")
            pending.append((key, node, nested + bool(is_key)))


def _node(place: int, unit: int) -> int:
    return place ^ unit >> 10 << (8 if unit & _IS_FAR else 0)
