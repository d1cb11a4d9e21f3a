"""JSON Lines and JSON arrays."""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import pyarrow as pa
from msgspec import Raw

from arrowtok.columns.texts import is_text
from arrowtok.corpus.inputs import json_shortcuts, json_values
from arrowtok.corpus.inputs.cutting import Cutter, JsonValues, Lines
from arrowtok.corpus.inputs.json_objects import (
    Row,
    keys_of,
    members,
    respelled,
    rows_of,
    sound_rows,
    value_at,
)
from arrowtok.corpus.inputs.json_types import MOST_KEYS
from arrowtok.corpus.inputs.json_values import NULL
from arrowtok.corpus.inputs.records import Problems, TextSource, contents
from arrowtok.corpus.inputs.selection import Path, folded
from arrowtok.corpus.inputs.source import Survey
from arrowtok.corpus.inputs.streams import HEAD_BYTES
from arrowtok.corpus.inputs.unifying import JSON_TEXT, TEXT_OPTIONS, merged

_ARRAY_OF_OBJECTS = re.compile(rb"\[\s*(\{|\]\s*\Z)")
_OPEN_OBJECT = re.compile(rb"\{[ \t\r]*\n")
SCAN_BLOCK_BYTES = 256 << 10
SHORTCUT_ROWS = 8  # fewer do not repay the setting up


@dataclass
class _Seen:
    keys: dict[str, None] = field(default_factory=dict)  # in order
    types: dict[str, pa.DataType] = field(default_factory=dict)  # of the selected columns
    is_all: bool = True


class JsonSource(TextSource):
    def cutter(self) -> Cutter:
        head = self.stream.head.lstrip()
        if self.options.input_format == "jsonl":
            return Lines()
        if _ARRAY_OF_OBJECTS.match(head) or (self.kind == "json" and head.startswith(b"[")):
            return JsonValues(is_array=True)
        return JsonValues(is_array=False) if _OPEN_OBJECT.match(head) else Lines()

    def survey(self, budget: int) -> Survey:
        seen, cutter = _Seen(), self.cutter()
        # Arrays cost more to set up than a tiny file costs to parse.
        if self.stream.is_short and cutter.is_by_line and (rows := sound_rows(self.stream.head)):
            self._learn(rows, seen)
        else:
            self._scan(cutter, budget, seen)
        columns = tuple((key, str(seen.types.get(key, ""))) for key in seen.keys)
        return Survey(pa.schema(seen.types), columns, is_typed=False, is_complete=seen.is_all)

    def parse(self, records: pa.LargeStringArray) -> tuple[Mapping[str, Any], Problems]:
        if len(records) >= SHORTCUT_ROWS:
            quick = json_shortcuts.parsed(records, self.selection, self.cutter().is_by_line)
            if quick is not None:
                return quick, {}
        rows, problems = rows_of(records)
        rows = respelled(rows, self.selection.wanted)
        schema, columns = self.selection.schema, {}
        strays: dict[int, Row] = {}
        for name, (key, values) in self._columns(rows, keys_of(rows)).items():
            if name not in schema.names or name == self.selection.extra:
                misfits = [row for row, value in enumerate(values) if value is not NULL]
            else:
                kind, option = schema.field(name).type, self.selection.wanted.get(name)
                columns[name], misfits = json_values.array_of(values, kind, option is not None)
            for row in misfits:
                if name in self.selection.wanted or not self.selection.extra:
                    problems[row] = _misfit(name, values[row], schema)
                else:
                    strays.setdefault(row, {})[key] = values[row]
        if strays:
            texts = [
                msgspec.json.encode(strays[row]) if row in strays else None
                for row in range(len(rows))
            ]
            columns[str(self.selection.extra)] = pa.array(texts, pa.string())
        return columns, problems

    def _scan(self, cutter: Cutter, budget: int, seen: _Seen) -> None:
        block_bytes = min(max(budget, HEAD_BYTES), SCAN_BLOCK_BYTES)
        for records in self.records(cutter, block_bytes=block_bytes):
            if records.data and records.position >= max(budget, 1):
                seen.is_all = False
                return
            texts, _, _ = self.texts(records, 0, len(records.starts))
            if len(texts) and not self._is_familiar(texts, seen):
                self._learn(rows_of(texts)[0], seen)

    def _is_familiar(self, texts: pa.Array, seen: _Seen) -> bool:
        types: dict[str, pa.DataType | None] = {}
        for key in seen.keys:
            kind, option = seen.types.get(key), self.selection.wanted.get(key, "column")
            is_open = kind == JSON_TEXT or (kind == pa.string() and option in TEXT_OPTIONS)
            types[key] = None if is_open else kind
        return json_shortcuts.fits(contents(texts), types)

    def _learn(self, rows: Sequence[Row], seen: _Seen) -> None:
        seen.keys |= keys_of(rows)
        rows = respelled(rows, self.selection.wanted)
        keys, types = keys_of(rows), seen.types
        if len(seen.keys) > MOST_KEYS:  # such keys are data, as in a map from ids to values
            seen.keys, seen.is_all = dict.fromkeys(itertools.islice(seen.keys, MOST_KEYS)), False
            keys = {key: None for key in keys if key in seen.keys or key in self.selection.wanted}
        for name, (_, values) in self._columns(rows, keys).items():
            known, option = types.get(name, pa.null()), self.selection.wanted.get(name)
            if option is not None and option not in TEXT_OPTIONS:
                kind = json_values.text_type(values)
            elif known == pa.string():  # it takes anything
                continue
            else:
                kind = json_values.column_type(values)
            common = merged(known, kind)
            types[name] = pa.string() if common is None else common

    def _columns(
        self, rows: Sequence[Row], keys: Collection[str]
    ) -> dict[str, tuple[str, list[Raw]]]:
        """The key and the values of each selected column."""
        found = {name: self._wanted(name, rows, keys) for name in self.selection.wanted}
        paths = {name: path for name, (path, _) in found.items() if path}
        return {
            name: (key, found[name][1] if name in paths else [row.get(key, NULL) for row in rows])
            for name, (key, *_) in self.selection.arranged(keys, paths).items()
        }

    def _wanted(
        self, name: str, rows: Sequence[Row], keys: Collection[str]
    ) -> tuple[Path | None, list[Raw]]:
        """Each row may spell or nest the key in its own way. The path is that of the first."""
        target = folded(name).replace('"', "")
        heads = [key for key in keys if f"{target}.".startswith(f"{folded(key)}.")]
        if not heads and name not in keys:
            return None, []
        if heads == [name]:
            return (name,), [row.get(name, NULL) for row in rows]
        head, _, rest = name.partition(".")
        if heads == [head]:  # the usual nested column needs no search
            nested = [members(row.get(head, NULL)) for row in rows]
            if "." not in rest and all(rest in row for row in nested):
                return (head, rest), [row[rest] for row in nested]
        first, values = None, []
        for row in rows:
            path = self.selection.find(self.entry, name, row, members)
            first = first or path
            values.append(value_at(row, path) if path else NULL)
        return first, values


def _misfit(name: str, value: Raw, schema: pa.Schema) -> str:
    shown = bytes(value)[:40].decode(errors="ignore")
    if name not in schema.names:
        return f"the key {name!r} was not there when the file was scanned"
    kind = schema.field(name).type
    if b"\\ud" in bytes(value).lower() and shown.startswith('"'):
        return f"column {name!r} holds half a surrogate pair, which UTF-8 cannot hold"
    return f"column {name!r} holds {shown!r}, which is not {'text' if is_text(kind) else kind}"
