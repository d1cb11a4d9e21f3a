"""From a bitmap of matched bytes to the places where pieces start."""

from arrowtok.kernels.arrays import Bitmap, Bytes
from arrowtok.kernels.bitmaps import get_bit, set_bit, shifted_in
from arrowtok.kernels.jit import kernel
from arrowtok.kernels.memory import between, block_at, lowest_bit, shift_right, without_lowest_bit
from arrowtok.kernels.utf8 import character_length

UNLIMITED = 0


@kernel
def mark_runs(text: Bytes, inside: Bitmap, walls: Bitmap, most: int, edges: Bitmap) -> None:
    """`[set]{1,most}`: marks both ends of each run of `inside`, and every `most` characters."""
    earlier = 0
    for index in range(len(inside)):
        members = inside[index]
        after_member = shifted_in(members, earlier)
        earlier = members
        edges[index] |= members ^ after_member
        if most == 1:
            edges[index] |= members & ~between(block_at(text, index << 6), 0x80, 0xBF)
        elif most != UNLIMITED:
            # Only a run that reaches its byte number `most` needs counting.
            gaps_ahead = shift_right(~members, most) if most < 64 else 0
            long_runs = members & (~after_member | walls[index]) & ~gaps_ahead
            while long_runs:
                position, count = (index << 6) + lowest_bit(long_runs), 0
                long_runs = without_lowest_bit(long_runs)
                while get_bit(inside, position) and (count == 0 or not get_bit(walls, position)):
                    if count % most == 0:
                        set_bit(edges, position)
                    position += character_length(text[position])
                    count += 1


@kernel
def join(inside: Bitmap, walls: Bitmap, left: bool, right: bool, edges: Bitmap) -> None:
    """Erases each edge whose two sides are matched or not as `left` and `right` say."""
    earlier = 0
    for index in range(len(inside)):
        on_left, on_right = shifted_in(inside[index], earlier), inside[index]
        earlier = on_right
        joined = (on_left if left else ~on_left) & (on_right if right else ~on_right)
        edges[index] &= ~joined | walls[index]
