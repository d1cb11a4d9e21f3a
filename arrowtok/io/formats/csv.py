"""CSV and TSV. Every value is read as text, and the wanted columns' names show the header."""

import csv
import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from arrowtok.core.columns import compute as pc
from arrowtok.core.columns.finder import folded
from arrowtok.core.options.groups import Options
from arrowtok.errors import InputError
from arrowtok.io.filesystem.text_stream import TextStream
from arrowtok.io.formats.base import Survey
from arrowtok.io.formats.records import (
    Bounds,
    Fatal,
    Framer,
    Problems,
    TextReader,
    buffers_of,
    contents,
    places_of,
)
from arrowtok.io.formats.selection import Selection
from arrowtok.kernels.arrays import as_bytes
from arrowtok.kernels.io.scanning import find_plain_rows

DELIMITERS = ",;\t|"
NO_DELIMITER = "\x1f"  # in a file of one column, a comma is text
SEARCHED_ROWS = 30
TITLE_ROWS = 3  # above one column, where they are no narrower than the header
CELL_PADDING = 8  # bytes of quotes, spaces and delimiters around a name in a repeated header
MOST_REPEATS = 1000  # in one of Arrow's regular expressions
CAREFUL_ROWS = 16  # are matched one by one, from a row that the kernel does not vouch for
_ID = re.compile(r"(\S{0,64}?)([0-9]{1,18})")
_NUMBER = re.compile(r"[-+]?[0-9][0-9.,:/-]*")  # or a date
_REMARK = re.compile(rb"sep=.\s*$|# |#.*:")  # Excel's hint, or a comment
_CONTENT = re.compile(rb'[^\s,;|"]')
_SWALLOWED = Fatal(
    "a quote here closes only on a later line, and the lines up to there look like rows; "
    "pass quoting=False if they are rows, or quoting=True if they are one field"
)
_REORDERED = Fatal(
    "it is the header again, but in another order, so the rows below it would be read "
    "from the wrong columns; split the file there"
)


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    stop: int  # the position where the rows begin
    line: int = 0
    trailing: int = 0  # delimiters that end every line, with nothing after them
    is_spaced: bool = False  # a space follows every delimiter, and is no part of the text
    written: Sequence[str] = ()  # the file's own names, if it has any
    is_quoted: bool = False  # which shows that the file's writer quotes fields
    rival: int | None = None  # a later line that has a wanted name, but may be data


class Reader(TextReader):
    is_table = True

    @functools.cached_property
    def _header(self) -> Header:
        return _find_header(self.stream, "\t" if self.format == "tsv" else ",", self.selection)

    @functools.cached_property
    def _paths(self) -> dict[str, tuple[str, ...]]:
        schema = pa.schema((name, pa.string()) for name in self._header.names)
        return self.selection.paths(self.entry, schema)

    def survey(self, budget: int) -> Survey:
        header = self._header
        advice = "; if those are not the columns, see delimiter=, header_line= and column_names="
        if line := header.rival:
            advice = f"; line {line} may be data, but if it is the header, pass header_line={line}"
        return Survey(
            pa.schema((name, pa.string()) for name in self._paths),
            tuple((name, "") for name in header.names),
            is_typed=False,
            advice=advice,
        )

    def framer(self) -> "_Rows":
        return _Rows(self._header, self.options["quoting"] is not False, self._doubts_quotes)

    @property
    def too_long(self) -> str:
        return f"{super().too_long}, or pass quoting=False if a quote is never closed"

    @property
    def _doubts_quotes(self) -> bool:
        """CSV has a standard for quotes. TSV has none, so even one column is in doubt there."""
        is_table = len(self._header.names) > 1 or self.format == "tsv"
        return is_table and self.options["quoting"] is None and not self._header.is_quoted

    def screened(self, records: pa.LargeStringArray) -> tuple[Sequence[int], Problems]:
        headers, reordered = self._headers_among(records)
        problems: Problems = dict.fromkeys(reordered, _REORDERED)
        if self._doubts_quotes:
            problems |= dict.fromkeys(self._swallowing(records), _SWALLOWED)
        if len(self._header.names) > 1:
            return headers, problems
        repeated = (
            "it may be a text, or the header of a file that was joined on; "
            f"if it is a text, pass header_line={self._header.line}"
        )
        return (), problems | dict.fromkeys(
            () if self.options["header_line"] else headers, repeated
        )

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

    def _swallowing(self, records: pa.LargeStringArray) -> list[int]:
        header = self._header
        breaks = places_of(b"\n", contents(records)[:-1])
        if len(breaks) < len(records):
            return []
        offsets = buffers_of(records)[1]
        is_long = breaks.searchsorted(offsets[1:] - 1) > breaks.searchsorted(offsets[:-1])
        long, mark = records.filter(is_long), re.escape(header.delimiter)
        marks = min(len(header.names) + header.trailing - 1, MOST_REPEATS)
        # Quick, since each looks at one end: most texts lack a row on their first line or last.
        row = f"(?:[^{mark}\n]*{mark}){{{marks}}}"
        start = f"[^\\s,;]*[0-9]{mark}" if header.delimiter in ",;" else row
        first, last = (pc.match_substring_regex(long, p) for p in (f"^{row}", f"\n{start}.*\n?$"))
        suspects = np.flatnonzero(is_long)[np.asarray(pc.and_(first, last))]
        texts = zip(suspects.tolist(), records.take(suspects).to_pylist(), strict=True)
        return [index for index, text in texts if _reads_as_rows(text, header)]

    def parse(self, records: pa.LargeStringArray) -> tuple[Mapping[str, Any], Problems]:
        names, content = self._header.names + [""] * self._header.trailing, contents(records)
        if self._header.is_spaced:
            content = self.framer().unspaced(content)
        table = pyarrow.csv.read_csv(
            # Arrow would take a byte-order mark off the first row, so a blank line goes first.
            pa.BufferReader(b"".join([b"\n", content, b"\n"])),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(content) + 3, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._header.delimiter,
                quote_char='"' if self.options["quoting"] is not False else False,
                newlines_in_values=True,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=list({key: None for (key,) in self._paths.values()}),
            ),
        )
        return {name: table[key] for name, (key,) in self._paths.items()}, {}


def _reads_as_rows(record: str, header: Header) -> bool:
    """Whether, without quoting, its first line, its last and most between would be rows."""
    first, *lines = (line.split(header.delimiter) for line in record.split("\n") if line.strip())
    width = len(header.names) + header.trailing
    like = [cells for cells in lines if len(cells) >= width]
    if header.delimiter in ",;":  # prose has these, so only ids that count on give it away
        ids = set(_next_ids(first[0], len(lines)))
        like = [cells for cells in like if cells[0] in ids]
    elif width > 1 and first[0][:1].strip():  # then a line that begins blank is indented text
        like = [cells for cells in like if cells[0][:1].strip()]
    return len(first) >= width and 2 * len(like) >= len(lines) > 0 and like[-1] is lines[-1]


def _next_ids(cell: str, count: int) -> list[str]:
    """As a08 is followed by a09 and a10. Empty if the cell ends in no number."""
    if not (id := _ID.fullmatch(cell)):
        return []
    return [f"{id[1]}{int(id[2]) + step:0{len(id[2])}}" for step in range(1, count + 1)]


class _Rows(Framer):
    """Checks each row as it goes, because Arrow reads past a stray quote without a word."""

    def __init__(self, header: Header, quoting: bool, doubts_quotes: bool) -> None:
        self._header, self._doubts_quotes = header, doubts_quotes
        self._skipped, self._width = header.stop, len(header.names)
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
        empty = b'|""(?!")' if quoting and self._width > 1 else b""
        filler = rb"(?:%b|[ \t\x1a\r]%b)*+" % (mark, empty)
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
        if self._doubts_quotes and _reads_as_rows(row[0].decode(errors="replace"), self._header):
            return _SWALLOWED
        count, position, delimiter = 1, 0, self._header.delimiter
        while field := self._field.match(row[0], position):
            count, position = count + 1, field.end()
        divided = "" if delimiter == NO_DELIMITER else f" divided by {delimiter!r}"
        return f"the header has {self._width} fields{divided}, but this row has {count}"


class _Row(NamedTuple):
    line: int
    cells: list[str]
    stop: int
    follows_gap: bool
    text: bytes  # of its first line

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def width(self) -> int:
        """Without the empty cells at its end."""
        return max(index for index, cell in enumerate(self.cells, 1) if cell)


def _find_header(stream: TextStream, usual: str, selection: Selection) -> Header:
    options = selection.options
    delimiters = options["delimiter"] or usual + DELIMITERS.replace(usual, "")
    tables = {
        mark: list(itertools.islice(_rows(stream, mark, options), SEARCHED_ROWS))
        for mark in delimiters
    }
    if not any(tables.values()):
        if _CONTENT.search(stream.head) or not stream.is_short:
            raise InputError(f"{stream.entry} has no header in its first 64 KiB; see header_line=")
        return Header([], usual, len(stream.head))
    tables = {mark: rows for mark, rows in tables.items() if rows}
    if names := list(options["column_names"] or ()):
        mark = next((m for m, rows in tables.items() if len(rows[0].cells) == len(names)), usual)
        delimiter = options["delimiter"] or (mark if names[1:] else NO_DELIMITER)
        if not options["header_line"]:
            return Header(names, delimiter, 0)
        row = tables[options["delimiter"] or mark][0]
        return Header(names, delimiter, row.stop, row.line, written=row.cells)
    wanted = {folded(name).strip('"') for name in selection.wanted}
    named = [
        (row, mark)
        for mark, rows in tables.items()
        for row in (rows[:1] if options["header_line"] else rows)
        if wanted & set(map(folded, row.cells))
    ]
    found = [(row, mark) for row, mark in named if _can_be_header(row, mark, tables, wanted)]
    rival = None if found else min((row.line for row, _ in named), default=None)
    found = found or [(rows[0], mark) for mark, rows in tables.items()]
    row, mark = min(found, key=lambda pair: (pair[0].line, -pair[0].filled))
    if len(row.cells) == 1 and (wider := [other for other, _ in found if other.filled > 1]):
        raise InputError(
            f"{stream.entry}: the header could be line {row.line} or line {wider[0].line}; "
            "choose one with header_line="
        )
    below = [other for other in tables[mark] if other.line >= row.line]
    ids = [other.cells[0] for other in below[1:]]
    if ids and not options["header_line"] and ids == _next_ids(row.cells[0], len(ids)):
        raise InputError(
            f"{stream.entry}: line {row.line} looks like the rows below it; name the columns with "
            f"column_names=, or if it is the header, pass header_line={row.line}"
        )
    width = min(max(other.width for other in below), len(row.cells))
    names = [name or f"column_{index + 1}" for index, name in enumerate(row.cells[:width])]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise InputError(
            f"{stream.entry} has two columns named {repeated!r}; name them all with "
            f"column_names= and header_line={row.line}"
        )
    delimiter = options["delimiter"] or (mark if row.cells[1:] else NO_DELIMITER)
    top = stream.head[: below[-1].stop].split(b"\n", row.line - 1)[-1]
    is_spaced = not options["delimiter"] and delimiter in ",;|" and _is_spaced(top, delimiter)
    trailing, is_quoted = len(row.cells) - width, row.text.startswith(b'"')
    return Header(
        names, delimiter, row.stop, row.line, trailing, is_spaced, row.cells, is_quoted, rival
    )


def _is_spaced(rows: bytes, delimiter: str) -> bool:
    """Many readers take a quote only right after the delimiter, so people leave no space there."""
    mark, emptied = delimiter.encode(), re.sub(rb'"[^"]*"', b'"', rows)
    has_spaced_header = mark + b" " in emptied.partition(b"\n")[0]
    return has_spaced_header and not re.search(rb'[%b][^ "\r\n]' % mark, emptied)


def _can_be_header(
    row: _Row, delimiter: str, tables: Mapping[str, list[_Row]], wanted: set[str]
) -> bool:
    """The first row can. A later one must be unlike data, and each row above unlike a header."""
    rows = tables[delimiter]
    above, below = rows[: rows.index(row)], rows[rows.index(row) + 1 :]
    if not above:
        return True
    names = list(map(folded, row.cells))
    column = next(index for index, name in enumerate(names) if name in wanted)
    alike = [list(map(folded, other.cells)) for other in below if len(other.cells) == len(names)]
    is_value = any(cells[column] == names[column] and cells != names for cells in alike)
    if is_value or 2 * len(alike) < max(len(below), 1):
        return False
    is_apart = row.follows_gap and not below[0].follows_gap
    if _has_number(row) and not (
        is_apart and all(title.filled == 1 < row.filled for title in above)
    ):
        return False
    for mark, (first, *others) in tables.items():  # it may lie in a table with another delimiter
        last = [first, *(other for other in others if other.line <= row.line)][-1]
        if mark != delimiter and 1 < len(first.cells) == len(last.cells):
            return False
    if len(names) == 1:
        is_remarks = all(_REMARK.match(title.text) for title in above)
        return is_remarks or (is_apart and len(above) <= TITLE_ROWS)
    return all(_is_title(title, row, delimiter.encode(), is_apart) for title in above)


def _is_title(row: _Row, header: _Row, delimiter: bytes, is_apart: bool) -> bool:
    is_prose = row.text.count(delimiter + b" ") == row.text.count(delimiter) > 0
    is_prose &= delimiter + b" " not in header.text
    if row.filled >= header.filled:
        return is_apart and (is_prose or _has_number(row))
    # A header may lack one name, that of the index, as pandas and R write it.
    is_narrow = row.filled < header.filled - 1 or (row.filled == 1 and bool(row.cells[0]))
    return is_narrow or is_apart or is_prose


def _has_number(row: _Row) -> bool:
    return any(map(_NUMBER.fullmatch, row.cells))


def _rows(stream: TextStream, delimiter: str, options: Options) -> Iterator[_Row]:
    """The rows at the top that are not blank, with the padding taken off their cells."""
    first = (options["header_line"] or 1) - 1
    lines = stream.head.split(b"\n")[: None if stream.is_short else -1][
        : first + 10 * SEARCHED_ROWS
    ]
    stops = list(itertools.accumulate(len(line) + 1 for line in lines))
    reader = csv.reader(
        (f"{line.decode(errors='replace')}\n" for line in lines[first:]),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if options["quoting"] is not False else csv.QUOTE_NONE,
        skipinitialspace=delimiter != " ",
    )
    line, follows_gap = first + 1, False
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells):
                stop = stops[first + reader.line_num - 1]
                yield _Row(line, cells, stop, follows_gap, lines[line - 1])
            line, follows_gap = first + reader.line_num + 1, not any(cells)
    except csv.Error:
        return  # the framer reports that row, with its line
