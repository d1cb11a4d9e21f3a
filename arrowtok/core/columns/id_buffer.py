"""The memory that kernels fill with ids, and that then becomes an Arrow column."""

import math

import numpy as np
import pyarrow as pa

from arrowtok.kernels.arrays import Int32s

MARGIN = 1.12  # over the estimate, since growing copies everything
ESTIMATE_WEIGHT = 32 << 10  # the first estimate counts as much as this many bytes of seen text
MAX_INITIAL_IDS = 1 << 26  # an estimate is trusted this far, and then by steps of MAX_GROWTH
MAX_GROWTH = 8
MAX_OVERALLOCATION = 1.25  # memory that a result holds, over what it uses

SURE_BYTES, SPARE = 64 << 10, 32  # this much text has room for an id a byte, whatever the estimate
POOLED_IDS = 1 << 18


def _allocate(length: int) -> Int32s:
    """Takes large arrays from Arrow's pool, which reuses them, where malloc returns their pages."""
    if length < POOLED_IDS:
        return np.empty(length, np.int32)
    return np.frombuffer(pa.allocate_buffer(4 * length), np.int32)


class IdBuffer:
    """A growing array for the ids of `size` bytes of text. The first `used` are filled."""

    def __init__(self, size: int, expected_ids: float, trusted_bytes: float = math.inf) -> None:
        """Makes room for the ids of `trusted_bytes` at most. Their rate then sizes the rest."""
        self.used, self.size = 0, size
        first_ids = expected_ids if size <= trusted_bytes else expected_ids * trusted_bytes / size
        length = min(int(first_ids * MARGIN), MAX_INITIAL_IDS) + min(size, SURE_BYTES) + SPARE
        self.array = _allocate(length)
        self.bytes_later = size  # text that the running call of the engine knows nothing of
        self._expected_rate = expected_ids / max(size, 1)

    def grow(self, at_least: int, bytes_left: int) -> None:
        """Makes room for `at_least` ids, and for the remaining text at the rate seen so far."""
        if at_least <= len(self.array):
            return
        left = max(bytes_left + self.bytes_later, 0)
        weighed_ids = at_least + self._expected_rate * ESTIMATE_WEIGHT
        rate = weighed_ids / (max(self.size - left, 0) + ESTIMATE_WEIGHT)
        length = min(
            at_least + int(left * rate * MARGIN), max(MAX_GROWTH * at_least, MAX_INITIAL_IDS)
        )
        larger = _allocate(max(length, len(self.array) * 9 // 8))
        larger[: self.used] = self.array[: self.used]
        self.array = larger

    def finish(self) -> Int32s:
        """Returns the ids, as a copy if a view would keep too much unused memory alive."""
        if len(self.array) > self.used * MAX_OVERALLOCATION:
            return self.array[: self.used].copy()
        return self.array[: self.used]
