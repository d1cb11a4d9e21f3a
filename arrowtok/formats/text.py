"""Plain text, with a document for each line, paragraph or file, or between separators."""

import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from arrowtok.formats.base import Survey
from arrowtok.formats.records import Bounds, Framer, Lines, Problems, TextReader

PARAGRAPH_BREAK = rb"\n[ \t\r]*\n"


class Reader(TextReader):
    @property
    def _name(self) -> str:
        """Its one column is the one that was asked for."""
        chosen = (name for name, option in self.selection.wanted.items() if option == "column")
        return next(chosen, "text")

    def survey(self, budget: int) -> Survey:
        schema = pa.schema([(self._name, pa.string())])
        return Survey(schema, ((self._name, "string"),), is_typed=False)

    def framer(self) -> Framer:
        if separator := self.options.separator:
            lines = separator.replace("\r\n", "\n").encode(errors="surrogateescape").split(b"\n")
            return Separated(rb"\r?\n".join(map(re.escape, lines)))
        if self.options.document_per == "paragraph":
            return Separated(PARAGRAPH_BREAK)
        return WholeFile() if self.options.document_per == "file" else Lines()

    def parse(self, records: pa.LargeStringArray) -> tuple[Mapping[str, Any], Problems]:
        if self.options.document_per == "paragraph":
            records = pc.replace_substring_regex(records, r"^\s*\n", "", max_replacements=1)
        if self.options.document_per != "file":
            records = pc.ascii_trim(records, "\r\n")
        if b"\r" in records.buffers()[2].to_pybytes():
            records = pc.replace_substring(records, "\r\n", "\n")
        return {self._name: records}, {}


class WholeFile(Framer):
    is_whole_file = can_resume = True

    def bounds(self, data: bytes, is_last: bool) -> Bounds:
        return Bounds.of([(0, len(data))], len(data)) if is_last else Bounds.of([], 0)


class Separated(Framer):
    can_resume = True

    def __init__(self, separator: bytes) -> None:
        """`separator` is a regular expression."""
        self._separator = re.compile(separator)

    def bounds(self, data: bytes, is_last: bool) -> Bounds:
        pairs, start = [], 0
        for match in self._separator.finditer(data):
            pairs.append((start, match.start()))
            start = match.end()
        if is_last:
            return Bounds.of([*pairs, (start, len(data))], len(data))
        return Bounds.of(pairs, start)

    def droppable(self, data: bytes) -> int:
        return max(len(data) - len(self._separator.pattern), 0)
