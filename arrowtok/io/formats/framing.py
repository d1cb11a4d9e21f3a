"""Framing: finds where records begin and end in text, and holds them as Arrow strings."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from arrowtok.kernels.arrays import Bytes, Int64s, frozen
from arrowtok.kernels.io.scanning import (
    copy_records,
    find_line_ends,
    find_separators,
)

TYPICAL_SPACING = 64  # bytes between two matches; closer ones cost a second search
NON_BLANK = re.compile(rb"[^\s\x1a]")  # DOS programs end a file with 0x1a
_IS_BLANK = np.array([not NON_BLANK.match(bytes([byte])) for byte in range(256)])


class FatalProblem(str):
    """A row's problem that puts other rows in doubt, so that skipping the row is no cure."""


class Bounds(NamedTuple):
    """The records that a framer found in a buffer, as byte offsets."""

    starts: Int64s
    stops: Int64s
    consumed: int  # what follows is the beginning of another record
    problems: Mapping[int, str] = MappingProxyType({})  # by the start of a record
    breaks: int | None = None  # the line breaks in the consumed bytes, if they were counted

    @classmethod
    def of(cls, pairs: Sequence[tuple[int, int]], consumed: int) -> "Bounds":
        starts, stops = np.array(pairs, np.int64).reshape(-1, 2).T
        return cls(starts, stops, consumed)

    def after(self, start: int) -> "Bounds":
        """Keeps the records that start after this offset."""
        kept = self.starts > start
        return self._replace(starts=self.starts[kept], stops=self.stops[kept])

    def without_blanks(self, data: bytes) -> "Bounds":
        """Drops the records that hold only white space."""
        if not data:
            return Bounds.of([], 0)
        content = np.frombuffer(data, np.uint8)
        first, last = (content.take(at, mode="clip") for at in (self.starts, self.stops - 1))
        lengths = self.stops - self.starts
        is_doubtful = _IS_BLANK[first] & _IS_BLANK[last]
        kept = lengths > 2 * is_doubtful
        for index in np.flatnonzero(kept & is_doubtful).tolist():
            kept[index] = bool(NON_BLANK.search(data, self.starts[index], self.stops[index]))
        return self._replace(starts=self.starts[kept], stops=self.stops[kept])


class Framer(ABC):
    """Finds where records begin and end in successive buffers of text."""

    is_by_line = False  # reading can begin after any line break
    is_whole_file = False
    can_resume = False  # after a record that is too long to keep
    counts_rows = False  # a line number alone may not tell the records apart

    @abstractmethod
    def find_records(self, data: bytes, is_last: bool) -> Bounds:
        """Finds the complete records in `data`, which starts at the beginning of a record."""

    def check_end(self, rest: bytes) -> str | None:
        """Returns what is wrong with a file that ends with `rest` unconsumed, if anything."""
        return None

    def droppable_bytes(self, data: bytes) -> int:
        """Returns how much of an unfinished record can be discarded without hiding its end."""
        return len(data)


class LineFramer(Framer):
    """Makes a record of each line, with its line break."""

    is_by_line = can_resume = True

    def __init__(self, opening: bytes = b"") -> None:
        """A carriage return alone ends a line too, if `opening` follows it."""
        self._opening = ord(opening or b"\0")

    def find_records(self, data: bytes, is_last: bool) -> Bounds:
        count, bounds = len(data) // TYPICAL_SPACING, np.empty(0, np.int64)
        while len(bounds) < count + 2:
            bounds = np.empty(count + 2, np.int64)
            count, breaks = find_line_ends(_uint8(data), self._opening, bounds[1:])
        bounds[0], bounds[count + 1] = 0, len(data)
        bounds = bounds[: count + 1 + is_last]
        return Bounds(bounds[:-1], bounds[1:], int(bounds[-1]), breaks=breaks)


def find_all(needle: bytes, data: bytes) -> Int64s:
    """Returns the offset of each occurrence of `needle` in the data."""
    positions = np.empty(len(data) // TYPICAL_SPACING + 1, np.int64)
    if (count := find_separators(_uint8(data), _uint8(needle), positions)) > len(positions):
        find_separators(_uint8(data), _uint8(needle), positions := np.empty(count, np.int64))
    return positions[:count]


def count_all(needle: bytes, data: Any) -> int:
    """Counts the occurrences of `needle` in the data."""
    return find_separators(_uint8(data), _uint8(needle), np.empty(0, np.int64))


def joined_bytes(texts: pa.Array) -> pa.Buffer:
    """Returns the bytes of an array from `gather_records`, end to end, without copying."""
    _, offsets, data = texts.buffers()
    first, last = np.frombuffer(offsets, np.int64)[[0, len(texts)]].tolist()
    return data[first:last]


def bytes_and_offsets(texts: pa.Array) -> tuple[Bytes, Int64s]:
    """Returns the bytes of an array from `gather_records`, and its offsets, for a kernel."""
    offsets = np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1)
    return _uint8(joined_bytes(texts)), offsets - offsets[0]


def string_array(data: Any, offsets: Int64s) -> pa.LargeStringArray:
    """Wraps bytes and offsets as an Arrow array, without copying or validating."""
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def _uint8(data: Any) -> Bytes:
    return frozen(np.frombuffer(data, np.uint8))


def gather_records(data: bytes, starts: Int64s, stops: Int64s, trims: bool) -> pa.Array:
    """Returns these ranges of the data as an array. `trims` cuts line breaks off their ends."""
    if len(starts) and not trims and np.array_equal(starts[1:], stops[:-1]):
        return string_array(data, np.append(starts, stops[-1:]))
    joined = np.empty((stops - starts).sum(), np.uint8)
    offsets = np.empty(len(starts) + 1, np.int64)
    copy_records(_uint8(data), starts, stops, trims, joined, offsets)
    return string_array(joined, offsets)
