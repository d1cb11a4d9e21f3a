"""NFC, NFD, NFKC and NFKD."""

from arrowtok.engine.normalizers.characters import quick_check
from arrowtok.engine.normalizers.normal_form_tables import normal_form
from arrowtok.engine.window import Seam
from arrowtok.kernels.arrays import Int32s
from arrowtok.kernels.normalize.normal_forms import CODE, DEPENDENT, normalize
from arrowtok.kernels.normalize.suspects import if_suspect
from arrowtok.kernels.runtime.steps import Step


class NormalForm:
    path = "kernel"

    def __init__(self, name: str) -> None:
        self.name = name
        self._composed = name.endswith("C")
        self._form = normal_form(compatible="K" in name, composed=self._composed)
        self._check = quick_check(self._form.grades)

    def step(self) -> Step:
        return if_suspect(self._check, normalize(self._form), [])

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
