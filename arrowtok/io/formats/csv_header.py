"""Chooses the header and the delimiter of a CSV file, from its first rows.

The header is the first row that names a wanted column and is unlike data, so titles above it are
skipped. If no row qualifies, it is the first row. Where two could be it, the user has to choose.
"""

import csv
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from arrowtok.core.columns.finder import fold_name
from arrowtok.core.options.groups import ReadOptions
from arrowtok.errors import InputError
from arrowtok.io.filesystem.text_stream import TextStream
from arrowtok.io.formats.column_selection import ColumnSelection
from arrowtok.util.messages import option

DELIMITERS = ",;\t|"
NO_DELIMITER = "\x1f"  # in a file of one column, a comma is text
SEARCHED_ROWS = 30
MAX_TITLE_ROWS = 3  # above one column, where titles are no narrower than the header
_ID = re.compile(r"(\S{0,64}?)([0-9]{1,18})")
_NUMBER = re.compile(r"[-+]?[0-9][0-9.,:/-]*")  # or a date
_COMMENT = re.compile(rb"sep=.\s*$|# |#.*:")  # or Excel's hint of the delimiter
_CONTENT = re.compile(rb'[^\s,;|"]')


class Header(NamedTuple):
    """The columns of a CSV file, and what its first rows show of how it is written."""

    names: list[str]
    delimiter: str
    stop: int  # the position where the rows begin
    line: int = 0
    trailing: int = 0  # delimiters that end every line, with nothing after them
    is_spaced: bool = False  # a space follows every delimiter, and is no part of the text
    file_names: Sequence[str] = ()  # the names as the file has them, if it has any
    is_quoted: bool = False  # which shows that the file's writer quotes fields
    rival_line: int | None = None  # a later line that has a wanted name, but may be data


class _Row(NamedTuple):
    line: int
    cells: list[str]
    stop: int
    follows_gap: bool
    text: bytes  # of its first line

    @property
    def filled(self) -> int:
        """The number of cells that are not empty."""
        return sum(map(bool, self.cells))

    @property
    def width(self) -> int:
        """The number of cells up to the last that is not empty."""
        return max(index for index, cell in enumerate(self.cells, 1) if cell)


_Parses = Mapping[str, list[_Row]]  # the first rows, as each possible delimiter divides them


def find_header(stream: TextStream, default_delimiter: str, selection: ColumnSelection) -> Header:
    """Finds the header of a CSV file, and raises if it is missing or ambiguous."""
    options = selection.options
    delimiters = default_delimiter + DELIMITERS.replace(default_delimiter, "")
    parses = {
        delimiter: rows
        for delimiter in options["delimiter"] or delimiters
        if (rows := list(itertools.islice(_top_rows(stream, delimiter, options), SEARCHED_ROWS)))
    }
    if not parses:
        if _CONTENT.search(stream.head) or not stream.is_short:
            raise InputError(
                f"{stream.entry} has no header in its first 64 KiB; see {option('header_line')}"
            )
        return Header([], default_delimiter, len(stream.head))
    if options["column_names"]:
        return _header_from_options(parses, default_delimiter, options)

    row, delimiter, rival_line = _choose_header_row(stream, parses, selection)
    rows = [other for other in parses[delimiter] if other.line >= row.line]
    names = _column_names(stream, rows, options)
    delimiter = options["delimiter"] or (delimiter if row.cells[1:] else NO_DELIMITER)
    top = stream.head[: rows[-1].stop].split(b"\n", row.line - 1)[-1]
    is_spaced = not options["delimiter"] and delimiter in ",;|" and _is_spaced(top, delimiter)
    trailing, is_quoted = len(row.cells) - len(names), row.text.startswith(b'"')
    return Header(
        names, delimiter, row.stop, row.line, trailing, is_spaced, row.cells, is_quoted, rival_line
    )


def next_ids(cell: str, count: int) -> list[str]:
    """Returns the ids that follow one, as a09 and a10 follow a08; none unless it ends in digits."""
    if not (id := _ID.fullmatch(cell)):
        return []
    return [f"{id[1]}{int(id[2]) + step:0{len(id[2])}}" for step in range(1, count + 1)]


def _header_from_options(parses: _Parses, default_delimiter: str, options: ReadOptions) -> Header:
    """Builds the header from `column_names`, with the delimiter that gives as many cells."""
    names = list(options["column_names"] or ())
    fitting = (delimiter for delimiter, rows in parses.items() if len(rows[0].cells) == len(names))
    delimiter = options["delimiter"] or next(fitting, default_delimiter)
    effective = delimiter if options["delimiter"] or names[1:] else NO_DELIMITER
    if not options["header_line"]:
        return Header(names, effective, 0)
    # A line of nothing but delimiters is blank to that delimiter, and a row to the others.
    row, *_ = parses.get(delimiter) or next(iter(parses.values()))
    return Header(names, effective, row.stop, row.line, file_names=row.cells)


def _choose_header_row(
    stream: TextStream, parses: _Parses, selection: ColumnSelection
) -> tuple[_Row, str, int | None]:
    """Returns the header's row, its delimiter, and any later line that might be the header."""
    wanted = {fold_name(name).strip('"') for name in selection.wanted}
    named = [
        (row, delimiter)
        for delimiter, rows in parses.items()
        for row in (rows[:1] if selection.options["header_line"] else rows)
        if wanted & set(map(fold_name, row.cells))
    ]
    candidates = [pair for pair in named if _can_be_header(*pair, parses, wanted)]
    rival_line = None
    if not candidates:
        candidates = [(rows[0], delimiter) for delimiter, rows in parses.items()]
        rival_line = min((row.line for row, _ in named), default=None)
    row, delimiter = min(candidates, key=lambda pair: (pair[0].line, -pair[0].filled))
    if len(row.cells) == 1 and (wider := [other for other, _ in candidates if other.filled > 1]):
        raise InputError(
            f"{stream.entry}: the header could be line {row.line} or line {wider[0].line}; "
            f"choose one with {option('header_line')}"
        )
    return row, delimiter, rival_line


def _column_names(stream: TextStream, rows: list[_Row], options: ReadOptions) -> list[str]:
    """Returns the names in the first of the rows, and raises if they look like data or repeat."""
    header, ids = rows[0], [row.cells[0] for row in rows[1:]]
    if ids and not options["header_line"] and ids == next_ids(header.cells[0], len(ids)):
        raise InputError(
            f"{stream.entry}: line {header.line} looks like the rows below it; name the columns "
            f"with {option('column_names')}, or if it is the header, pass "
            + option("header_line", header.line)
        )
    cells = header.cells[: max(row.width for row in rows)]
    names = [cell or f"column_{index}" for index, cell in enumerate(cells, 1)]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise InputError(
            f"{stream.entry} has two columns named {repeated!r}; name them all with "
            f"{option('column_names')} and {option('header_line', header.line)}"
        )
    return names


def _is_spaced(rows: bytes, delimiter: str) -> bool:
    """Whether a space follows each delimiter. It may lack before a quote, as many readers need."""
    mark, emptied = delimiter.encode(), re.sub(rb'"[^"]*"', b'"', rows)
    has_spaced_header = mark + b" " in emptied.partition(b"\n")[0]
    return has_spaced_header and not re.search(rb'[%b][^ "\r\n]' % mark, emptied)


def _can_be_header(row: _Row, delimiter: str, parses: _Parses, wanted: set[str]) -> bool:
    """Whether a row is the first, or else is unlike data and has only titles above it."""
    rows = parses[delimiter]
    above, below = rows[: rows.index(row)], rows[rows.index(row) + 1 :]
    if not above:
        return True
    names = list(map(fold_name, row.cells))
    column = next(index for index, name in enumerate(names) if name in wanted)
    alike = [list(map(fold_name, other.cells)) for other in below if len(other.cells) == len(names)]
    is_value = any(cells[column] == names[column] and cells != names for cells in alike)
    if is_value or 2 * len(alike) < max(len(below), 1):
        return False
    is_apart = row.follows_gap and not below[0].follows_gap
    has_plain_titles = is_apart and all(title.filled == 1 < row.filled for title in above)
    if _has_number(row) and not has_plain_titles:
        return False
    for mark, (first, *others) in parses.items():  # it may lie in a table with another delimiter
        last = [first, *(other for other in others if other.line <= row.line)][-1]
        if mark != delimiter and 1 < len(first.cells) == len(last.cells):
            return False
    if len(names) == 1:
        are_comments = all(_COMMENT.match(title.text) for title in above)
        return are_comments or (is_apart and len(above) <= MAX_TITLE_ROWS)
    return all(_is_title(title, row, delimiter.encode(), is_apart) for title in above)


def _is_title(row: _Row, header: _Row, delimiter: bytes, is_apart: bool) -> bool:
    """Whether a row above `header` is a title. `is_apart` if a blank line precedes the header."""
    is_prose = row.text.count(delimiter + b" ") == row.text.count(delimiter) > 0
    is_prose &= delimiter + b" " not in header.text
    if row.filled >= header.filled:
        return is_apart and (is_prose or _has_number(row))
    # A header may lack one name, that of the index, as pandas and R write it.
    is_narrow = row.filled < header.filled - 1 or (row.filled == 1 and bool(row.cells[0]))
    return is_narrow or is_apart or is_prose


def _has_number(row: _Row) -> bool:
    return any(map(_NUMBER.fullmatch, row.cells))


def _top_rows(stream: TextStream, delimiter: str, options: ReadOptions) -> Iterator[_Row]:
    """Yields the file's first rows that are not blank, with their cells stripped of padding."""
    first = (options["header_line"] or 1) - 1
    lines = stream.head.split(b"\n")
    if not stream.is_short:
        lines.pop()  # it may be cut off
    lines = lines[: first + 10 * SEARCHED_ROWS]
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
