"""Plain text, with a document for each line, paragraph or file, or between separators."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import compute as pc
from arrowtok.io.formats.base import Survey
from arrowtok.io.formats.records import (
    FILLED,
    Bounds,
    Framer,
    Lines,
    Problems,
    TextReader,
    contents,
    count_of,
    places_of,
)

PARAGRAPH_BREAK = rb"\n[ \t\r]*\n"


class Reader(TextReader):
    @property
    def _name(self) -> str:
        """Its one column is the one that was asked for."""
        chosen = (name for name, option in self.selection.wanted.items() if option == "column")
        return next(chosen, "text")

    @property
    def trims(self) -> bool:  # type: ignore[override]
        return self.options["document_per"] != "file"

    def survey(self, budget: int) -> Survey:
        schema = pa.schema([(self._name, pa.string())])
        return Survey(schema, ((self._name, "string"),), is_typed=False)

    def framer(self) -> Framer:
        if separator := self.options["separator"]:
            lines = separator.replace("\r\n", "\n").encode(errors="surrogateescape").split(b"\n")
            return Separated(rb"\r?\n".join(map(re.escape, lines)), b"" if lines[1:] else lines[0])
        if self.options["document_per"] == "paragraph":
            return Separated(PARAGRAPH_BREAK)
        return WholeFile() if self.options["document_per"] == "file" else Lines()

    def split(self, content: bytes) -> list[bytes] | None:
        framer = self.framer()
        if framer.is_whole_file:
            return list(filter(FILLED.search, [content]))
        parts = (
            framer.separator.split(content)
            if isinstance(framer, Separated)
            else content.split(b"\n")
        )
        return [part.strip(b"\r\n") for part in parts if FILLED.search(part)]

    def is_like(self, survey: Survey) -> Callable[[bytes], bool]:
        return lambda content: True

    def parse(self, records: pa.LargeStringArray) -> tuple[Mapping[str, Any], Problems]:
        if self.options["document_per"] == "paragraph":
            records = pc.replace_substring_regex(records, r"^\s*\n", "", max_replacements=1)
            records = pc.ascii_trim(records, "\r\n")
        if not self.framer().is_by_line and count_of(b"\r\n", contents(records)):
            records = pc.replace_substring(records, "\r\n", "\n")
        return {self._name: records}, {}


class WholeFile(Framer):
    is_whole_file = can_resume = True

    def bounds(self, data: bytes, is_last: bool) -> Bounds:
        return Bounds.of([(0, len(data))], len(data)) if is_last else Bounds.of([], 0)


class Separated(Framer):
    can_resume = True

    def __init__(self, separator: bytes, literal: bytes = b"") -> None:
        """`separator` is a regular expression. If it matches only one text, that is `literal`."""
        self.separator, self._literal = re.compile(separator), literal

    def bounds(self, data: bytes, is_last: bool) -> Bounds:
        if self._literal:
            stops = places_of(self._literal, data)
            ends = stops + len(self._literal)
        else:
            stops, ends, *_ = Bounds.of([m.span() for m in self.separator.finditer(data)], 0)
        starts = np.append(0, ends)
        if is_last:
            return Bounds(starts, np.append(stops, len(data)), len(data))
        return Bounds(starts[:-1], stops, int(starts[-1]))

    def droppable(self, data: bytes) -> int:
        return max(len(data) - len(self.separator.pattern), 0)
