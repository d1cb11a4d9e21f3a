"""A hash of each row. Outputs store these, so the function must never change."""

from arrowtok.kernels.arrays import Bytes, Int64s
from arrowtok.kernels.io.scanning import PREFETCH_BYTES
from arrowtok.kernels.memory import fold, load, load_word, multiply, prefetch, store, word_at
from arrowtok.kernels.runtime.decorators import inline, kernel

# Those of SplitMix64, as signed numbers.
_A = 0x9E3779B97F4A7C15 - (1 << 64)
_B, _C = 0xBF58476D1CE4E5B9 - (1 << 64), 0x94D049BB133111EB - (1 << 64)


@inline
def _start(offsets: Int64s, hashes: Int64s, row: int) -> tuple[int, int, int]:
    """Returns where a row begins and ends, and its first state."""
    at, stop = load(offsets, row), load(offsets, row + 1)
    return at, stop, load(hashes, row) ^ multiply(stop - at, _A)


@inline
def _mix_16(data: Bytes, at: int, state: int) -> int:
    return fold(load_word(data, at) ^ _B, load_word(data, at + 8) ^ _C ^ state)


@inline
def _finish(data: Bytes, offsets: Int64s, hashes: Int64s, row: int, at: int, state: int) -> None:
    """Mixes in a row's bytes from `at` on, and stores its hash."""
    stop = load(offsets, row + 1)
    while at + 16 <= stop:
        state, at = _mix_16(data, at, state), at + 16
    while at < stop:
        mask = (1 << 8 * (stop - at)) - 1 if stop - at < 8 else -1
        state, at = fold(word_at(data, at) & mask ^ _B, state ^ _C), at + 8
    if load(offsets, row) < stop:
        store(hashes, row, fold(state ^ _A, _B) | 1)


@kernel
def hash_rows(data: Bytes, offsets: Int64s, hashes: Int64s) -> None:
    """Mixes each row's bytes into its hash, which becomes odd. An empty row changes nothing.

    Each step of a row waits for the product of the last, so two rows advance together.
    """
    if not len(hashes):
        return
    row, (at, stop, state) = 0, _start(offsets, hashes, 0)
    for other in range(1, len(hashes)):
        other_at, other_stop, other_state = _start(offsets, hashes, other)
        for _ in range(min(stop - at, other_stop - other_at) >> 4):
            prefetch(data, other_at + PREFETCH_BYTES)
            state, at = _mix_16(data, at, state), at + 16
            other_state, other_at = _mix_16(data, other_at, other_state), other_at + 16
        if stop - at < 16:
            _finish(data, offsets, hashes, row, at, state)
            row, at, stop, state = other, other_at, other_stop, other_state
        else:
            _finish(data, offsets, hashes, other, other_at, other_state)
    _finish(data, offsets, hashes, row, at, state)
