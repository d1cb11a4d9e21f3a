"""Precompiled: the character map of a SentencePiece model."""

import numpy as np

from arrowtok.engine.normalizers.characters import quick_check
from arrowtok.engine.normalizers.charsmap import read_charsmap
from arrowtok.engine.unicode.normalization import CODE_POINTS
from arrowtok.engine.window import Seam
from arrowtok.kernels.normalize.graphemes import ATTACHES, HANGUL, PREPENDS, TAKES
from arrowtok.kernels.normalize.precompiled import apply_rules
from arrowtok.kernels.normalize.suspects import SUSPECT, if_suspect
from arrowtok.kernels.runtime.steps import Step


class Precompiled:
    name = "Precompiled"
    path = "kernel"

    def __init__(self, charsmap: bytes) -> None:
        keys, self._rules = read_charsmap(charsmap)
        grades = np.zeros(CODE_POINTS, np.uint8)
        grades[[ord(key[-1]) for key in keys]] = SUSPECT  # of "e\u0301", the rarer character
        self._check = quick_check(grades)
        self._rule_of = {key: rule for rule, key in enumerate(keys) if len(key) == 1}
        self._openers = frozenset(key[0] for key in keys if len(key) > 1)
        # A rule for a character that prepends would swallow whichever character came next.
        self._may_swallow = any(self._class(key[0]) & PREPENDS for key in keys)

    def step(self) -> Step:
        return if_suspect(self._check, apply_rules(self._rules), [])

    def carry(self, seam: Seam) -> Seam | None:
        left_class, right_class = map(self._class, seam)
        if (
            self._may_swallow
            or (left_class | right_class) & (ATTACHES | PREPENDS)
            or left_class >> TAKES & right_class & HANGUL
            or seam == ("\r", "\n")
            or seam.left == "\n"  # it may be the end of a "\r\n"
            or seam.right in self._openers
        ):
            return None
        left, right = map(self._image, seam)
        return Seam(left[-1], right[0]) if left and right else None

    def _class(self, character: str) -> int:
        return int(self._rules.grapheme_classes[ord(character)])

    def _image(self, character: str) -> str:
        rule, rules = self._rule_of.get(character), self._rules
        if rule is None:
            return character
        return rules.strings[rules.begins[rule] : rules.ends[rule]].tobytes().decode()
