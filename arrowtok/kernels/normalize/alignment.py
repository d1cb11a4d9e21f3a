r"""Aligns offsets as the reference does, for the normalizers that merge or move characters.

The reference does not follow characters. It notes how many old characters each new one stands in
for, and deals the old origins out in order: "e", "\u0301", "x" to "é" (2), "x" (1) gives origins 0
and 2.
"""

from arrowtok.kernels.arrays import Bytes, Int32s, Int64s
from arrowtok.kernels.encode.stages import Window
from arrowtok.kernels.memory import load, store
from arrowtok.kernels.normalize.output import finish_output, new_output
from arrowtok.kernels.runtime.decorators import routine
from arrowtok.kernels.runtime.scratch import Scratch
from arrowtok.kernels.utf8 import character_length, is_continuation


@routine
def new_counting_output(scratch: Scratch, window: Window) -> tuple[Bytes, Int64s, Int32s]:
    """Allocates a normalizer's output, with a count of old characters in place of each origin.

    The counts start as ones, and the normalizer corrects them at the first bytes of characters.
    """
    out, bounds, counts = new_output(scratch, window)
    for index in range(len(counts)):
        store(counts, index, 1)
    return out, bounds, counts


@routine
def realign(
    scratch: Scratch, window: Window, size: int, out: Bytes, bounds: Int64s, counts: Int32s
) -> Window:
    """Turns the counts into an origin for every byte, and returns the new window."""
    for segment in range(len(bounds) - 1 if size > 0 and len(counts) else 0):
        cursor, origin = load(window.bounds, segment), 0
        for position in range(load(bounds, segment), load(bounds, segment + 1)):
            if not is_continuation(load(out, position)):
                count = load(counts, position)
                # An inserted character is never first, and shares the origin before it.
                origin = load(window.origins, cursor - (count == 0))
                for _ in range(count):
                    cursor += character_length(load(window.text, cursor))
            store(counts, position, origin)
    return finish_output(scratch, window, size, out, bounds, counts)
