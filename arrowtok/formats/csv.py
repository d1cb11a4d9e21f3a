"""CSV and TSV. Every value is read as text, and the wanted columns' names show the header."""

import csv
import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from arrowtok.columns.finder import folded
from arrowtok.errors import InputError
from arrowtok.formats.base import Survey
from arrowtok.formats.records import (
    Bounds,
    Framer,
    Problems,
    TextReader,
    buffers_of,
    contents,
    places_of,
)
from arrowtok.formats.selection import Selection
from arrowtok.kernels.arrays import as_bytes
from arrowtok.kernels.scanning import find_plain_rows
from arrowtok.losses import MENDED
from arrowtok.notices import warn_once
from arrowtok.options import Options
from arrowtok.storage.text_stream import TextStream

DELIMITERS = ",;\t|"
NO_DELIMITER = "\x1f"  # in a file of one column, a comma is text
SEARCHED_ROWS = 30
TITLE_ROWS = 3  # unless they are narrower than the header
CELL_PADDING = 8  # bytes of quotes, spaces and delimiters around a name in a repeated header
MOST_REPEATS = 1000  # in one of Arrow's regular expressions
NEAR_LINES = 3  # within quotes, among which one must begin like a row
CAREFUL_ROWS = 16  # are matched one by one, from a row that the kernel does not vouch for
_ID = re.compile(r"(\S{0,64}?)([0-9]{1,18})")
_CONTENT = re.compile(rb'[^\s,;|"]')


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    stop: int  # the position where the rows begin
    titles: int = 0  # the rows above it
    trailing: int = 0  # delimiters that end every line, with nothing after them
    is_spaced: bool = False  # a space follows every delimiter, and is no part of the text
    written: Sequence[str] = ()  # the file's own names, if it has any


class Reader(TextReader):
    is_table = True
    _has_other_order = False  # a header was met that has its names in another order

    @functools.cached_property
    def _header(self) -> Header:
        return _find_header(self.stream, "\t" if self.format == "tsv" else ",", self.selection)

    @functools.cached_property
    def _paths(self) -> dict[str, tuple[str, ...]]:
        schema = pa.schema((name, pa.string()) for name in self._header.names)
        return self.selection.paths(self.entry, schema)

    def survey(self, budget: int) -> Survey:
        header = self._header
        if header.is_spaced:
            warn_once("dropping the space after each CSV delimiter; --delimiter keeps it")
        return Survey(
            pa.schema((name, pa.string()) for name in self._paths),
            tuple((name, "") for name in header.names),
            is_typed=False,
            advice="; if those are not the columns, see delimiter=, header_line= and column_names=",
            counts=(("title_lines", header.titles),) if header.titles else (),
        )

    def framer(self) -> Framer:
        return _Rows(self._header, self.options.quoting is not False)

    def screened(self, records: pa.LargeStringArray) -> tuple[Sequence[int], dict[str, int]]:
        counts = (
            {"rows_within_quotes": self._swallowed(records)}
            if self.options.quoting is not False
            else {}
        )
        headers, reordered = self._headers_among(records)
        self._has_other_order |= bool(reordered)
        if len(self._header.names) == 1:  # such a row may well be a text
            return (), counts | {"rows_like_header": len(headers)}
        return headers, counts | {"headers_dropped": len(headers), MENDED: len(headers + reordered)}

    def _headers_among(self, records: pa.LargeStringArray) -> tuple[list[int], list[int]]:
        """Files that are joined with `cat` bring theirs along: the same, or in another order."""
        delimiter, stop = self._header.delimiter, self._header.stop

        def cells(row: str) -> list[str]:
            bare = row.lstrip("\ufeff").rstrip(f"\r\n {delimiter}").split(delimiter)
            return [cell.strip(' "').lower() for cell in bare]

        if not self._header.written:
            return [], []
        names = cells(line := delimiter.join(self._header.written))
        mark, name = re.escape(delimiter), "|".join(map(re.escape, line.split(delimiter)))
        cell = f'[ "]*(?:{name})[ "]*'
        pattern = f"(?i)^\ufeff?(?:{cell}{mark})*{cell}[{mark}\r\n]*$"
        spaces = self.stream.head[: stop - 1].rpartition(b"\n")[2].count(b" ")
        longest = len(line.encode()) + CELL_PADDING * len(names) + spaces
        short = np.flatnonzero(np.diff(buffers_of(records)[1]) <= longest)
        like = short[np.asarray(pc.match_substring_regex(records.take(short), pattern))]
        rows = dict(zip(like.tolist(), map(cells, records.take(like).to_pylist()), strict=True))
        others = [i for i, row in rows.items() if row != names and sorted(row) == sorted(names)]
        return [index for index, row in rows.items() if row == names], others

    def _swallowed(self, records: pa.LargeStringArray) -> int:
        """How many lines within quotes would be rows without quoting."""
        header = self._header
        breaks = places_of(b"\n", contents(records)[:-1])
        if len(breaks) < len(records) or (len(header.names) == 1 and self.format != "tsv"):
            return 0
        offsets = buffers_of(records)[1]
        long = records.filter(
            breaks.searchsorted(offsets[1:] - 1) > breaks.searchsorted(offsets[:-1])
        )
        marks, mark = len(header.names) + header.trailing - 1, re.escape(header.delimiter)
        cell = f"[^{mark}\n]"
        key = "[^\\s,;]*[0-9]" if header.delimiter in ",;" else f"{cell}+"
        # A whole row on the first line, and soon the start of another. Most texts fail this early.
        pattern = (
            f"^{cell}*(?:{mark}{cell}*){{{min(marks, MOST_REPEATS)}}}"
            f"(?:\n[\r\n]*[^\n]*){{0,{NEAR_LINES - 1}}}\n[\r\n]*{key}{mark if marks else ''}"
        )
        suspects = long.filter(pc.match_substring_regex(long, pattern)).to_pylist()
        return sum(_rows_within(record, header.delimiter, marks) for record in suspects)

    def parse(self, records: pa.LargeStringArray) -> tuple[Mapping[str, Any], Problems]:
        names, content = self._header.names + [""] * self._header.trailing, contents(records)
        if self._header.is_spaced:
            content = _Rows(self._header, self.options.quoting is not False).unspaced(content)
        table = pyarrow.csv.read_csv(
            # Arrow would take a byte-order mark off the first row, so a blank line goes first.
            pa.BufferReader(b"".join([b"\n", content, b"\n"])),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(content) + 3, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._header.delimiter,
                quote_char='"' if self.options.quoting is not False else False,
                newlines_in_values=True,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=list({key: None for (key,) in self._paths.values()}),
            ),
        )
        problems = dict.fromkeys(
            self._headers_among(records)[1] if self._has_other_order else (),
            "it is the header again, but in another order, so the rows below it would be read "
            "from the wrong columns; split the file there",
        )
        return {name: table[key] for name, (key,) in self._paths.items()}, problems


def _rows_within(record: str, delimiter: str, marks: int) -> int:
    """The lines after its first, if half of them begin like a row and one is a whole row."""
    first, *lines = (line for line in record.split("\n") if line.strip())
    like = [line for line in lines if line.find(delimiter) > 0 or not marks]
    if delimiter in ",;":  # prose has these, so only ids that count on give it away
        if not (id := _ID.fullmatch(first.partition(delimiter)[0])):
            return 0
        number, digits = int(id[2]), len(id[2])
        ids = {f"{id[1]}{number + step:0{digits}}" for step in range(1, len(lines) + 1)}
        like = [line for line in like if line.partition(delimiter)[0] in ids]
    is_whole = any(line.count(delimiter) == marks for line in like)
    return len(lines) if is_whole and 2 * len(like) >= len(lines) else 0


class _Rows(Framer):
    """Checks each row as it goes, because Arrow reads past a stray quote without a word."""

    def __init__(self, header: Header, quoting: bool) -> None:
        self._skipped, self._width = header.stop, len(header.names)
        self._delimiter = header.delimiter
        self._has_plain_rows = self._width > 0 and not (header.is_spaced or header.trailing)
        self._dialect = ord(header.delimiter), quoting, self._width
        mark = re.escape(header.delimiter).encode()
        bare = rb"[^%b\r\n]*+" % mark
        opened = rb'"[^"]*+(?:""[^"]*+)*+' if quoting else rb"(?!)"
        field = rb'(?:%b"|(?!")%b)' % (opened, bare) if quoting else bare
        end = rb"\r*+(?:\n|\Z)"
        self._spaced = re.compile(rb"(%b%b?)(?:(?<=%b) )?" % (field, mark, mark))
        mark += b" ?+" * header.is_spaced
        self._field = re.compile(field + mark)
        # Spreadsheets save an empty row as its delimiters. With one column, "" is an empty text.
        filler = rb"(?:%b|[ \t\x1a\r]%b)*+" % (mark, b'|""' * (self._width > 1))
        self._row = re.compile(
            rb"(?P<blank>(?:%b\n)++|%b\Z)" % (filler, filler)
            + rb"|(?P<sound>(?:%b%b){%d}%b" % (field, mark, self._width - 1, field)
            + rb"%b%b)" % (mark * header.trailing, end)
            + rb"|(?P<uneven>(?:%b%b)*+%b%b)" % (field, mark, field, end)
            + rb"|(?P<unclosed>(?=(?:%b%b)*+%b\Z))?[^\n]*+\n?" % (field, mark, opened)
        )

    def bounds(self, data: bytes, is_last: bool) -> Bounds:
        used = min(self._skipped, len(data))
        self._skipped -= used
        pairs: list[tuple[int, int]] = []  # of rows that were matched since the last run
        runs, problems = [], {}
        room = np.empty(len(data) // (self._width + 1) * self._has_plain_rows, np.int64)
        while used < len(data):
            if count := find_plain_rows(as_bytes(data), used, *self._dialect, room):
                runs += [
                    Bounds.of(pairs, 0)[:2],
                    (np.append(used, room[: count - 1]), room[:count]),
                ]
                pairs, used, room = [], int(room[count - 1]), room[count:]
            for match in itertools.islice(self._row.finditer(data, used), CAREFUL_ROWS):
                kind, (start, stop) = match.lastgroup, match.span()
                if not is_last and (kind == "unclosed" or not data.endswith(b"\n", 0, stop)):
                    break
                used = stop
                if kind != "blank":
                    pairs.append((start, stop))
                    if kind != "sound":
                        problems[start] = self._problem(match)
            else:
                continue
            break
        starts, stops = map(np.concatenate, zip(*runs, Bounds.of(pairs, 0)[:2], strict=True))
        return Bounds(starts, stops, used, problems)

    def unspaced(self, rows: pa.Buffer) -> bytes:
        return self._spaced.sub(rb"\1", rows.to_pybytes())

    def _problem(self, row: re.Match[bytes]) -> str:
        if row.lastgroup != "uneven":
            return (
                "a quote is not closed, or a quote or a carriage return is out of place; "
                "if quotes in this file are ordinary characters, pass quoting=False"
            )
        count, position = 1, 0
        while field := self._field.match(row[0], position):
            count, position = count + 1, field.end()
        divided = "" if self._delimiter == NO_DELIMITER else f" divided by {self._delimiter!r}"
        return f"the header has {self._width} fields{divided}, but this row has {count}"


class _Row(NamedTuple):
    line: int
    cells: list[str]
    stop: int
    follows_gap: bool

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def width(self) -> int:
        """Without the empty cells at its end."""
        return max(index for index, cell in enumerate(self.cells, 1) if cell)


def _find_header(stream: TextStream, usual: str, selection: Selection) -> Header:
    options = selection.options
    delimiters = options.delimiter or usual + DELIMITERS.replace(usual, "")
    tables = {
        mark: list(itertools.islice(_rows(stream, mark, options), SEARCHED_ROWS))
        for mark in delimiters
    }
    if not any(tables.values()):
        if _CONTENT.search(stream.head) or not stream.is_short:
            raise InputError(f"{stream.entry} has no header in its first 64 KiB; see header_line=")
        return Header([], usual, len(stream.head))
    tables = {mark: rows for mark, rows in tables.items() if rows}
    above = stream.head.split(b"\n", (options.header_line or 1) - 1)[:-1]
    titles = sum(bool(_CONTENT.search(line)) for line in above)
    if names := list(options.column_names or ()):
        mark = next((m for m, rows in tables.items() if len(rows[0].cells) == len(names)), usual)
        delimiter = options.delimiter or (mark if names[1:] else NO_DELIMITER)
        if not options.header_line:
            return Header(names, delimiter, 0)
        row = tables[options.delimiter or mark][0]
        return Header(names, delimiter, row.stop, titles, written=row.cells)
    wanted = {folded(name).strip('"') for name in selection.wanted}
    found = [
        (row, mark)
        for mark, rows in tables.items()
        for row in (rows[:1] if options.header_line else _below_titles(rows))
        if wanted & set(map(folded, row.cells))
    ]
    if (
        not found
        and not options.header_line
        and all(len(rows[0].cells) == 1 for rows in tables.values())
    ):
        mark, rows = next(iter(tables.items()))  # a title above one column is no narrower than it
        found = [
            (row, mark) for row in rows[: TITLE_ROWS + 1] if wanted & set(map(folded, row.cells))
        ]
    found = found or [(rows[0], mark) for mark, rows in tables.items()]
    row, mark = min(found, key=lambda pair: (pair[0].line, -pair[0].filled))
    if len(row.cells) == 1 and (wider := [other for other, _ in found if other.filled > 1]):
        raise InputError(
            f"{stream.entry}: the header could be line {row.line} or line {wider[0].line}; "
            "choose one with header_line="
        )
    below = [other for other in tables[mark] if other.line >= row.line]
    width = min(max(other.width for other in below), len(row.cells))
    names = [name or f"column_{index + 1}" for index, name in enumerate(row.cells[:width])]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise InputError(
            f"{stream.entry} has two columns named {repeated!r}; name them all with "
            f"column_names= and header_line={row.line}"
        )
    titles += tables[mark].index(row)
    delimiter = options.delimiter or (mark if row.cells[1:] else NO_DELIMITER)
    top = stream.head[: below[-1].stop].split(b"\n", row.line - 1)[-1]
    is_spaced = not options.delimiter and delimiter in ",;|" and _is_spaced(top, delimiter)
    return Header(names, delimiter, row.stop, titles, len(row.cells) - width, is_spaced, row.cells)


def _is_spaced(rows: bytes, delimiter: str) -> bool:
    """Many readers take a quote only right after the delimiter, so people leave no space there."""
    mark, emptied = delimiter.encode(), re.sub(rb'"[^"]*"', b'"', rows)
    has_spaced_header = mark + b" " in emptied.partition(b"\n")[0]
    return has_spaced_header and not re.search(rb'[%b][^ "\r\n]' % mark, emptied)


def _below_titles(rows: list[_Row]) -> Iterator[_Row]:
    """A title is narrower than the header, or set apart from it. A row of data is neither."""
    for index, row in enumerate(rows):
        above = rows[:index]
        is_wider = all(title.cells[0] and title.filled < row.filled for title in above)
        is_first_gap = row.follows_gap and not any(title.follows_gap for title in above[1:])
        if is_wider or (is_first_gap and index <= TITLE_ROWS):
            yield row


def _rows(stream: TextStream, delimiter: str, options: Options) -> Iterator[_Row]:
    """The rows at the top that are not blank, with the padding taken off their cells."""
    first = (options.header_line or 1) - 1
    lines = stream.head.split(b"\n")[: None if stream.is_short else -1][
        : first + 10 * SEARCHED_ROWS
    ]
    stops = list(itertools.accumulate(len(line) + 1 for line in lines))
    reader = csv.reader(
        (f"{line.decode(errors='replace')}\n" for line in lines[first:]),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if options.quoting is not False else csv.QUOTE_NONE,
        skipinitialspace=delimiter != " ",
    )
    line, follows_gap = first + 1, False
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells):
                yield _Row(line, cells, stops[first + reader.line_num - 1], follows_gap)
            line, follows_gap = first + reader.line_num + 1, not any(cells)
    except csv.Error:
        return  # the framer reports that row, with its line
