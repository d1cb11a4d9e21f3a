"""CSV and TSV. Every value is read as text."""

import functools
import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.csv

from arrowtok.corpus.inputs.cutting import Cut, Cutter
from arrowtok.corpus.inputs.header import NO_DELIMITER, Header, find_header
from arrowtok.corpus.inputs.records import Problems, TextSource, contents
from arrowtok.corpus.inputs.source import Survey
from arrowtok.notices import say_once


class DelimitedSource(TextSource):
    @functools.cached_property
    def _header(self) -> Header:
        return find_header(self.stream, "\t" if self.kind == "tsv" else ",", self.selection)

    @functools.cached_property
    def _paths(self) -> dict[str, tuple[str, ...]]:
        schema = pa.schema((name, pa.string()) for name in self._header.names)
        return self.selection.paths(self.entry, schema)

    def survey(self, budget: int) -> Survey:
        header = self._header
        if header.has_title:
            say_once("skipping the lines above a CSV header; --header-line names another line")
        if header.is_spaced:
            say_once("dropping the space after each CSV delimiter; --delimiter keeps it")
        return Survey(
            pa.schema((name, pa.string()) for name in self._paths),
            tuple((name, "") for name in header.names),
            is_typed=False,
            advice="; if those are not the columns, see delimiter=, header_line= and column_names=",
        )

    def cutter(self) -> Cutter:
        return _Rows(self._header, self.options.quoting)

    def parse(self, records: pa.LargeStringArray) -> tuple[Mapping[str, Any], Problems]:
        names, content = self._header.names + [""] * self._header.trailing, contents(records)
        if self._header.is_spaced:
            content = _Rows(self._header, self.options.quoting).unspaced(content)
        table = pyarrow.csv.read_csv(
            # Arrow would take a byte-order mark off the first row, so a blank line goes first.
            pa.BufferReader(b"".join([b"\n", content, b"\n"])),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(content) + 3, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._header.delimiter,
                quote_char='"' if self.options.quoting else False,
                newlines_in_values=True,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=list({key: None for (key,) in self._paths.values()}),
            ),
        )
        return {name: table[key] for name, (key,) in self._paths.items()}, {}


class _Rows(Cutter):
    """Checks each row as it cuts, because Arrow reads past a stray quote without a word."""

    def __init__(self, header: Header, quoting: bool) -> None:
        self._skipped, self._width = header.stop, len(header.names)
        self._delimiter = header.delimiter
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

    def cut(self, data: bytes, is_last: bool) -> Cut:
        used = min(self._skipped, len(data))
        self._skipped -= used
        spans, problems = [], {}
        for match in self._row.finditer(data, used):
            kind, (start, stop) = match.lastgroup, match.span()
            if not is_last and (kind == "unclosed" or not data.endswith(b"\n", 0, stop)):
                break
            used = stop
            if kind != "blank":
                spans.append((start, stop))
                if kind != "sound":
                    problems[start] = self._problem(match)
        return Cut.of(spans, used)._replace(problems=problems)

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
