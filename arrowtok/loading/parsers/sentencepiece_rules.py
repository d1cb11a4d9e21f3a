"""Lists the normalization rules of a SentencePiece model, for matching by longest prefix.

A `precompiled_charsmap` is a size, a double-array trie of that size, and C strings.
"""

import struct
from collections import defaultdict
from collections.abc import Collection, Iterator

from arrowtok.loading.parsers.sentencepiece_proto import malformed

_IS_VALUE, _HAS_LEAF, _IS_FAR = 1 << 31, 1 << 8, 1 << 9
_MAX_NESTED = 32  # of the keys that match at one position, SentencePiece sees only the shortest
_MAX_BYTES = 1 << 25  # a trie with cycles has endless keys


def parse_rules(charsmap: bytes, symbols: Collection[str]) -> dict[str, str]:
    """Lists a charsmap's rules. A user-defined symbol stays, even where a longer rule matches."""
    rules = _walk_trie(charsmap, {symbol.encode() for symbol in symbols}) if charsmap else ()
    try:
        decoded = {key.decode(): string.decode() for key, string in rules}
    except UnicodeDecodeError:
        raise malformed("a normalization rule is not UTF-8") from None
    return decoded | {symbol: symbol for symbol in symbols}


def _walk_trie(charsmap: bytes, skipped: set[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Yields each key and its replacement, except keys that begin with one of `skipped`."""
    size = int.from_bytes(charsmap[:4], "little")
    strings = charsmap[4 + size :]
    if not size or size % 1024 or not strings.endswith(b"\0"):
        raise malformed("its normalization rules are cut off")
    units = struct.unpack_from(f"<{size // 4}I", charsmap, 4)
    edges = defaultdict(list)
    for index, unit in enumerate(units):
        if not unit & _IS_VALUE and (label := unit & 0xFF):
            edges[index ^ label].append(
                (bytes([label]), _child_base(index, unit), unit & _HAS_LEAF)
            )

    pending, budget = [(b"", _child_base(0, units[0]), 0)], _MAX_BYTES
    while pending:
        prefix, parent, nested = pending.pop()
        for byte, node, is_key in edges[parent] if nested < _MAX_NESTED else ():
            if (key := prefix + byte) in skipped:
                continue
            budget -= len(key)
            if is_key:
                if node >= len(units) or (begin := units[node] & ~_IS_VALUE) >= len(strings):
                    raise malformed("a normalization rule points to no string")
                end = strings.index(0, begin)
                budget -= end - begin
                yield key, strings[begin:end]
            if budget < 0:
                raise malformed("it has too many normalization rules")
            pending.append((key, node, nested + bool(is_key)))


def _child_base(index: int, unit: int) -> int:
    return index ^ unit >> 10 << (8 if unit & _IS_FAR else 0)
