"""A uniform shuffle that depends on its seed alone. NumPy does not promise that of its own."""

from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.memory import add, multiply, shift_right
from arrowtok.kernels.runtime.decorators import inline, kernel

# Those of SplitMix64, as signed numbers.
_STEP = 0x9E3779B97F4A7C15 - (1 << 64)
_FIRST, _SECOND = 0xBF58476D1CE4E5B9 - (1 << 64), 0x94D049BB133111EB - (1 << 64)


@inline
def _mix(state: int) -> int:
    state = multiply(state ^ shift_right(state, 30), _FIRST)
    state = multiply(state ^ shift_right(state, 27), _SECOND)
    return state ^ shift_right(state, 31)


@kernel
def shuffle(items: Int64s, state: int) -> None:
    """Runs a Fisher-Yates shuffle in place. With 63 random bits, the modulo bias is negligible."""
    for last in range(len(items) - 1, 0, -1):
        state = add(state, _STEP)
        other = shift_right(_mix(state), 1) % (last + 1)
        items[last], items[other] = items[other], items[last]
