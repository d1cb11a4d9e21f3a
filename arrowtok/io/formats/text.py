"""Plain text, with a document for each line, paragraph or file, or between separators."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import compute as pc
from arrowtok.io.formats.framing import (
    NON_BLANK,
    Bounds,
    Framer,
    LineFramer,
    count_all,
    find_all,
    joined_bytes,
)
from arrowtok.io.formats.interfaces import InferredSchema
from arrowtok.io.formats.text_reader import Problems, TextReader

PARAGRAPH_BREAK = rb"\n[ \t\r]*\n"


class Reader(TextReader):
    @property
    def _column(self) -> str:
        """The name of the only column, which is whatever the user asked for."""
        names = (name for name, keyword in self.selection.wanted.items() if keyword == "column")
        return next(names, "text")

    @property
    def trims(self) -> bool:  # type: ignore[override]
        return self.options["document_per"] != "file"

    def infer_schema(self, budget: int) -> InferredSchema:
        schema = pa.schema([(self._column, pa.string())])
        return InferredSchema(schema, ((self._column, "string"),), is_typed=False)

    def framer(self) -> Framer:
        if separator := self.options["separator"]:
            lines = separator.replace("\r\n", "\n").encode(errors="surrogateescape").split(b"\n")
            return _SeparatorFramer(
                rb"\r?\n".join(map(re.escape, lines)), b"" if lines[1:] else lines[0]
            )
        if self.options["document_per"] == "paragraph":
            return _SeparatorFramer(PARAGRAPH_BREAK)
        return _WholeFileFramer() if self.options["document_per"] == "file" else LineFramer()

    def split(self, content: bytes) -> list[bytes] | None:
        framer = self.framer()
        if framer.is_whole_file:
            return list(filter(NON_BLANK.search, [content]))
        documents = (
            framer.separator.split(content)
            if isinstance(framer, _SeparatorFramer)
            else content.split(b"\n")
        )
        return [document.strip(b"\r\n") for document in documents if NON_BLANK.search(document)]

    def schema_matcher(self, inferred: InferredSchema) -> Callable[[bytes], bool]:
        return lambda content: True

    def parse(self, records: pa.LargeStringArray) -> tuple[Mapping[str, Any], Problems]:
        if self.options["document_per"] == "paragraph":
            records = pc.replace_substring_regex(records, r"^\s*\n", "", max_replacements=1)
            records = pc.ascii_trim(records, "\r\n")
        if not self.framer().is_by_line and count_all(b"\r\n", joined_bytes(records)):
            records = pc.replace_substring(records, "\r\n", "\n")
        return {self._column: records}, {}


class _WholeFileFramer(Framer):
    is_whole_file = can_resume = True

    def find_records(self, data: bytes, is_last: bool) -> Bounds:
        return Bounds.of([(0, len(data))], len(data)) if is_last else Bounds.of([], 0)


class _SeparatorFramer(Framer):
    can_resume = True

    def __init__(self, separator: bytes, literal: bytes = b"") -> None:
        """`separator` is a regular expression. `literal` is its only match, if it has just one."""
        self.separator, self._literal = re.compile(separator), literal

    def find_records(self, data: bytes, is_last: bool) -> Bounds:
        if self._literal:
            stops = find_all(self._literal, data)
            ends = stops + len(self._literal)
        else:
            stops, ends, *_ = Bounds.of([m.span() for m in self.separator.finditer(data)], 0)
        starts = np.append(0, ends)
        if is_last:
            return Bounds(starts, np.append(stops, len(data)), len(data))
        return Bounds(starts[:-1], stops, int(starts[-1]))

    def droppable_bytes(self, data: bytes) -> int:
        return max(len(data) - len(self.separator.pattern), 0)
