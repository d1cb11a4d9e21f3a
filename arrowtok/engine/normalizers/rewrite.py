"""The normalizers that treat each character on its own."""

from arrowtok.engine.normalizers.output import rewritten
from arrowtok.engine.window import Seam, Window
from arrowtok.kernels.normalizing.rewrite import Rewrites, rewrite, rewrite_origins


class Rewrite:
    path = "kernel"

    def __init__(self, name: str, table: Rewrites) -> None:
        self.name = name
        self._table = table

    def __call__(self, window: Window) -> Window:
        table = self._table
        new = rewritten(window, lambda out, bounds, _: rewrite(*window[:3], out, bounds, table))
        if len(new.origins):
            rewrite_origins(*window[:3], window.origins, table.starts, new.origins)
        return new

    def carry(self, seam: Seam) -> Seam | None:
        left, right = map(self._image, seam)
        return Seam(left[-1], right[0]) if left and right else None

    def _image(self, character: str) -> str:
        _, starts, strings = self._table
        code = ord(character)
        if code + 1 >= len(starts):
            return character
        return strings[starts[code] : starts[code + 1]].tobytes().decode()
