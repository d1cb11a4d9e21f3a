"""The calling convention of the normalizing routines.

Each routine takes a Window's `text` and `bounds`, and rewrites only segments whose token is
negative. It fills `out` and new_bounds[1:], and returns the size of the new text, NO_ROOM or
UNCHANGED.

Routines that change little copy lazily: text[:copied] is dealt with, and has grown by `shift`
bytes.
"""

import numpy as np

from arrowtok.kernels.arrays import Bytes, Int32s, Int64s
from arrowtok.kernels.encode.stages import Window
from arrowtok.kernels.memory import copy, load, store
from arrowtok.kernels.runtime.decorators import inline, routine
from arrowtok.kernels.runtime.scratch import (
    MAX_TEXT,
    TEXT_ROOM,
    NoRoomError,
    Scratch,
    TooLongError,
    empty,
    read_only,
    throw,
)

NO_ROOM = -1  # it needs a larger `out`
UNCHANGED = -2  # the text stands as it is, and `out` holds nothing
_SLACK = 256


@routine
def new_output(scratch: Scratch, window: Window) -> tuple[Bytes, Int64s, Int32s]:
    """Allocates (out, new_bounds, new_origins). The last is empty unless offsets are wanted."""
    room = max(2 * len(window.text) + _SLACK, load(scratch, TEXT_ROOM))
    room = min(room, load(scratch, MAX_TEXT))
    bounds = empty(scratch, len(window.bounds), np.int64)
    store(bounds, 0, 0)
    origins = empty(scratch, room if len(window.origins) else 0, np.int32)
    return empty(scratch, room, np.uint8), bounds, origins


@routine
def finish_output(
    scratch: Scratch, window: Window, size: int, out: Bytes, bounds: Int64s, origins: Int32s
) -> Window:
    """Returns the window that a routine's output makes, or raises if it needs more room."""
    if size == UNCHANGED:
        return window
    if size != NO_ROOM:
        return Window(read_only(out[:size]), bounds, window.tokens, window.rows, origins[:size])
    if len(out) == load(scratch, MAX_TEXT):
        throw(TooLongError)
    store(scratch, TEXT_ROOM, 2 * len(out))  # doubling keeps the attempts linear in all
    throw(NoRoomError)
    return window


@inline
def copy_rest(text: Bytes, copied: int, out: Bytes, shift: int) -> int:
    """Copies the text after the last change. Returns the new size, UNCHANGED or NO_ROOM."""
    if not copied | shift:
        return UNCHANGED
    if len(text) + shift > len(out):
        return NO_ROOM
    copy(out, copied + shift, text, copied, len(text) - copied)
    return len(text) + shift
