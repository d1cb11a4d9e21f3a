"""How a normalizing kernel hands back its text.

Each starts with the arguments (text, bounds, tokens, out, new_bounds), and rewrites the segments
whose token is negative. It fills `out` and new_bounds[1:], and returns the size of the new text,
NO_ROOM or UNCHANGED.
"""

from arrowtok.kernels.arrays import Bytes
from arrowtok.kernels.jit import inline
from arrowtok.kernels.memory import copy

NO_ROOM = -1  # call again with a larger `out`
UNCHANGED = -2  # the text stands as it is, and `out` holds nothing


@inline
def copy_rest(text: Bytes, copied: int, out: Bytes, shift: int) -> int:
    """Ends a kernel that has dealt with text[:copied], and made it `shift` bytes longer."""
    if not copied | shift:
        return UNCHANGED
    if len(text) + shift > len(out):
        return NO_ROOM
    copy(out, copied + shift, text, copied, len(text) - copied)
    return len(text) + shift
