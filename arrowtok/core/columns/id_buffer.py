"""The memory that kernels fill with ids, and that then becomes an Arrow column."""

import numpy as np
import pyarrow as pa

from arrowtok.kernels.arrays import Int32s

MARGIN = 1.12  # over the estimate, since growing copies everything
ESTIMATE_WEIGHT = 32 << 10  # the first estimate counts as much as this many bytes of seen text
MOST_AT_FIRST = 1 << 26  # ids; an estimate is trusted this far, and then by steps of MOST_GROWTH
MOST_GROWTH = 8
MOST_PINNED = 1.25  # memory that a result holds, over what it uses

SURE_BYTES, SPARE = 64 << 10, 32  # this much text has room for an id a byte, whatever the estimate
POOLED_IDS = 1 << 18


def _allocated(length: int) -> Int32s:
    """Arrow's pool keeps large blocks for the next call, where malloc gives back their pages."""
    if length < POOLED_IDS:
        return np.empty(length, np.int32)
    return np.frombuffer(pa.allocate_buffer(4 * length), np.int32)


class IdBuffer:
    def __init__(self, size: int, expected_ids: float) -> None:
        """For `size` bytes of text."""
        self.used, self.size = 0, size
        length = min(int(expected_ids * MARGIN), MOST_AT_FIRST) + min(size, SURE_BYTES) + SPARE
        self.array = _allocated(length)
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
            at_least + int(left * rate * MARGIN), max(MOST_GROWTH * at_least, MOST_AT_FIRST)
        )
        self.array = self._copy(max(length, len(self.array) * 9 // 8))

    def finish(self) -> Int32s:
        if len(self.array) > self.used * MOST_PINNED:
            return self.array[: self.used].copy()
        return self.array[: self.used]

    def _copy(self, length: int) -> Int32s:
        array = _allocated(length)
        array[: self.used] = self.array[: self.used]
        return array
