"""`arrowtok.BatchSampler`: shuffled batches that depend only on a seed, an epoch and a step."""

import hashlib
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from arrowtok.errors import InputError, InputTypeError

ROUNDS = 8
MIN_HALF_BITS = 4  # a smaller Feistel network is visibly biased
INDEXES_AT_ONCE = 1 << 15
MAX_SIZE = 1 << 62
_MINIMUMS = {"size": 0, "batch_size": 1, "seed": -MAX_SIZE << 1, "world_size": 1}


@dataclass(frozen=True)
class BatchSampler:
    """Yields one rank's part of each global batch of one epoch, as a list of indexes below `size`.

    `batch_size` is that of the global batch, which is the same on any number of ranks. To resume,
    pass the number of steps that this epoch has had as `start_step`. Samples that do not fill a
    last batch are left out of this epoch. Pass it to a DataLoader as `batch_sampler`.
    """

    size: int
    batch_size: int
    _: KW_ONLY
    seed: int = 0
    epoch: int = 0
    start_step: int = 0
    rank: int = 0
    world_size: int = 1

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, Integral) or isinstance(value, bool):
                raise InputTypeError(f"{name}={value!r:.60} is not allowed; it takes an integer")
            if int(value) < (minimum := _MINIMUMS.get(name, 0)):
                raise InputError(f"{name}={value} is not allowed; it is at least {minimum}")
            object.__setattr__(self, name, int(value))
        if not self.batch_size <= self.size <= MAX_SIZE:
            raise InputError(
                f"size={self.size} must be between batch_size={self.batch_size} and 2**62; "
                "pass the number of samples, and a batch that they can fill"
            )
        if self.rank >= self.world_size:
            raise InputError(f"rank={self.rank} must be below world_size={self.world_size}")
        if self.batch_size % self.world_size:
            raise InputError(
                f"batch_size={self.batch_size} is the global batch, which {self.world_size} ranks "
                "cannot share equally; choose a world_size that divides it"
            )
        if self.start_step > self.steps:
            raise InputError(
                f"start_step={self.start_step} is beyond the {self.steps:,} steps of an epoch; "
                f"use epoch, start_step = divmod(step, {self.steps})"
            )

    @property
    def steps(self) -> int:
        """The number of batches in a whole epoch."""
        return self.size // self.batch_size

    def __len__(self) -> int:
        return self.steps - self.start_step

    def __iter__(self) -> Iterator[list[int]]:
        share = self.batch_size // self.world_size
        within = np.arange(self.rank * share, (self.rank + 1) * share)
        digest = hashlib.shake_128(f"{self.seed} {self.epoch}".encode()).digest(8 * ROUNDS)
        keys, at_once = np.frombuffer(digest, "<u8"), max(1, INDEXES_AT_ONCE // share)
        for first in range(self.start_step, self.steps, at_once):
            steps = np.arange(first, min(first + at_once, self.steps))
            positions = (steps[:, None] * self.batch_size + within).ravel().astype(np.uint64)
            yield from _permute(positions, self.size, keys).reshape(-1, share).tolist()


def _permute(
    positions: NDArray[np.uint64], size: int, keys: NDArray[np.uint64]
) -> NDArray[np.uint64]:
    """Maps positions through a permutation of range(size), without a table, so any step is cheap.

    A Feistel network permutes a power of four. It is applied again until the value is in range.
    """
    bits = np.uint64(max(MIN_HALF_BITS, ((size - 1).bit_length() + 1) // 2))
    mask, pending = np.uint64((1 << int(bits)) - 1), np.arange(len(positions))
    while len(pending):
        left, right = positions[pending] >> bits, positions[pending] & mask
        for key in keys:
            mixed = (right ^ key) * np.uint64(0xBF58476D1CE4E5B9)
            mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0x94D049BB133111EB)
            left, right = right, left ^ (mixed >> (np.uint64(64) - bits))
        positions[pending] = values = (left << bits) | right
        pending = pending[values >= np.uint64(size)]
    return positions
