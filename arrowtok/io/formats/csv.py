"""Reads the rows of CSV and TSV files, with every value as text. `csv_header` finds the header."""

import functools
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from arrowtok.core.columns import compute as pc
from arrowtok.io.formats.csv_header import NO_DELIMITER, Header, find_header, next_ids
from arrowtok.io.formats.framing import (
    Bounds,
    FatalProblem,
    Framer,
    bytes_and_offsets,
    find_all,
    joined_bytes,
)
from arrowtok.io.formats.interfaces import InferredSchema, SpellOption
from arrowtok.io.formats.text_reader import Problems, TextReader
from arrowtok.kernels.arrays import as_bytes
from arrowtok.kernels.io.scanning import find_plain_rows
from arrowtok.util.messages import option, plural

CELL_PADDING = 8  # bytes of quotes, spaces and delimiters around a name in a repeated header
MAX_REGEX_REPEATS = 1000  # the most that Arrow's regular expressions allow
REGEX_ROWS = 16  # how many the regex matches where the kernel gives up, before it tries again
_REORDERED_HEADER = FatalProblem(
    "it is the header again, but in another order, so the rows below it would be read "
    "from the wrong columns; split the file there"
)


class Reader(TextReader):
    is_table = True

    @functools.cached_property
    def _header(self) -> Header:
        return find_header(self.stream, "\t" if self.format == "tsv" else ",", self.selection)

    @functools.cached_property
    def _paths(self) -> dict[str, tuple[str, ...]]:
        schema = pa.schema((name, pa.string()) for name in self._header.names)
        return self.selection.column_paths(self.entry, schema)

    def infer_schema(self, budget: int) -> InferredSchema:
        header = self._header
        advice = (
            f"; if those are not the columns, see {option('delimiter')}, {option('header_line')} "
            f"and {option('column_names')}"
        )
        if line := header.rival_line:
            advice = f"; line {line} may be data, but if it is the header, pass "
            advice += option("header_line", line)
        return InferredSchema(
            pa.schema((name, pa.string()) for name in self._paths),
            tuple((name, "") for name in header.names),
            is_typed=False,
            advice=advice,
        )

    def framer(self) -> "_RowFramer":
        quoting = self.options["quoting"] is not False
        return _RowFramer(self._header, quoting, self._doubts_quotes, self.bad_row_option)

    def describe_long_row(self, spell: SpellOption = option) -> str:
        problem = super().describe_long_row(spell)
        return f"{problem}, or pass {spell('quoting', False)} if a quote is never closed"

    @property
    def _doubts_quotes(self) -> bool:
        """Whether this file's quotes may be plain text, rather than mark its fields."""
        # CSV has a standard for quotes. TSV has none, so even one column is in doubt there.
        is_table = len(self._header.names) > 1 or self.format == "tsv"
        return is_table and self.options["quoting"] is None and not self._header.is_quoted

    def screen(self, records: pa.LargeStringArray) -> tuple[Sequence[int], Problems]:
        headers, reordered = self._find_repeated_headers(records)
        problems: Problems = dict.fromkeys(reordered, _REORDERED_HEADER)
        if self._doubts_quotes:
            problems |= dict.fromkeys(self._find_swallowed_rows(records), _swallowed_rows())
        if len(self._header.names) > 1:
            return headers, problems
        # With one column, a repeated header cannot be told from a text.
        if headers and not self.options["header_line"]:
            problem = (
                "it may be a text, or the header of a file that was joined on; "
                f"if it is a text, pass {self.bad_row_option('header_line', self._header.line)}"
            )
            problems |= dict.fromkeys(headers, problem)
        return (), problems

    def _find_repeated_headers(self, records: pa.LargeStringArray) -> tuple[list[int], list[int]]:
        """Finds the headers of files joined by `cat`: those in our order, and those in another."""
        delimiter, stop = self._header.delimiter, self._header.stop

        def cells(row: str) -> list[str]:
            bare = row.lstrip("\ufeff").rstrip(f"\r\n {delimiter}").split(delimiter)
            return [cell.strip(' "').lower() for cell in bare]

        if not self._header.file_names:
            return [], []
        names = cells(line := delimiter.join(self._header.file_names))
        mark, name = re.escape(delimiter), "|".join(map(re.escape, line.split(delimiter)))
        cell = f'[ "]*(?:{name})[ "]*'
        pattern = f"(?i)^\ufeff?(?:{cell}{mark})*{cell}[{mark}\r\n]*$"
        spaces = self.stream.head[: stop - 1].rpartition(b"\n")[2].count(b" ")
        longest = len(line.encode()) + CELL_PADDING * len(names) + spaces
        short = np.flatnonzero(np.diff(bytes_and_offsets(records)[1]) <= longest)
        alike = short[np.asarray(pc.match_substring_regex(records.take(short), pattern))]
        rows = dict(zip(alike.tolist(), map(cells, records.take(alike).to_pylist()), strict=True))
        others = [i for i, row in rows.items() if row != names and sorted(row) == sorted(names)]
        return [index for index, row in rows.items() if row == names], others

    def _find_swallowed_rows(self, records: pa.LargeStringArray) -> list[int]:
        """Finds the records in which a stray quote seems to have joined several rows."""
        header = self._header
        breaks = find_all(b"\n", joined_bytes(records)[:-1])
        if len(breaks) < len(records):
            return []
        offsets = bytes_and_offsets(records)[1]
        is_long = breaks.searchsorted(offsets[1:] - 1) > breaks.searchsorted(offsets[:-1])
        long, mark = records.filter(is_long), re.escape(header.delimiter)
        marks = min(len(header.names) + header.trailing - 1, MAX_REGEX_REPEATS)
        # Quick, since each looks at one end: most texts lack a row on their first line or last.
        row = f"(?:[^{mark}\n]*{mark}){{{marks}}}"
        start = f"[^\\s,;]*[0-9]{mark}" if header.delimiter in ",;" else row
        first, last = (pc.match_substring_regex(long, p) for p in (f"^{row}", f"\n{start}.*\n?$"))
        suspects = np.flatnonzero(is_long)[np.asarray(pc.and_(first, last))]
        texts = zip(suspects.tolist(), records.take(suspects).to_pylist(), strict=True)
        return [index for index, text in texts if _looks_like_rows(text, header)]

    def parse(self, records: pa.LargeStringArray) -> tuple[Mapping[str, Any], Problems]:
        names, content = self._header.names + [""] * self._header.trailing, joined_bytes(records)
        if self._header.is_spaced:
            content = self.framer().strip_spaces(content)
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


def _swallowed_rows() -> FatalProblem:
    return FatalProblem(
        "a quote here closes only on a later line, and the lines up to there look like rows; pass "
        f"{option('quoting', False)} if they are rows, or {option('quoting', True)} if they are "
        "one field"
    )


def _looks_like_rows(record: str, header: Header) -> bool:
    """Whether a record's first line, its last and most between would be rows without quoting."""
    first, *lines = (line.split(header.delimiter) for line in record.split("\n") if line.strip())
    width = len(header.names) + header.trailing
    alike = [cells for cells in lines if len(cells) >= width]
    if header.delimiter in ",;":  # prose has these, so only consecutive ids show rows
        ids = set(next_ids(first[0], len(lines)))
        alike = [cells for cells in alike if cells[0] in ids]
    elif width > 1 and first[0][:1].strip():  # then a line that begins blank is indented text
        alike = [cells for cells in alike if cells[0][:1].strip()]
    return len(first) >= width and 2 * len(alike) >= len(lines) > 0 and alike[-1] is lines[-1]


class _RowFramer(Framer):
    """Finds the rows and validates each, because Arrow silently reads past a stray quote."""

    def __init__(
        self, header: Header, quoting: bool, doubts_quotes: bool, spell: SpellOption
    ) -> None:
        self._header, self._doubts_quotes, self._spell = header, doubts_quotes, spell
        self._skipped, self._width = header.stop, len(header.names)
        self._has_plain_rows = self._width > 0 and not (header.is_spaced or header.trailing)
        self._dialect = ord(header.delimiter), quoting, self._width
        mark = re.escape(header.delimiter).encode()
        bare = rb"[^%b\r\n]*+" % mark
        opened = rb'"[^"]*+(?:""[^"]*+)*+' if quoting else rb"(?!)"
        field = rb'(?:%b"|(?!")%b)' % (opened, bare) if quoting else bare
        end = rb"\r*+(?:\n|\Z)"
        self._spaced = re.compile(rb"(%b%b?)(?:(?<=%b) )?" % (field, mark, mark))
        if header.is_spaced:
            mark += b" ?+"
        self._field = re.compile(field + mark)
        # Spreadsheets save an empty row as its delimiters. With one column, "" is an empty text.
        empty = b'|""(?!")' if quoting and self._width > 1 else b""
        filler = rb"(?:%b|[ \t\x1a\r]%b)*+" % (mark, empty)
        self._row = re.compile(
            rb"(?P<blank>(?:%b\n)++|%b\Z)" % (filler, filler)
            + rb"|(?P<valid>(?:%b%b){%d}%b" % (field, mark, self._width - 1, field)
            + rb"%b%b)" % (mark * header.trailing, end)
            + rb"|(?P<uneven>(?:%b%b)*+%b%b)" % (field, mark, field, end)
            + rb"|(?P<unclosed>(?=(?:%b%b)*+%b\Z))?[^\n]*+\n?" % (field, mark, opened)
        )

    def find_records(self, data: bytes, is_last: bool) -> Bounds:
        consumed = min(self._skipped, len(data))
        self._skipped -= consumed
        pairs: list[tuple[int, int]] = []  # of rows that were matched since the last run
        runs, problems = [], {}
        # The kernel fills this with the ends of rows. With no room, it leaves all to the regex.
        ends = np.empty(len(data) // (self._width + 1) if self._has_plain_rows else 0, np.int64)
        while consumed < len(data):
            if count := find_plain_rows(as_bytes(data), consumed, *self._dialect, ends):
                runs.append(Bounds.of(pairs, 0)[:2])
                runs.append((np.append(consumed, ends[: count - 1]), ends[:count]))
                pairs, consumed, ends = [], int(ends[count - 1]), ends[count:]
            for match in itertools.islice(self._row.finditer(data, consumed), REGEX_ROWS):
                kind, (start, stop) = match.lastgroup, match.span()
                if not is_last and (kind == "unclosed" or not data.endswith(b"\n", 0, stop)):
                    break
                consumed = stop
                if kind != "blank":
                    pairs.append((start, stop))
                    if kind != "valid":
                        problems[start] = self._describe_problem(match)
            else:
                continue
            break
        starts, stops = map(np.concatenate, zip(*runs, Bounds.of(pairs, 0)[:2], strict=True))
        return Bounds(starts, stops, consumed, problems)

    def strip_spaces(self, rows: pa.Buffer) -> bytes:
        """Removes the space that follows each delimiter outside quotes."""
        return self._spaced.sub(rb"\1", rows.to_pybytes())

    def _describe_problem(self, row: re.Match[bytes]) -> str:
        if row.lastgroup != "uneven":
            return (
                "a quote is not closed, or a quote or a carriage return is out of place; "
                "if quotes in this file are ordinary characters, pass "
                + self._spell("quoting", False)
            )
        if self._doubts_quotes and _looks_like_rows(row[0].decode(errors="replace"), self._header):
            return _swallowed_rows()
        count, position, delimiter = 1, 0, self._header.delimiter
        while field := self._field.match(row[0], position):
            count, position = count + 1, field.end()
        divided = "" if delimiter == NO_DELIMITER else f" divided by {delimiter!r}"
        return f"the header has {plural(self._width, 'field')}{divided}, but this row has {count}"
