"""Memory that is ready for use. Touching a fresh 4 KiB page can cost more than encoding it."""

import contextlib
import mmap

import numpy as np

from arrowtok.kernels.arrays import Int64s

_HUGE_PAGE = 2 << 20
_CACHE_LINE = 64


def zeros_in_huge_pages(words: int, touched: int | None = None) -> Int64s:
    """Aligned, so that no slot straddles two cache lines and random reads seldom miss the TLB."""
    if 8 * words >= _HUGE_PAGE and hasattr(mmap, "MADV_HUGEPAGE"):
        mapping = mmap.mmap(-1, 8 * words + _HUGE_PAGE, flags=mmap.MAP_PRIVATE)
        with contextlib.suppress(OSError):
            mapping.madvise(mmap.MADV_HUGEPAGE)
        memory, alignment = np.frombuffer(mapping, np.int64), _HUGE_PAGE
    else:
        memory, alignment = np.zeros(words + _CACHE_LINE // 8, np.int64), _CACHE_LINE
    start = -memory.ctypes.data % alignment // 8
    aligned = memory[start : start + words]
    aligned[: touched : mmap.PAGESIZE // 8] = 0
    return aligned
