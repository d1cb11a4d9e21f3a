"""Runs a syntax tree through the `regex` package, for what the automaton cannot do.

Nothing is left to that package's own Unicode tables, flags or anchors: every class is written out.
It tests a class range by range, so where it can, it searches the text's class numbers instead.
"""

import contextlib
import functools
import itertools
import threading
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from arrowtok.engine.regex.alphabet import Alphabet, TooComplexError
from arrowtok.engine.regex.characters import quote_pattern
from arrowtok.engine.regex.tree import (
    Atomic,
    Backreference,
    Capture,
    Choice,
    Look,
    Node,
    Repeat,
    Sequence,
    can_be_empty,
    descendants,
)
from arrowtok.engine.unicode.sets import CharSet
from arrowtok.errors import TokenizerError
from arrowtok.kernels.arrays import Bytes, Int64s, Text
from arrowtok.kernels.runtime.steps import Callback, Step
from arrowtok.kernels.split.matches import Spans, find_in_python
from arrowtok.util.messages import plural

# A segment's time limit, far beyond what a search takes unless it backtracks without end.
SECONDS, SECONDS_PER_CHARACTER = 20.0, 2e-5


_thread_state = threading.local()


def pop_callback_error() -> BaseException:
    """Returns the exception behind this thread's SearchError, which no step could pass on."""
    return vars(_thread_state).pop("failure", None) or KeyboardInterrupt()  # ctypes swallowed that


class Fallback:
    """A matcher that translates the syntax tree for the `regex` package. It holds the GIL."""

    def __init__(self, tree: Node, source: str) -> None:
        self._source, self._can_be_empty = source, can_be_empty(tree)
        self._alphabet = None
        if not any(isinstance(node, Backreference) for node in descendants(tree)):
            with contextlib.suppress(TooComplexError):
                self._alphabet = Alphabet(tree)
        self._translated = self._translate(tree)

    def finder(self) -> Step:
        return find_in_python(Callback(self._fill, Text, Int64s, Spans))

    def _fill(self, text: Text, bounds: Int64s, spans: Spans) -> None:
        try:
            for target, found in zip(spans, self.find(text, bounds), strict=True):
                target[: len(found)] = found
        except BaseException as error:
            # Its frames would hold views of memory that is about to be reused.
            _thread_state.failure = error.with_traceback(None)

    def find(self, text: Bytes, bounds: Int64s) -> tuple[Int64s, Int64s, Int64s]:
        characters = str(text.data, "utf-8")
        if self._alphabet:
            codes = np.frombuffer(characters.encode("utf-32-le"), np.int32)
            characters = self._alphabet.classify(codes).tobytes().decode("latin-1")
        places = np.append(np.flatnonzero(text & 0xC0 != 0x80), len(text))
        cuts = np.searchsorted(places, bounds)
        edges: list[int] = []
        first = [0]
        try:
            for begin, end in itertools.pairwise(cuts.tolist()):
                if begin < end:
                    edges += itertools.chain.from_iterable(self._spans(characters[begin:end]))
                first.append(len(edges) // 2)
        except (TimeoutError, MemoryError):
            raise TokenizerError(
                f"the pattern {quote_pattern(self._source)} backtracks too much on a text of "
                f"{plural(end - begin, 'character')}; simplify its nested repeats, or use "
                "shorter rows"
            ) from None
        spans = np.array(edges, np.int64).reshape(-1, 2).T + np.repeat(cuts[:-1], np.diff(first))
        return places[spans[0]], places[spans[1]], np.array(first, np.int64)

    def _spans(self, segment: str) -> Iterator[tuple[int, int]]:
        compiled = _compile(self._translated)
        limit = SECONDS + SECONDS_PER_CHARACTER * len(segment)
        if not self._can_be_empty:
            yield from (found.span() for found in compiled.finditer(segment, timeout=limit))
            return
        # After an empty match the reference moves on a character, where finditer would try again.
        deadline, position, last_end = time.process_time() + limit, 0, -1
        while position <= len(segment):
            left = max(deadline - time.process_time(), 1e-9)
            if not (found := compiled.search(segment, position, timeout=left)):
                return
            begin, end = found.span()
            if end != last_end:
                yield begin, end
            position, last_end = end + (begin == end), end

    def _translate(self, node: Node) -> str:
        match node:
            case CharSet():
                return self._translate_set(node)
            case Sequence(items):
                return "".join(map(self._translate, items))
            case Choice(items):
                return f"(?:{'|'.join(map(self._translate, items))})"
            case Repeat(item, min_count, max_count, lazy):
                counts = f"{min_count},{'' if max_count is None else max_count}"
                return f"(?:{self._translate(item)}){{{counts}}}{'?' if lazy else ''}"
            case Atomic(item):
                return f"(?>{self._translate(item)})"
            case Look(item, behind, negated):
                return f"(?{'<' if behind else ''}{'!' if negated else '='}{self._translate(item)})"
            case Capture(item, number):
                return f"(?P<group{number}>{self._translate(item)})"
            case Backreference(number):
                return f"(?P=group{number})"

    def _translate_set(self, members: CharSet) -> str:
        if self._alphabet:
            members = CharSet.of(map(chr, self._alphabet.classes_in[members]))
        ranges = "".join(rf"\U{first:08x}-\U{last:08x}" for first, last in members.ranges)
        return f"[{ranges}]" if ranges else "(?!)"


@functools.lru_cache(maxsize=64)
def _compile(translated: str) -> Any:
    import regex

    return regex.compile(translated)
