"""The base class for reading text formats: divides a stream into records, each of them a row."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from arrowtok.core.columns.layout import count_leaves, size_in_bytes
from arrowtok.errors import InputError
from arrowtok.io.filesystem.errors import storage_errors
from arrowtok.io.filesystem.listing import FileEntry
from arrowtok.io.filesystem.text_stream import TextStream
from arrowtok.io.formats.framing import (
    Bounds,
    FatalProblem,
    Framer,
    bytes_and_offsets,
    count_all,
    find_all,
    gather_records,
)
from arrowtok.io.formats.interfaces import (
    BaseReader,
    Batch,
    Chunk,
    Extent,
    InferredSchema,
    Place,
    Rejection,
)
from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.utf8 import VALID, first_invalid_byte

Problems = dict[int, str]  # by the index of a record

MAX_CELLS = 4 << 20  # of one table: a short row has a cell even in the columns that it lacks


class Records(NamedTuple):
    """A buffer of text, with the bounds of the records in it."""

    data: bytes
    starts: Int64s
    stops: Int64s
    problems: Mapping[int, str]  # by the start of a record
    position: int  # of the data in the stream
    end: int  # no later record has a lower position
    line: int  # the line breaks before the data, since reading began

    def gather(self, indexes: Int64s, trims: bool) -> pa.Array:
        """Returns the text of the records with these indexes."""
        return gather_records(self.data, self.starts[indexes], self.stops[indexes], trims)

    def split(self, max_rows: int) -> Iterator["Records"]:
        """Divides the records into groups of at most `max_rows`."""
        for first in range(0, max(len(self.starts), 1), max_rows):
            rows, later = slice(first, first + max_rows), self.starts[first + max_rows :]
            end = self.position + int(later[0]) if len(later) else self.end
            yield self._replace(starts=self.starts[rows], stops=self.stops[rows], end=end)


class _LineCounter:
    """Counts the line breaks before each record on demand, and holds the data only until then."""

    def __init__(self, records: Records) -> None:
        self._records: Records | None = records

    def count(self) -> Int64s:
        if records := self._records:
            breaks = find_all(b"\n", records.data)
            self._before = records.line + breaks.searchsorted(records.starts)
            self._records = None
        return self._before


class TextReader(BaseReader):
    """Reads a text format, given a framer that finds its records and a parser for them."""

    is_table = False  # its fields may hold line breaks
    trims = False  # line breaks at the ends of a record are no part of it

    @functools.cached_property
    def stream(self) -> TextStream:
        encoding, max_expansion = self.options["encoding"], self.options["max_expansion"]
        return TextStream(self.entry, self.file, encoding, max_expansion, self.is_table)

    @abstractmethod
    def framer(self) -> Framer:
        """Makes a framer for one pass over the file."""

    @abstractmethod
    def parse(self, records: pa.LargeStringArray) -> tuple[Mapping[str, Any], Problems]:
        """Returns columns with a value for every record, and the problems of the bad records."""

    def screen(self, records: pa.LargeStringArray) -> tuple[Sequence[int], Problems]:
        """Returns the records that only repeat a header, and the problems of others."""
        return (), {}

    @property
    def max_rows(self) -> int:
        """The most rows to parse at once."""
        return max(MAX_CELLS // max(sum(map(count_leaves, self.selection.schema.types)), 1), 1)

    def split(self, content: bytes) -> list[bytes] | None:
        """Returns the records of a small file's content, or None if they are not quick to find."""
        return None

    def schema_matcher(self, inferred: InferredSchema) -> Callable[[bytes], bool]:
        """Returns a test that a small file's content passes only if it adds nothing to a schema."""
        return lambda content: False

    def extents(self) -> list[Extent]:
        framer = self.framer()
        length = 1 if framer.is_whole_file else max(self.stream.length(), 1)
        return [Extent(0, length, self.file.size(), framer.is_by_line and self.stream.is_seekable)]

    def chunks(self, origin: int, until: int | None = None) -> Iterator[Chunk]:
        framer = self.framer()
        # Elsewhere one pass serves several tasks, so its chunks must not depend on the first.
        until = until if framer.is_by_line and self.stream.is_seekable else None
        row, bytes_read, max_rows = 0, origin, self.max_rows
        for records in self.read_records(framer, origin, until=until):
            size, bytes_read = max(self.stream.bytes_read - bytes_read, 0), self.stream.bytes_read
            groups = list(records.split(max_rows))
            for group in groups:
                first_row = row if framer.counts_rows else None
                load = functools.partial(self._load, group, origin, first_row)
                yield Chunk(group.starts + group.position, group.end, size // len(groups), load)
                row += len(group.starts)

    def read_records(
        self,
        framer: Framer,
        origin: int = 0,
        block_bytes: int | None = None,
        until: int | None = None,
    ) -> Iterator[Records]:
        """Yields the records that begin at or after `origin`, without the blank ones.

        One block ends soon after `until`, for a caller that will go no further.
        """
        limit, position, line = self.row_limit, max(origin - 1, 0), 0
        is_skipping = origin > 0  # the rest of a record that is not to be read
        block_bytes = block_bytes or self.selection.batch_scale * self.stream.block_bytes
        rest, is_last = b"", False
        with self.stream.open(position, block_bytes) as extend:
            while not is_last:
                # Doubling, so that a long record is searched only a few times.
                size = max(block_bytes, min(len(rest), limit + 1 - len(rest)))
                if until and 0 < (left := until - position - len(rest)) < size + size // 64:
                    size = left + size // 64
                data = extend(rest, size)
                is_last = len(data) == len(rest) or self.stream.is_short
                bounds = framer.find_records(data, is_last).without_blanks(data)
                if is_skipping and bounds.consumed:
                    bounds, is_skipping = bounds.after(0), False
                if len(data) - bounds.consumed > limit and not bounds.consumed:
                    if not framer.can_resume:
                        raise InputError(
                            f"{self.entry}, line {line + 1}: {self.describe_long_row()}"
                        )
                    too_long = [] if is_skipping else [(0, len(data))]
                    bounds, is_skipping = Bounds.of(too_long, framer.droppable_bytes(data)), True
                breaks = bounds.breaks or count_all(b"\n", memoryview(data)[: bounds.consumed])
                problems = dict(bounds.problems)
                for start in bounds.starts[bounds.stops - bounds.starts > limit].tolist():
                    problems[start] = self.describe_long_row(self.bad_row_option)
                end = position + bounds.consumed
                yield Records(data, bounds.starts, bounds.stops, problems, position, end, line)
                rest, position, line = data[bounds.consumed :], end, line + breaks
        if problem := framer.check_end(rest):
            line += rest.count(b"\n", 0, len(rest) - len(rest.lstrip()))
            raise InputError(f"{self.entry}, line {line + 1}: {problem}")

    def valid_records(
        self, records: Records, start: int, stop: int
    ) -> tuple[pa.Array, Int64s, Problems]:
        """Returns the valid records in a range, their indexes in it, and the others' problems."""
        starts, stops = records.starts[start:stop], records.stops[start:stop]
        problems: Problems = {}
        if records.problems:
            bad = np.flatnonzero(np.isin(starts, list(records.problems))).tolist()
            problems = {index: records.problems[int(starts[index])] for index in bad}
        kept = _without(np.arange(len(starts)), problems)
        texts = records.gather(start + kept, self.trims)
        if first_invalid_byte(*bytes_and_offsets(texts)) != VALID:
            for index in kept.tolist():
                if problem := self._encoding_problem(records.data[starts[index] : stops[index]]):
                    problems[index] = problem
            kept = _without(np.arange(len(starts)), problems)
            texts = records.gather(start + kept, self.trims)
        return texts, kept, problems

    def _encoding_problem(self, record: bytes) -> str | None:
        try:
            record.decode()
        except UnicodeDecodeError as error:
            shown = record[max(error.start - 20, 0) : error.end + 20].decode(errors="replace")
            return (
                f"it is not valid {self.stream.encoding.upper()}, near {shown!r}; if the file has "
                f"another encoding, name it, as in {self.bad_row_option('encoding', 'cp1252')}"
            )
        return None

    def _load(
        self, records: Records, origin: int, first_row: int | None, start: int, stop: int
    ) -> Batch:
        """Parses the records from index `start` to `stop` into a batch."""
        entry, encoding = self.entry, self.stream.encoding
        lines = _LineCounter(records)

        def place(index: int) -> Place:
            row = None if first_row is None else first_row + start + index
            before = _lines_before(entry, encoding, origin - 1) if origin else 0
            return Place(entry.name, row, before + int(lines.count()[start + index]) + 1)

        texts, kept, problems = self.valid_records(records, start, stop)
        headers, doubtful = self.screen(texts) if len(texts) else ((), {})
        if headers or doubtful:
            problems |= {int(kept[index]): problem for index, problem in doubtful.items()}
            kept = np.delete(kept, [*headers, *doubtful])
            texts = records.gather(start + kept, self.trims)
        if fatal := [index for index in problems if isinstance(problems[index], FatalProblem)]:
            raise InputError(f"{place(min(fatal))}: {problems[min(fatal)]}")
        columns, unparsed = self.parse(texts) if len(texts) else ({}, {})
        table = self.selection.conform(self.entry, columns, len(texts))
        if 2 * size_in_bytes(table) < len(records.data):  # many make a batch, so let go of the data
            lines.count()
        kept_as_null = unparsed if self.options["on_error"] == "null" else ()
        partial = {int(kept[index]): table.slice(index, 1) for index in kept_as_null}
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


def _without(rows: Int64s, problems: Problems) -> Int64s:
    return np.delete(rows, list(problems)) if problems else rows


# How far this process last counted. A worker's tasks move forward, so it can go on from there.
_last_counted: dict[FileEntry, tuple[int, int]] = {}


@functools.lru_cache(16)
def _lines_before(entry: FileEntry, encoding: str, stop: int) -> int:
    """Counts the line breaks before byte `stop`, to report a row of a task that starts there."""
    position, lines = _last_counted.get(entry, (0, 0))
    if position > stop:
        position, lines = 0, 0
    with storage_errors(f"read {entry}"), entry.open() as file:
        for block in TextStream(entry, file, encoding, None).blocks(position):
            lines += block.count(b"\n", 0, stop - position)
            if (position := position + len(block)) >= stop:
                break
    _last_counted.clear()
    _last_counted[entry] = stop, lines
    return lines
