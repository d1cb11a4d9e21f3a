"""A hash of each row. Outputs store these, so the function must never change."""

from arrowtok.kernels.arrays import Bytes, Int64s
from arrowtok.kernels.memory import fold, load, multiply, word_at
from arrowtok.kernels.runtime.decorators import kernel

# Those of SplitMix64, as signed numbers.
_A = 0x9E3779B97F4A7C15 - (1 << 64)
_B, _C = 0xBF58476D1CE4E5B9 - (1 << 64), 0x94D049BB133111EB - (1 << 64)


@kernel
def hash_rows(data: Bytes, offsets: Int64s, hashes: Int64s) -> None:
    """Mixes each row's bytes into its hash, which becomes odd. An empty row changes nothing."""
    for row in range(len(hashes)):
        at, stop = load(offsets, row), load(offsets, row + 1)
        if at < stop:
            state = hashes[row] ^ multiply(stop - at, _A)
            while at + 16 <= stop:
                state = fold(word_at(data, at) ^ _B, word_at(data, at + 8) ^ state ^ _C)
                at += 16
            while at < stop:
                mask = (1 << 8 * (stop - at)) - 1 if stop - at < 8 else -1
                state = fold(word_at(data, at) & mask ^ _B, state ^ _C)
                at += 8
            hashes[row] = fold(state ^ _A, _B) | 1
