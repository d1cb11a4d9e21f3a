"""A window on its way to being pieces."""

from typing import Literal, NamedTuple, Protocol

import numpy as np

from arrowtok.engine.window import Seam, Window
from arrowtok.kernels.arrays import Bitmap, Int32s, Int64s
from arrowtok.kernels.bitmaps import new_bitmap, set_bits
from arrowtok.kernels.emit import Layout
from arrowtok.kernels.pieces import Pieces
from arrowtok.kernels.positions import OVERHANG, list_bits, rank_bits

PARTED: Literal["parted"] = "parted"


class Divided(NamedTuple):
    """Splitters also run over the segments that are added tokens; nothing reads their pieces."""

    window: Window
    starts: Bitmap  # where each piece starts, and the end of the text
    removed: Bitmap | None = None  # the bytes of the pieces that were thrown away

    @classmethod
    def by_segment(cls, window: Window) -> "Divided":
        starts = new_bitmap(len(window.text))
        set_bits(starts, window.bounds)
        return cls(window, starts)

    def pieces(self) -> tuple[Pieces, Layout]:
        text, bounds, tokens, rows, _ = self.window
        if self.removed is None:
            edges, firsts = _listed(self.starts, bounds)
            return Pieces(text, edges[:-1], edges[1:]), Layout(firsts, tokens, rows)
        begins, firsts = _listed(self.starts & ~self.removed, bounds)
        after_removed = self.removed << 1
        after_removed[1:] |= self.removed[:-1] < 0
        ends, _ = _listed(self.starts & ~after_removed, bounds)
        return Pieces(text, begins[:-1], ends[1 : len(begins)]), Layout(firsts, tokens, rows)


def _listed(bitmap: Bitmap, bounds: Int64s) -> tuple[Int32s, Int64s]:
    """The set bits before the last bound and one entry more; how many come before each bound."""
    ranks = np.empty(len(bounds), np.int64)
    rank_bits(bitmap, bounds, ranks)
    count = int(ranks[-1]) + 1
    positions = np.empty(count + OVERHANG, np.int32)
    list_bits(bitmap, positions)
    return positions[:count], ranks


class PreTokenizer(Protocol):
    name: str
    path: str

    def __call__(self, divided: Divided) -> Divided: ...

    def carry(self, seam: Seam) -> Seam | Literal["parted"] | None:
        """What becomes of a seam inside a piece, whatever text surrounds it.

        PARTED if a piece always ends there; the seam if none ever does; in both cases only when
        neither side can change how the other is split. Otherwise None.
        """
