"""The normalizers that treat each character on its own."""

from arrowtok.engine.window import Seam
from arrowtok.kernels.normalize.rewrite import Rewrites, replace_characters
from arrowtok.kernels.runtime.steps import Step


class Rewrite:
    path = "kernel"

    def __init__(self, name: str, table: Rewrites, one_for_one: bool = False) -> None:
        self.name, self.one_for_one = name, one_for_one
        self._table = table

    def step(self) -> Step:
        return replace_characters(self._table)

    def carry(self, seam: Seam) -> Seam | None:
        left, right = map(self._image, seam)
        return Seam(left[-1], right[0]) if left and right else None

    def _image(self, character: str) -> str:
        _, starts, strings = self._table
        code = ord(character)
        if code + 1 >= len(starts):
            return character
        return strings[starts[code] : starts[code + 1]].tobytes().decode()
