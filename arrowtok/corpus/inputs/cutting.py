"""Finds where records begin and end in a stretch of text."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from arrowtok.corpus.inputs.source import Positions

NEWLINE = ord("\n")
SEARCH_BYTES = 96 << 10  # a larger mask would be made of fresh pages each time
_FILLED = re.compile(rb"[^\s\x1a]")  # DOS programs end a file with 0x1a
_IS_BLANK = np.array([not _FILLED.match(bytes([byte])) for byte in range(256)])


class Cut(NamedTuple):
    starts: Positions
    stops: Positions
    used: int  # what follows is the beginning of another record
    problems: Mapping[int, str] = MappingProxyType({})  # by the start of a record
    breaks: Positions | None = None  # where the used bytes have line breaks, if that is known

    @classmethod
    def of(cls, spans: Sequence[tuple[int, int]], used: int) -> "Cut":
        starts, stops = np.array(spans, np.int64).reshape(-1, 2).T
        return cls(starts, stops, used)

    def after(self, start: int) -> "Cut":
        kept = self.starts > start
        return self._replace(starts=self.starts[kept], stops=self.stops[kept])

    def filled(self, data: bytes) -> "Cut":
        """Without the blank records."""
        if not data:
            return Cut.of([], 0)
        content = np.frombuffer(data, np.uint8)
        first, last = (content.take(at, mode="clip") for at in (self.starts, self.stops - 1))
        lengths = self.stops - self.starts
        is_doubtful = _IS_BLANK[first] & _IS_BLANK[last]
        kept = lengths > 2 * is_doubtful
        for index in np.flatnonzero(kept & is_doubtful).tolist():
            kept[index] = bool(_FILLED.search(data, self.starts[index], self.stops[index]))
        return self._replace(starts=self.starts[kept], stops=self.stops[kept])


class Cutter(ABC):
    is_by_line = False  # reading can begin after any line break
    is_whole_file = False
    can_resume = False  # after a record that is too long to keep
    counts_rows = False  # a line number alone may not tell the records apart

    @abstractmethod
    def cut(self, data: bytes, is_last: bool) -> Cut:
        """The data begins with a record."""

    def fault(self, rest: bytes) -> str | None:
        """What is wrong with a file that leaves this unused."""
        return None

    def droppable(self, data: bytes) -> int:
        """How much of an unfinished record can go without hiding its end."""
        return len(data)


class Lines(Cutter):
    """Each record includes its line break."""

    is_by_line = can_resume = True

    def cut(self, data: bytes, is_last: bool) -> Cut:
        breaks = line_breaks(data, len(data))
        bounds = np.concatenate([[0], breaks + 1, np.full(int(is_last), len(data))])
        return Cut(bounds[:-1], bounds[1:], int(bounds[-1]), breaks=breaks)


class WholeFile(Cutter):
    is_whole_file = can_resume = True

    def cut(self, data: bytes, is_last: bool) -> Cut:
        return Cut.of([(0, len(data))], len(data)) if is_last else Cut.of([], 0)


class Separated(Cutter):
    can_resume = True

    def __init__(self, separator: bytes) -> None:
        """`separator` is a regular expression."""
        self._separator = re.compile(separator)

    def cut(self, data: bytes, is_last: bool) -> Cut:
        spans, start = [], 0
        for match in self._separator.finditer(data):
            spans.append((start, match.start()))
            start = match.end()
        if is_last:
            return Cut.of([*spans, (start, len(data))], len(data))
        return Cut.of(spans, start)

    def droppable(self, data: bytes) -> int:
        return max(len(data) - len(self._separator.pattern), 0)


class JsonValues(Cutter):
    """The elements of an array, or objects that follow one another over many lines."""

    counts_rows = True
    _QUOTE = ord('"')
    _STEPS = np.zeros(256, np.int64)
    _STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
    _MARKS = bytes(byte in b'"[]{},' for byte in range(256))

    def __init__(self, is_array: bool) -> None:
        self._is_array = is_array
        self._depth = 0  # where the data begins

    def cut(self, data: bytes, is_last: bool) -> Cut:
        places, marks = self._structure(data)
        steps = self._STEPS[marks]
        depths = self._depth + np.cumsum(steps)
        is_end = (depths == 0) & (steps < 0)
        if self._is_array:
            is_end |= (depths == 1) & (steps >= 0)  # the opening bracket, or a comma
        ends = places[is_end]
        bounds = np.append(0, ends + 1)
        used = int(bounds[-1])
        self._depth = int(depths[is_end][-1]) if len(ends) else self._depth
        starts = [_first_filled(data, start) for start in bounds[:-1].tolist()]
        return Cut(np.array(starts, np.int64), ends + (not self._is_array), used)

    def fault(self, rest: bytes) -> str | None:
        if self._depth or _FILLED.search(rest):
            return "the JSON is cut off, or a quote or a bracket from here on is not closed"
        return None

    def _structure(self, data: bytes) -> tuple[Positions, np.ndarray]:
        """The brackets and commas that are outside strings."""
        content = np.frombuffer(data, np.uint8)
        unescaped = data.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b'\\"' in data else data
        places = np.flatnonzero(np.frombuffer(unescaped.translate(self._MARKS), bool))
        is_quote = content[places] == self._QUOTE
        places = places[~(np.logical_xor.accumulate(is_quote) | is_quote)]
        return places, content[places]


def line_breaks(data: bytes, stop: int) -> Positions:
    content = np.frombuffer(data, np.uint8, stop)
    found = [
        start + np.flatnonzero(content[start : start + SEARCH_BYTES] == NEWLINE)
        for start in range(0, max(stop, 1), SEARCH_BYTES)
    ]
    return np.concatenate(found)


def _first_filled(data: bytes, start: int) -> int:
    match = _FILLED.search(data, start)
    return match.start() if match else start
