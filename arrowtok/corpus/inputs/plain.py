"""Plain text, with a document for each line, paragraph or file, or between separators."""

import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from arrowtok.corpus.inputs.cutting import Cutter, Lines, Separated, WholeFile
from arrowtok.corpus.inputs.records import Problems, TextSource
from arrowtok.corpus.inputs.source import Survey

PARAGRAPH_BREAK = rb"\n[ \t\r]*\n"


class PlainSource(TextSource):
    @property
    def _name(self) -> str:
        """Its one column is the one that was asked for."""
        chosen = (name for name, option in self.selection.wanted.items() if option == "column")
        return next(chosen, "text")

    def survey(self, budget: int) -> Survey:
        schema = pa.schema([(self._name, pa.string())])
        return Survey(schema, ((self._name, "string"),), is_typed=False)

    def cutter(self) -> Cutter:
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
