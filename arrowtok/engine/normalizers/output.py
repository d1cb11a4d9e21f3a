"""Runs a normalizing kernel: finds it room, and makes a window of what it wrote."""

from collections.abc import Callable

import numpy as np

from arrowtok.engine.window import UNTRACED, Window
from arrowtok.errors import InputError
from arrowtok.kernels.arrays import Bitmap, Bytes, Int32s, Int64s, frozen
from arrowtok.kernels.bitmaps import new_bitmap
from arrowtok.kernels.normalizing.alignment import deal_origins
from arrowtok.kernels.normalizing.output import NO_ROOM, UNCHANGED
from arrowtok.kernels.normalizing.suspects import QuickCheck, mark_suspects

MAX_BYTES = 1 << 32
_SLACK = 256

# Takes (out, new_bounds, notes) and returns what the kernel does. `notes` is empty unless the
# window is traced; then it has a 1 for each byte of `out`, and becomes the new origins.
Fill = Callable[[Bytes, Int64s, Int32s], int]


def rewritten(window: Window, fill: Fill) -> Window:
    # Pages that are never touched cost nothing, and doubling keeps the attempts linear in all.
    room = 2 * len(window.text) + _SLACK
    while True:
        out, bounds = np.empty(room, np.uint8), np.empty(len(window.bounds), np.int64)
        bounds[0] = 0
        notes = np.ones(room, np.int32) if len(window.origins) else UNTRACED
        size = fill(out, bounds, notes)
        if size == UNCHANGED:
            return window
        if size != NO_ROOM:
            return Window(frozen(out[:size]), bounds, window.tokens, window.rows, notes[:size])
        if room >= MAX_BYTES:
            raise InputError(
                f"The tokenizer's normalizer turns {len(window.text):,} bytes of text into more "
                f"than {MAX_BYTES >> 30} GiB. Divide the longest rows."
            )
        room = min(2 * room, MAX_BYTES)


def realigned(window: Window, fill: Fill) -> Window:
    """Like `rewritten`, for a kernel whose notes are counts for `deal_origins`."""
    new = rewritten(window, fill)
    if new is not window and len(new.origins):
        deal_origins(window.text, window.bounds, window.origins, new.text, new.bounds, new.origins)
    return new


def find_suspects(check: QuickCheck, window: Window) -> Bitmap | None:
    suspects = new_bitmap(len(window.text))
    return suspects if mark_suspects(*check, *window[:3], suspects) else None
