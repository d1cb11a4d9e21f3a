"""Precompiled: the character map of a SentencePiece model."""

import numpy as np

from arrowtok.engine.interfaces import Boundary
from arrowtok.engine.normalizers.characters import build_quick_check
from arrowtok.engine.unicode.normalization import grapheme_classes
from arrowtok.engine.unicode.sets import CODE_POINTS
from arrowtok.errors import TokenizerError
from arrowtok.kernels.arrays import Int64s, as_bytes, frozen
from arrowtok.kernels.normalize.graphemes import ATTACHES, HANGUL, PREPENDS, TAKES
from arrowtok.kernels.normalize.precompiled import MAX_KEY_BYTES, Rules, apply_rules
from arrowtok.kernels.normalize.quick_check import FLAGGED, run_quick_check
from arrowtok.kernels.runtime.steps import Step

# A trie with cycles has endless keys. SentencePiece's own maps stay a hundred times under these.
_MAX_OPEN_KEYS = 1 << 15
_MAX_RULES = 1 << 20
_IS_VALUE, _HAS_LEAF, _IS_FAR = 1 << 31, 1 << 8, 1 << 9


class Precompiled:
    name = "Precompiled"
    path = "kernel"

    def __init__(self, charsmap: bytes) -> None:
        keys, self._rules = _read_charsmap(charsmap)
        properties = np.zeros(CODE_POINTS, np.uint8)
        properties[[ord(key[-1]) for key in keys]] = FLAGGED  # of "e\u0301", the rarer character
        self._check = build_quick_check(properties)
        self._rule_of = {key: rule for rule, key in enumerate(keys) if len(key) == 1}
        self._first_characters = frozenset(key[0] for key in keys if len(key) > 1)
        # A rule for a character that prepends would swallow whichever character came next.
        self._may_swallow = any(self._class(key[0]) & PREPENDS for key in keys)

    def step(self) -> Step:
        return run_quick_check(self._check, apply_rules(self._rules), [])

    def map_boundary(self, boundary: Boundary) -> Boundary | None:
        left_class, right_class = map(self._class, boundary)
        if (
            self._may_swallow
            or (left_class | right_class) & (ATTACHES | PREPENDS)
            or left_class >> TAKES & right_class & HANGUL
            or boundary == ("\r", "\n")
            or boundary.left == "\n"  # it may be the end of a "\r\n"
            or boundary.right in self._first_characters
        ):
            return None
        left, right = map(self._map_character, boundary)
        return Boundary(left[-1], right[0]) if left and right else None

    def _class(self, character: str) -> int:
        return int(self._rules.grapheme_classes[ord(character)])

    def _map_character(self, character: str) -> str:
        rule, rules = self._rule_of.get(character), self._rules
        if rule is None:
            return character
        return rules.strings[rules.begins[rule] : rules.ends[rule]].tobytes().decode()


def _read_charsmap(charsmap: bytes) -> tuple[list[str], Rules]:
    """Parses a `precompiled_charsmap` into the keys that can ever apply, and their rules.

    The format is a size, a double-array trie of that size, and C strings. The trie is walked and
    checked here, once. Kernels see only the flat list of rules that it holds.
    """
    unit_count = int.from_bytes(charsmap[:4], "little") // 4
    if not unit_count or 4 + 4 * unit_count > len(charsmap):
        raise _malformed("it is cut off")
    units = np.frombuffer(charsmap, "<u4", unit_count, 4).astype(np.int64)
    strings = charsmap[4 + 4 * unit_count :] + b"\0"
    keys, lengths, begins = _shortest_keys(units)
    try:
        strings.decode()
        key_texts = [key.to_bytes(MAX_KEY_BYTES).rstrip(b"\0").decode() for key in keys.tolist()]
    except UnicodeDecodeError:
        raise _malformed("it holds text that is not UTF-8") from None
    pool = as_bytes(strings)
    if np.any(begins >= len(pool)) or np.any(pool[begins] & 0xC0 == 0x80):
        raise _malformed("a rule points to no string")
    terminators = np.flatnonzero(pool == 0)
    ends = terminators[np.searchsorted(terminators, begins)]
    lengths, begins, ends = (frozen(column.astype(np.int32)) for column in (lengths, begins, ends))
    return key_texts, Rules(frozen(keys), lengths, begins, ends, pool, frozen(grapheme_classes()))


def _shortest_keys(units: Int64s) -> Int64s:
    """Returns rows of padded keys (rising), their lengths and values. A key hides longer ones."""
    labels = units & (_IS_VALUE | 0xFF)
    children = np.arange(len(units)) ^ (units >> 10) << np.where(units & _IS_FAR, 8, 0)
    next_bytes = np.arange(1, 256)
    keys, nodes, found = np.zeros(1, np.int64), children[:1], np.empty((3, 0), np.int64)
    for length in range(1, MAX_KEY_BYTES + 1):
        if len(nodes) > _MAX_OPEN_KEYS:
            raise _malformed("it has too many rules")
        parents, columns = np.nonzero(_at(labels, nodes[:, None] ^ next_bytes) == next_bytes)
        places = nodes[parents] ^ next_bytes[columns]
        keys = keys[parents] | next_bytes[columns] << 8 * (MAX_KEY_BYTES - length)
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
        f"the Precompiled normalizer's precompiled_charsmap is malformed: {problem}; "
        "download or export the tokenizer again"
    )
