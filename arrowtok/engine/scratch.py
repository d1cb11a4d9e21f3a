"""Runs steps on a worker's scratch memory, and grows it when they run out of room."""

import contextlib
import mmap
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from arrowtok.engine.regex.fallback import pop_callback_error
from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.runtime import steps
from arrowtok.kernels.runtime.scratch import HEADER, MAX_TEXT, TEXT_ROOM, TOP, NoRoomError
from arrowtok.kernels.runtime.steps import Step
from arrowtok.kernels.split.matches import SearchError

Result = TypeVar("Result")

MAX_TEXT_BYTES = (1 << 31) - 1024  # in a window, normalized too; positions are int32
FIRST_WORDS, KEPT_WORDS = 1 << 20, 1 << 23  # only the pages that are touched cost anything
_HUGE_PAGE = 2 << 20
_CACHE_LINE = 64


def zeros_in_huge_pages(words: int, touched: int | None = None) -> Int64s:
    """Allocates zeros, and touches the pages of the first `touched` words, or of all.

    Touching a fresh 4 KiB page can cost more than encoding it. The array is aligned, so that no
    slot straddles two cache lines and random reads seldom miss the TLB.
    """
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


class Scratch:
    """The memory that steps allocate from. Only one thread may use it at a time."""

    def __init__(self, words: int = FIRST_WORDS) -> None:
        self.words = zeros_in_huge_pages(words, touched=words // 4)
        self.words[TOP], self.words[MAX_TEXT] = HEADER, MAX_TEXT_BYTES

    def run(self, kernel: Callable[..., Result], *arguments: Any) -> Result:
        """Calls kernel(scratch, *arguments), and retries with more room until it succeeds."""
        while True:
            try:
                return kernel(self.words, *arguments)
            except NoRoomError:
                if self.words[TOP] > len(self.words):
                    self._resize(
                        max(2 * self.words.item(TOP), min(16 * len(self.words), KEPT_WORDS))
                    )
            except SearchError:
                raise pop_callback_error() from None
            self.words[TOP] = HEADER

    def shrink(self) -> None:
        """Frees the extra memory that a very long row needed."""
        self.words[TEXT_ROOM] = 0
        if len(self.words) > KEPT_WORDS:
            self._resize(FIRST_WORDS)

    def _resize(self, words: int) -> None:
        header, self.words = self.words[:HEADER], zeros_in_huge_pages(words, touched=0)
        self.words[:HEADER] = header


def call(step: Step, *arguments: Any) -> Any:
    """Calls a step once from Python, on a new scratch, and returns a copy of its result."""
    scratch = Scratch(1 << 12)
    return _copy_out(scratch.run(steps.call, step, *arguments))


def _copy_out(result: Any) -> Any:
    if isinstance(result, np.ndarray):
        copy = result.copy()
        copy.setflags(write=result.flags.writeable)
        return copy
    return type(result)(*map(_copy_out, result)) if isinstance(result, tuple) else result
