"""How a normalizing kernel hands back its text.

Each takes a Window's `text` and `bounds`, and rewrites only segments whose token is negative.
It fills `out` and new_bounds[1:], and returns the size of the new text, NO_ROOM or UNCHANGED.

Those that change little copy lazily: text[:copied] is dealt with, and has grown by `shift` bytes.
"""

from arrowtok.kernels.arrays import Bytes
from arrowtok.kernels.jit import inline
from arrowtok.kernels.memory import copy

NO_ROOM = -1  # call again with a larger `out`
UNCHANGED = -2  # the text stands as it is, and `out` holds nothing


@inline
def copy_rest(text: Bytes, copied: int, out: Bytes, shift: int) -> int:
    if not copied | shift:
        return UNCHANGED
    if len(text) + shift > len(out):
        return NO_ROOM
    copy(out, copied + shift, text, copied, len(text) - copied)
    return len(text) + shift
