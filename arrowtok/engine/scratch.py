"""Runs steps on a worker's scratch memory, and mends whatever stops them."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from arrowtok.engine.pages import zeros_in_huge_pages
from arrowtok.engine.regex.fallback import last_failure
from arrowtok.kernels.runtime import steps
from arrowtok.kernels.runtime.scratch import HEADER, MOST_TEXT, TEXT_ROOM, TOP, NoRoomError
from arrowtok.kernels.runtime.steps import Step
from arrowtok.kernels.split.matches import SearchError

Result = TypeVar("Result")

MAX_TEXT_BYTES = (1 << 31) - 1024  # in a window, normalized too; positions are int32
FIRST_WORDS, KEPT_WORDS = 1 << 20, 1 << 23  # only the pages that are touched cost anything


class Scratch:
    """For one thread at a time."""

    def __init__(self, words: int = FIRST_WORDS) -> None:
        self.words = zeros_in_huge_pages(words, touched=words // 4)
        self.words[TOP], self.words[MOST_TEXT] = HEADER, MAX_TEXT_BYTES

    def run(self, kernel: Callable[..., Result], *arguments: Any) -> Result:
        """Calls kernel(scratch, *arguments) until it gets through."""
        while True:
            try:
                return kernel(self.words, *arguments)
            except NoRoomError:
                if self.words[TOP] > len(self.words):
                    self._resize(
                        max(2 * self.words.item(TOP), min(16 * len(self.words), KEPT_WORDS))
                    )
            except SearchError:
                raise last_failure() from None
            self.words[TOP] = HEADER

    def shrink(self) -> None:
        """Gives back what a very long row needed."""
        self.words[TEXT_ROOM] = 0
        if len(self.words) > KEPT_WORDS:
            self._resize(FIRST_WORDS)

    def _resize(self, words: int) -> None:
        header, self.words = self.words[:HEADER], zeros_in_huge_pages(words, touched=0)
        self.words[:HEADER] = header


def call(step: Step, *arguments: Any) -> Any:
    """One call of a step from Python, as for building tables."""
    scratch = Scratch(1 << 12)
    return _copied(scratch.run(steps.call, step, *arguments))


def _copied(result: Any) -> Any:
    if isinstance(result, np.ndarray):
        copy = result.copy()
        copy.setflags(write=result.flags.writeable)
        return copy
    return type(result)(*map(_copied, result)) if isinstance(result, tuple) else result
