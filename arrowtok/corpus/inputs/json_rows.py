"""JSON Lines and JSON arrays.

A row is parsed only as far as its keys. Each value stays as it was written until its column
needs it, so unread columns cost little, and one that is kept as JSON text is exact.
"""

import itertools
import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Raw

from arrowtok.columns.texts import is_text
from arrowtok.corpus.inputs import json_values
from arrowtok.corpus.inputs.cutting import Cutter, JsonValues, Lines
from arrowtok.corpus.inputs.json_types import MOST_KEYS
from arrowtok.corpus.inputs.json_values import NULL
from arrowtok.corpus.inputs.records import Problems, TextSource
from arrowtok.corpus.inputs.selection import Path, folded
from arrowtok.corpus.inputs.source import Survey
from arrowtok.corpus.inputs.streams import BLOCK_BYTES, HEAD_BYTES
from arrowtok.corpus.inputs.unifying import TEXT_OPTIONS, merged

Row = dict[str, Raw]

_decode_row = msgspec.json.Decoder(Row).decode
_ARRAY_OF_OBJECTS = re.compile(rb"\[\s*(\{|\]\s*\Z)")
_OPEN_OBJECT = re.compile(rb"\{[ \t\r]*\n")


class JsonSource(TextSource):
    def cutter(self) -> Cutter:
        head = self.stream.head.lstrip()
        if self.options.input_format == "jsonl":
            return Lines()
        if _ARRAY_OF_OBJECTS.match(head) or (self.kind == "json" and head.startswith(b"[")):
            return JsonValues(is_array=True)
        return JsonValues(is_array=False) if _OPEN_OBJECT.match(head) else Lines()

    def survey(self, budget: int) -> Survey:
        types: dict[str, pa.DataType] = {}
        keys: dict[str, None] = {}
        is_complete, advice = True, ""
        block_bytes = min(max(budget, HEAD_BYTES), BLOCK_BYTES)
        for records in self.records(self.cutter(), block_bytes=block_bytes):
            if len(records.starts) and records.position > 0 and records.position >= budget:
                is_complete = False
                break
            texts, kept, problems = self.texts(records, 0, len(records.starts))
            rows, unparsed = _rows(texts)
            problems |= {int(kept[index]): problem for index, problem in unparsed.items()}
            if problems and not advice:
                advice = f"line {records.lines[min(problems)] + 1}: {problems[min(problems)]}"
            seen = _keys(rows)
            keys |= seen
            if len(keys) > MOST_KEYS:  # such keys are data, as in a map from ids to values
                keys, is_complete = dict.fromkeys(itertools.islice(keys, MOST_KEYS)), False
            self._learn(rows, {key: None for key in seen if key in keys}, types)
        columns = tuple((key, str(types.get(key, ""))) for key in keys)
        return Survey(pa.schema(types), columns, None, False, is_complete, advice and f"; {advice}")

    def parse(self, records: pa.LargeStringArray) -> tuple[Mapping[str, Any], Problems]:
        rows, problems = _rows(records)
        schema, columns = self.selection.schema, {}
        strays: dict[int, Row] = {}
        for name, (key, values) in self._columns(rows, _keys(rows)).items():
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

    def _learn(self, rows: Sequence[Row], keys: Collection[str], types: dict[str, Any]) -> None:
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
        first, values = None, []
        for row in rows:
            path = self.selection.find(self.entry, name, row, _members)
            first = first or path
            values.append(_at(row, path) if path else NULL)
        return first, values


def _rows(texts: pa.Array) -> tuple[list[Row], Problems]:
    """A row that cannot be parsed is left empty."""
    _, offset_buffer, data = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(texts) + 1).tolist()
    content = memoryview(data)
    rows, problems = [], {}
    for start, stop in itertools.pairwise(offsets):
        try:
            rows.append(_decode_row(content[start:stop]))
        except (msgspec.DecodeError, RecursionError):
            try:
                rows.append(_lenient_row(bytes(content[start:stop]).decode("utf-8-sig")))
            except (ValueError, RecursionError) as error:
                problems[len(rows)] = _syntax_problem(error)
                rows.append({})
    return rows, problems


def _lenient_row(text: str) -> Row:
    """Python writes NaN and half a surrogate pair, which JSON forbids, and reads them back."""
    row = json.loads(text)
    if not isinstance(row, dict):
        raise ValueError(f"a row must be a JSON object, but this begins {text.strip()[:30]!r}")
    return {
        key.encode(errors="backslashreplace").decode(): Raw(
            json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")
        )
        for key, value in row.items()
    }


def _syntax_problem(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        detail = error.msg.removesuffix(" at")
        return f"it is not valid JSON: {detail[0].lower()}{detail[1:]} at character {error.pos + 1}"
    return "the JSON is nested too deeply" if isinstance(error, RecursionError) else str(error)


def _misfit(name: str, value: Raw, schema: pa.Schema) -> str:
    shown = bytes(value)[:40].decode(errors="ignore")
    if name not in schema.names:
        return f"the key {name!r} was not there when the file was scanned"
    kind = schema.field(name).type
    if b"\\ud" in bytes(value).lower() and shown.startswith('"'):
        return f"column {name!r} holds half a surrogate pair, which UTF-8 cannot hold"
    return f"column {name!r} holds {shown!r}, which is not {'text' if is_text(kind) else kind}"


def _keys(rows: Sequence[Row]) -> dict[str, None]:
    return dict.fromkeys(itertools.chain.from_iterable(rows))


def _members(value: Raw) -> Row:
    if memoryview(value)[:1] != b"{":
        return {}
    try:
        return _decode_row(value)
    except msgspec.DecodeError:
        return _lenient_row(bytes(value).decode())


def _at(row: Row, path: Path) -> Raw:
    value = row[path[0]]
    for key in path[1:]:
        value = _members(value)[key]
    return value
