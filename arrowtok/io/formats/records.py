"""What the text formats have in common: a stream is divided into records, and each is one row."""

import functools
import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from arrowtok.core.columns.layout import leaves, size_of
from arrowtok.errors import InputError
from arrowtok.io.filesystem.errors import storage_errors
from arrowtok.io.filesystem.listing import Entry
from arrowtok.io.filesystem.text_stream import TextStream
from arrowtok.io.formats.base import BaseReader, Batch, Chunk, Extent, Place, Rejection, Survey
from arrowtok.kernels.arrays import Bytes, Int64s, frozen
from arrowtok.kernels.io.scanning import LINE_FEED, RETURN, copy_records, find_marks
from arrowtok.kernels.utf8 import VALID, first_invalid_byte

Problems = dict[int, str]  # by the index of a record

MOST_CELLS = 4 << 20  # of one table: a short row has a cell even in the columns that it lacks
USUAL_SPACING = 64  # bytes from one mark to the next, or more
FILLED = re.compile(rb"[^\s\x1a]")  # DOS programs end a file with 0x1a
_IS_BLANK = np.array([not FILLED.match(bytes([byte])) for byte in range(256)])


class Fatal(str):
    """A problem that puts other rows in doubt, so that leaving out its own row is no cure."""


class Bounds(NamedTuple):
    starts: Int64s
    stops: Int64s
    used: int  # what follows is the beginning of another record
    problems: Mapping[int, str] = MappingProxyType({})  # by the start of a record
    breaks: int | None = None  # how many line breaks the used bytes have, if that is known

    @classmethod
    def of(cls, pairs: Sequence[tuple[int, int]], used: int) -> "Bounds":
        starts, stops = np.array(pairs, np.int64).reshape(-1, 2).T
        return cls(starts, stops, used)

    def after(self, start: int) -> "Bounds":
        kept = self.starts > start
        return self._replace(starts=self.starts[kept], stops=self.stops[kept])

    def filled(self, data: bytes) -> "Bounds":
        """Without the blank records."""
        if not data:
            return Bounds.of([], 0)
        content = np.frombuffer(data, np.uint8)
        first, last = (content.take(at, mode="clip") for at in (self.starts, self.stops - 1))
        lengths = self.stops - self.starts
        is_doubtful = _IS_BLANK[first] & _IS_BLANK[last]
        kept = lengths > 2 * is_doubtful
        for index in np.flatnonzero(kept & is_doubtful).tolist():
            kept[index] = bool(FILLED.search(data, self.starts[index], self.stops[index]))
        return self._replace(starts=self.starts[kept], stops=self.stops[kept])


class Framer(ABC):
    """Finds where records begin and end in a stretch of text."""

    is_by_line = False  # reading can begin after any line break
    is_whole_file = False
    can_resume = False  # after a record that is too long to keep
    counts_rows = False  # a line number alone may not tell the records apart

    @abstractmethod
    def bounds(self, data: bytes, is_last: bool) -> Bounds:
        """The data begins with a record."""

    def fault(self, rest: bytes) -> str | None:
        """What is wrong with a file that leaves this unused."""
        return None

    def droppable(self, data: bytes) -> int:
        """How much of an unfinished record can go without hiding its end."""
        return len(data)


class Lines(Framer):
    """Each record includes its line break."""

    is_by_line = can_resume = True

    def __init__(self, opening: bytes = b"") -> None:
        """A carriage return alone ends a line too, if `opening` follows it."""
        self._mark = b"\r" + opening

    def bounds(self, data: bytes, is_last: bool) -> Bounds:
        ends = breaks = places_of(b"\n", data)
        if b"\r" in data:
            returns = places_of(self._mark, data)
            is_bare = ~np.isin(_bytes(data).take(returns + 1, mode="clip"), [LINE_FEED, RETURN])
            ends = np.union1d(breaks, returns[is_bare]) if is_bare.any() else breaks
        bounds = np.concatenate([[0], ends + 1, np.full(int(is_last), len(data))])
        return Bounds(bounds[:-1], bounds[1:], int(bounds[-1]), breaks=len(breaks))


class Records(NamedTuple):
    data: bytes
    starts: Int64s
    stops: Int64s
    problems: Mapping[int, str]  # by the start of a record
    position: int  # of the data in the stream
    end: int  # no later record has a lower position
    line: int  # the line breaks before the data, since reading began

    def divided(self, most: int) -> Iterator["Records"]:
        for first in range(0, max(len(self.starts), 1), most):
            own, later = slice(first, first + most), self.starts[first + most :]
            end = self.position + int(later[0]) if len(later) else self.end
            yield self._replace(starts=self.starts[own], stops=self.stops[own], end=end)


class _Lines:
    """The line breaks before each record. Until they are counted, this holds on to the data."""

    def __init__(self, records: Records) -> None:
        self._records: Records | None = records

    def count(self) -> Int64s:
        if records := self._records:
            self._before = records.line + places_of(b"\n", records.data).searchsorted(
                records.starts
            )
            self._records = None
        return self._before


class TextReader(BaseReader):
    is_table = False  # its fields may hold line breaks
    trims = False  # line breaks at the ends of a record are no part of it

    @functools.cached_property
    def stream(self) -> TextStream:
        encoding, max_expansion = self.options["encoding"], self.options["max_expansion"]
        return TextStream(self.entry, self.file, encoding, max_expansion, self.is_table)

    @abstractmethod
    def framer(self) -> Framer: ...

    @abstractmethod
    def parse(self, records: pa.LargeStringArray) -> tuple[Mapping[str, Any], Problems]:
        """Columns with a value for every record, and why some of those rows cannot be used."""

    def screened(self, records: pa.LargeStringArray) -> tuple[Sequence[int], Problems]:
        """The records that only repeat a header, and what is wrong with others."""
        return (), {}

    @property
    def most_rows(self) -> int:
        """That are parsed at once."""
        return max(MOST_CELLS // max(sum(map(leaves, self.selection.schema.types)), 1), 1)

    def split(self, content: bytes) -> list[bytes] | None:
        """The records of a small file of this format, if they are quick to find."""
        return None

    def is_like(self, survey: Survey) -> Callable[[bytes], bool]:
        """A test of a small file's content. It passes only if a survey would find nothing new."""
        return lambda content: False

    def extents(self) -> list[Extent]:
        framer = self.framer()
        length = 1 if framer.is_whole_file else max(self.stream.length(), 1)
        return [Extent(0, length, self.file.size(), framer.is_by_line and self.stream.is_seekable)]

    def chunks(self, origin: int) -> Iterator[Chunk]:
        framer = self.framer()
        row, stored, most = 0, origin, self.most_rows
        for records in self.records(framer, origin):
            size, stored = max(self.stream.stored - stored, 0), self.stream.stored
            parts = list(records.divided(most))
            for part in parts:
                first_row = row if framer.counts_rows else None
                load = functools.partial(self._load, part, origin, first_row)
                yield Chunk(part.starts + part.position, part.end, size // len(parts), load)
                row += len(part.starts)

    def records(
        self, framer: Framer, origin: int = 0, block_bytes: int | None = None
    ) -> Iterator[Records]:
        """Those that begin at or after `origin`. Blank ones are left out."""
        limit, position, line = self.row_limit, max(origin - 1, 0), 0
        is_skipping = origin > 0  # the rest of a record that is not to be read
        pending: list[bytes] = []
        size = needed = 0
        for block in itertools.chain(self.stream.blocks(position, block_bytes), [None]):
            if block is not None:
                pending.append(block)
                size += len(block)
                if size <= min(needed, limit) or self.stream.is_short:
                    continue
            data = b"".join(pending)
            found = framer.bounds(data, is_last=block is None).filled(data)
            if is_skipping and found.used:
                found, is_skipping = found.after(0), False
            if len(data) - found.used > limit and not found.used:
                if not framer.can_resume:
                    raise InputError(f"{self.entry}, line {line + 1}: {self.too_long}")
                found = Bounds.of([] if is_skipping else [(0, len(data))], framer.droppable(data))
                is_skipping = True
            breaks = found.breaks or count_of(b"\n", memoryview(data)[: found.used])
            long = found.starts[found.stops - found.starts > limit].tolist()
            problems = {**found.problems, **dict.fromkeys(long, self.too_long)}
            yield Records(
                data, found.starts, found.stops, problems, position, position + found.used, line
            )
            pending, position, line = (
                [data[found.used :]],
                position + found.used,
                line + breaks,
            )
            size = len(pending[0])
            needed = 2 * size  # so that a long record is searched only a few times
        if fault := framer.fault(pending[0]):
            line += pending[0].count(b"\n", 0, size - len(pending[0].lstrip()))
            raise InputError(f"{self.entry}, line {line + 1}: {fault}")

    def texts(self, records: Records, start: int, stop: int) -> tuple[pa.Array, Int64s, Problems]:
        """The sound records in a range, their indices in it, and what is wrong with the others."""
        starts, stops = records.starts[start:stop], records.stops[start:stop]
        problems: Problems = {}
        if records.problems:
            bad = np.flatnonzero(np.isin(starts, list(records.problems))).tolist()
            problems = {index: records.problems[int(starts[index])] for index in bad}
        kept = _without(np.arange(len(starts)), problems)
        texts = _strings(records.data, starts[kept], stops[kept], self.trims)
        if first_invalid_byte(*buffers_of(texts)) != VALID:
            for index in kept.tolist():
                if problem := self._encoding_problem(records.data[starts[index] : stops[index]]):
                    problems[index] = problem
            kept = _without(np.arange(len(starts)), problems)
            texts = _strings(records.data, starts[kept], stops[kept], self.trims)
        return texts, kept, problems

    def _encoding_problem(self, record: bytes) -> str | None:
        try:
            record.decode()
        except UnicodeDecodeError as error:
            shown = record[max(error.start - 20, 0) : error.end + 20].decode(errors="replace")
            return (
                f"it is not valid {self.stream.encoding.upper()}, near {shown!r}; if the file has "
                "another encoding, name it, as in encoding=cp1252"
            )
        return None

    def _load(
        self, records: Records, origin: int, first_row: int | None, start: int, stop: int
    ) -> Batch:
        entry, encoding = self.entry, self.stream.encoding
        lines = _Lines(records)

        def place(index: int) -> Place:
            row = None if first_row is None else first_row + start + index
            before = _lines_before(entry, encoding, origin - 1) if origin else 0
            return Place(entry.name, row, before + int(lines.count()[start + index]) + 1)

        texts, kept, problems = self.texts(records, start, stop)
        headers, doubtful = self.screened(texts) if len(texts) else ((), {})
        if headers or doubtful:
            problems |= {int(kept[index]): problem for index, problem in doubtful.items()}
            kept = np.delete(kept, [*headers, *doubtful])
            texts = _strings(
                records.data, records.starts[start + kept], records.stops[start + kept], self.trims
            )
        if fatal := [index for index, problem in problems.items() if isinstance(problem, Fatal)]:
            raise InputError(f"{place(min(fatal))}: {problems[min(fatal)]}")
        columns, unparsed = self.parse(texts) if len(texts) else ({}, {})
        table = self.selection.conformed(self.entry, columns, len(texts))
        if 2 * size_of(table) < len(records.data):  # many such tables make a batch
            lines.count()
        keeps = unparsed if self.options["on_error"] == "null" else ()
        partial = {int(kept[index]): table.slice(index, 1) for index in keeps}
        if unparsed:
            problems |= {int(kept[index]): problem for index, problem in unparsed.items()}
            table = table.take(_without(np.arange(len(kept)), unparsed))
            kept = _without(kept, unparsed)
        unreadable = [
            (int(kept.searchsorted(index)), Rejection(place(index), problem, partial.get(index)))
            for index, problem in sorted(problems.items())
        ]
        counts = {"headers_dropped": len(headers)} if headers else {}
        return Batch(table, lambda row: place(int(kept[row])), unreadable, counts=counts)


def contents(texts: pa.Array) -> pa.Buffer:
    """The records of `TextReader.texts`, end to end."""
    _, offsets, data = texts.buffers()
    first, last = np.frombuffer(offsets, np.int64)[[0, len(texts)]].tolist()
    return data[first:last]


def buffers_of(texts: pa.Array) -> tuple[Bytes, Int64s]:
    """The same for kernels, with the bounds of each."""
    offsets = np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1)
    return _bytes(contents(texts)), offsets - offsets[0]


def strings_of(data: Any, offsets: Int64s) -> pa.LargeStringArray:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def _bytes(data: Any) -> Bytes:
    return frozen(np.frombuffer(data, np.uint8))


def _without(rows: Int64s, problems: Problems) -> Int64s:
    return np.delete(rows, list(problems)) if problems else rows


def _strings(data: bytes, starts: Int64s, stops: Int64s, trims: bool) -> pa.Array:
    if len(starts) and not trims and np.array_equal(starts[1:], stops[:-1]):
        return strings_of(data, np.append(starts, stops[-1:]))
    joined, offsets = (
        np.empty((stops - starts).sum(), np.uint8),
        np.empty(len(starts) + 1, np.int64),
    )
    copy_records(_bytes(data), starts, stops, trims, joined, offsets)
    return strings_of(joined, offsets)


def places_of(mark: bytes, data: bytes) -> Int64s:
    places = np.empty(len(data) // USUAL_SPACING + 1, np.int64)
    if (count := find_marks(_bytes(data), _bytes(mark), places)) > len(places):
        find_marks(_bytes(data), _bytes(mark), places := np.empty(count, np.int64))
    return places[:count]


def count_of(mark: bytes, data: Any) -> int:
    return find_marks(_bytes(data), _bytes(mark), np.empty(0, np.int64))


# How far this process last counted. A worker's tasks move forward, so it can go on from there.
_counted: dict[Entry, tuple[int, int]] = {}


@functools.lru_cache(16)
def _lines_before(entry: Entry, encoding: str, stop: int) -> int:
    """For a task that begins in the middle of a file, and only if a row has to be reported."""
    position, lines = _counted.get(entry, (0, 0))
    if position > stop:
        position, lines = 0, 0
    with storage_errors(f"read {entry}"), entry.open() as file:
        for block in TextStream(entry, file, encoding, None).blocks(position):
            lines += block.count(b"\n", 0, stop - position)
            if (position := position + len(block)) >= stop:
                break
    _counted.clear()
    _counted[entry] = stop, lines
    return lines
