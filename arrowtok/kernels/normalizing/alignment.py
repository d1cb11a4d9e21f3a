r"""Offsets, kept the reference's way for the normalizers that merge or move characters.

It does not follow characters. It notes how many old characters each new one stands in for, and
deals the old origins out in order: "e", "\u0301", "x" to "é" (2), "x" (1) gives origins 0 and 2.
"""

from arrowtok.kernels.arrays import Bytes, Int32s, Int64s
from arrowtok.kernels.jit import kernel
from arrowtok.kernels.memory import load, store
from arrowtok.kernels.utf8 import character_length, is_continuation


@kernel
def deal_origins(
    text: Bytes, bounds: Int64s, origins: Int32s, out: Bytes, new_bounds: Int64s, counts: Int32s
) -> None:
    """Turns `counts`, given at each new character's first byte, into origins for every byte."""
    for segment in range(len(bounds) - 1):
        cursor, origin = load(bounds, segment), 0
        for position in range(load(new_bounds, segment), load(new_bounds, segment + 1)):
            if not is_continuation(load(out, position)):
                count = load(counts, position)
                # An inserted character is never first, and shares the origin before it.
                origin = load(origins, cursor - (count == 0))
                for _ in range(count):
                    cursor += character_length(load(text, cursor))
            store(counts, position, origin)
