"""The memory that kernels fill with ids, and that then becomes an Arrow column."""

import numpy as np
import pyarrow as pa

from arrowtok.kernels.arrays import Int32s

MARGIN = 1.08  # over the estimate, since growing copies everything
HEADROOM = 4096  # ids that a kernel wants beyond those it writes
MOST_AT_FIRST = 1 << 26  # ids; an estimate is trusted this far before any text has borne it out
MOST_GROWTH = 8
MOST_PINNED = 1.25  # memory that a result holds, over what it uses


def allocate(length: int) -> Int32s:
    """From Arrow's pool, which reuses pages that the system allocator would fault in anew."""
    return np.frombuffer(pa.allocate_buffer(4 * length), np.int32)


class IdBuffer:
    def __init__(self, size: int, expected_ids: float) -> None:
        """For `size` bytes of text."""
        self.array = allocate(min(int(expected_ids * MARGIN), MOST_AT_FIRST) + HEADROOM)
        self.used = 0
        self.size = size
        self.bytes_later = size  # text that the running call of the engine knows nothing of

    def grow(self, at_least: int, bytes_left: int, pending: int = 0) -> None:
        """Makes room for `at_least` ids, and for the remaining text at the rate seen so far.

        `pending` ids have been made from text that is no longer left, but are not yet in the array.
        """
        if at_least <= len(self.array):
            return
        left = max(bytes_left + self.bytes_later, 0)
        made = self.used + pending
        expected = made + left * MARGIN * made / max(self.size - left, 1)
        length = max(min(int(expected), MOST_GROWTH * at_least), at_least + at_least // 8)
        self.array = self._copy(length + HEADROOM)

    def finish(self) -> Int32s:
        if len(self.array) > self.used * MOST_PINNED:
            self.array = self._copy(self.used)
        return self.array[: self.used]

    def _copy(self, length: int) -> Int32s:
        array = allocate(length)
        array[: self.used] = self.array[: self.used]
        return array
