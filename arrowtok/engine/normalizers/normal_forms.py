"""NFC, NFD, NFKC and NFKD."""

import numpy as np

from arrowtok.engine.normalizers.output import find_suspects, realigned
from arrowtok.engine.window import Seam, Window
from arrowtok.kernels.arrays import Bytes, Int32s, Int64s
from arrowtok.kernels.normalizing.normal_forms import CODE, DEPENDENT, normalize
from arrowtok.tables.normalizing.characters import quick_check
from arrowtok.tables.normalizing.normal_forms import normal_form


class NormalForm:
    path = "kernel"

    def __init__(self, name: str) -> None:
        self.name = name
        self._composed = name.endswith("C")
        self._form = normal_form(compatible="K" in name, composed=self._composed)
        self._check = quick_check(self._form.grades)

    def __call__(self, window: Window) -> Window:
        suspects = find_suspects(self._check, window)
        if suspects is None:
            return window

        def fill(out: Bytes, bounds: Int64s, counts: Int32s) -> int:
            items = np.empty(len(out), np.int32)
            return normalize(*window[:2], out, bounds, counts, self._form, suspects, items)

        return realigned(window, fill)

    def carry(self, seam: Seam) -> Seam | None:
        left_grade, right_grade = (self._form.grades[ord(character)] for character in seam)
        if (left_grade | right_grade) & DEPENDENT:
            return None
        left, right = map(self._decomposed, seam)
        if not self._composed:
            return Seam(left[-1], right[0])
        # A mark may follow, and turn the "e" on the right into an "é".
        if len(_row(self._form.pair_starts, self._form.seconds, right[0])):
            return None
        if not left_grade:
            return Seam(seam.left, right[0])
        return Seam(left, right[0]) if len(left) == 1 else None

    def _decomposed(self, character: str) -> str:
        items = _row(self._form.part_starts, self._form.parts, character)
        return "".join(chr(item & CODE) for item in items.tolist()) or character


def _row(starts: Int32s, values: Int32s, character: str) -> Int32s:
    code = ord(character)
    return values[starts[code] : starts[code + 1]] if code + 1 < len(starts) else values[:0]
