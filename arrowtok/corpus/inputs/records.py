"""What the text formats have in common: a stream is cut into records, and each is one row."""

import functools
import itertools
from abc import abstractmethod
from collections.abc import Generator, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from arrowtok.corpus.inputs.batch import Batch, Place, Rejection
from arrowtok.corpus.inputs.cutting import Cut, Cutter, line_breaks
from arrowtok.corpus.inputs.lines import LineCounter
from arrowtok.corpus.inputs.selection import Selection
from arrowtok.corpus.inputs.source import Chunk, Positions, Source, Span, too_long
from arrowtok.corpus.inputs.streams import Stream
from arrowtok.errors import InputError

Problems = dict[int, str]  # by the index of a record


class Records(NamedTuple):
    data: bytes
    starts: Positions
    stops: Positions
    problems: Mapping[int, str]  # by the start of a record
    position: int  # of the data in the stream
    end: int  # no later record has a lower position
    lines: Positions  # the line breaks before each record, since reading began


class TextSource(Source):
    def __init__(self, stream: Stream, kind: str, selection: Selection) -> None:
        super().__init__(stream.entry, stream.file, stream.options, selection)
        self.stream, self.kind = stream, kind

    @abstractmethod
    def cutter(self) -> Cutter: ...

    @abstractmethod
    def parse(self, records: pa.LargeStringArray) -> tuple[Mapping[str, Any], Problems]:
        """Columns with a value for every record, and why some of those rows cannot be used."""

    def spans(self) -> list[Span]:
        cutter = self.cutter()
        length = 1 if cutter.is_whole_file else max(self.stream.length(), 1)
        return [Span(0, length, self.file.size(), cutter.is_by_line and self.stream.is_seekable)]

    def chunks(self, origin: int) -> Generator[Chunk, None, None]:
        cutter = self.cutter()
        counter = LineCounter(self.entry, self.options, max(origin - 1, 0))
        row, stored = 0, origin
        for records in self.records(cutter, origin):
            first_row = row if cutter.counts_rows else None
            load = functools.partial(self._load, records, counter, first_row)
            positions = records.starts + records.position
            yield Chunk(positions, records.end, max(self.stream.stored - stored, 0), load)
            row, stored = row + len(positions), self.stream.stored

    def records(
        self, cutter: Cutter, origin: int = 0, block_bytes: int | None = None
    ) -> Iterator[Records]:
        """Those that begin at or after `origin`. Blank ones are left out."""
        limit, position, line = self.options.row_limit, max(origin - 1, 0), 0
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
            cut = cutter.cut(data, is_last=block is None).filled(data)
            if is_skipping and cut.used:
                cut, is_skipping = cut.after(0), False
            if len(data) - cut.used > limit and not cut.used:
                if not cutter.can_resume:
                    raise InputError(f"{self.entry}, line {line + 1}: {too_long(self.options)}")
                cut = Cut.of([] if is_skipping else [(0, len(data))], cutter.droppable(data))
                is_skipping = True
            breaks = line_breaks(data, cut.used) if cut.breaks is None else cut.breaks
            long = cut.starts[cut.stops - cut.starts > limit].tolist()
            problems = {**cut.problems, **dict.fromkeys(long, too_long(self.options))}
            lines = line + np.searchsorted(breaks, cut.starts)
            yield Records(
                data, cut.starts, cut.stops, problems, position, position + cut.used, lines
            )
            pending, position, line = [data[cut.used :]], position + cut.used, line + len(breaks)
            size = len(pending[0])
            needed = 2 * size  # so that a long record is searched only a few times
        if fault := cutter.fault(pending[0]):
            line += pending[0].count(b"\n", 0, size - len(pending[0].lstrip()))
            raise InputError(f"{self.entry}, line {line + 1}: {fault}")

    def texts(
        self, records: Records, start: int, stop: int
    ) -> tuple[pa.Array, Positions, Problems]:
        """The sound records in a range, their indices in it, and what is wrong with the others."""
        starts, stops = records.starts[start:stop], records.stops[start:stop]
        problems: Problems = {}
        if records.problems:
            bad = np.flatnonzero(np.isin(starts, list(records.problems))).tolist()
            problems = {index: records.problems[int(starts[index])] for index in bad}
        kept = _without(np.arange(len(starts)), problems)
        texts = _strings(records.data, starts[kept], stops[kept])
        try:
            texts.validate(full=True)
        except pa.ArrowInvalid:
            for index in kept.tolist():
                if problem := self._encoding_problem(records.data[starts[index] : stops[index]]):
                    problems[index] = problem
            kept = _without(np.arange(len(starts)), problems)
            texts = _strings(records.data, starts[kept], stops[kept])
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
        self, records: Records, counter: LineCounter, first_row: int | None, start: int, stop: int
    ) -> Batch:
        name, lines = self.entry.name, records.lines

        def place(index: int) -> Place:
            row = None if first_row is None else first_row + start + index
            return Place(name, row, counter.lines_before + int(lines[start + index]) + 1)

        texts, kept, problems = self.texts(records, start, stop)
        columns, unparsed = self.parse(texts) if len(texts) else ({}, {})
        table = self.selection.conformed(self.entry, columns, len(texts))
        if unparsed:
            problems |= {int(kept[index]): problem for index, problem in unparsed.items()}
            table = table.take(_without(np.arange(len(kept)), unparsed))
            kept = _without(kept, unparsed)
        unreadable = [
            (index - earlier, Rejection(place(index), problems[index]))
            for earlier, index in enumerate(sorted(problems))
        ]
        return Batch(table, lambda row: place(int(kept[row])), unreadable)


def contents(texts: pa.Array) -> pa.Buffer:
    """The records of `TextSource.texts`, end to end."""
    _, offsets, data = texts.buffers()
    first, last = np.frombuffer(offsets, np.int64)[[0, len(texts)]].tolist()
    return data[first:last]


def _without(rows: Positions, problems: Problems) -> Positions:
    return np.delete(rows, list(problems)) if problems else rows


def _strings(data: bytes, starts: Positions, stops: Positions) -> pa.Array:
    is_joined = np.array_equal(starts[1:], stops[:-1])
    offsets = np.append(starts, stops[-1:]) if is_joined else np.stack([starts, stops], 1).ravel()
    if not len(offsets):
        return pa.array([], pa.large_string())
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    strings = pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)
    return strings if is_joined else strings.take(np.arange(0, len(strings), 2))
