"""Finds the header and the delimiter of a CSV file, from the names of the wanted columns."""

import csv
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from arrowtok.corpus.inputs.selection import Selection, folded
from arrowtok.corpus.inputs.streams import Stream
from arrowtok.errors import InputError

DELIMITERS = ",;\t|"
NO_DELIMITER = "\x1f"  # in a file of one column, a comma is text
SEARCHED_ROWS = 30
_CONTENT = re.compile(rb'[^\s,;|"]')


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    stop: int  # the position where the rows begin
    has_title: bool = False
    trailing: int = 0  # delimiters that end every line, with nothing after them
    is_spaced: bool = False  # a space follows every delimiter, and is no part of the text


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


def find_header(stream: Stream, usual: str, selection: Selection) -> Header:
    options = stream.options
    delimiters = options.delimiter or usual + DELIMITERS.replace(usual, "")
    tables = {
        mark: list(itertools.islice(_rows(stream, mark), SEARCHED_ROWS)) for mark in delimiters
    }
    if not any(tables.values()):
        if _CONTENT.search(stream.head) or not stream.is_short:
            raise InputError(f"{stream.entry} has no header in its first 64 KiB; see header_line=")
        return Header([], usual, len(stream.head))
    tables = {mark: rows for mark, rows in tables.items() if rows}
    if names := list(options.column_names or ()):
        mark = next((m for m, rows in tables.items() if len(rows[0].cells) == len(names)), usual)
        stop = tables[mark][0].stop if options.header_line else 0
        return Header(names, options.delimiter or (mark if names[1:] else NO_DELIMITER), stop)
    wanted = {folded(name).strip('"') for name in selection.wanted}
    found = [
        (row, mark)
        for mark, rows in tables.items()
        for row in (rows[:1] if options.header_line else _below_titles(rows))
        if wanted & set(map(folded, row.cells))
    ] or [(rows[0], mark) for mark, rows in tables.items()]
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
    has_title = row is not tables[mark][0]
    delimiter = options.delimiter or (mark if row.cells[1:] else NO_DELIMITER)
    top = stream.head[: below[-1].stop].split(b"\n", row.line - 1)[-1]
    is_spaced = not options.delimiter and delimiter in ",;|" and _is_spaced(top, delimiter)
    return Header(names, delimiter, row.stop, has_title, len(row.cells) - width, is_spaced)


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
        if is_wider or (is_first_gap and index <= 3):
            yield row


def _rows(stream: Stream, delimiter: str) -> Iterator[_Row]:
    """The rows at the top that are not blank, with the padding taken off their cells."""
    first = (stream.options.header_line or 1) - 1
    lines = stream.head.split(b"\n")[: None if stream.is_short else -1][
        : first + 10 * SEARCHED_ROWS
    ]
    stops = list(itertools.accumulate(len(line) + 1 for line in lines))
    reader = csv.reader(
        (f"{line.decode(errors='replace')}\n" for line in lines[first:]),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if stream.options.quoting else csv.QUOTE_NONE,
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
        return  # the cutter reports that row, with its line
