"""JSON Lines and JSON arrays.

A row is parsed only as far as its keys. Each value stays as it was written until its column needs
it, so unread columns cost little, and one that is kept as JSON text is exact.
"""

import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import pyarrow as pa
from msgspec import Raw

from arrowtok.core.columns.finder import FieldPath, find_root_columns
from arrowtok.core.columns.texts import is_text
from arrowtok.io.filesystem.text_stream import HEAD_BYTES
from arrowtok.io.formats import json_values
from arrowtok.io.formats.column_selection import FILTER, REQUIRED_OPTIONS, TEXT_OPTIONS
from arrowtok.io.formats.framing import NON_BLANK, Framer, LineFramer
from arrowtok.io.formats.interfaces import InferredSchema
from arrowtok.io.formats.json_rows import (
    Row,
    ValueFramer,
    keys_of,
    normalize_keys,
    null_parent,
    parse_lines,
    parse_object,
    parse_rows,
    value_at,
)
from arrowtok.io.formats.json_values import NULL
from arrowtok.io.formats.schemas import JSON_TEXT, MAX_KEYS, limit_nested_keys, merge_types
from arrowtok.io.formats.text_reader import Problems, TextReader

WantedColumn = tuple[
    FieldPath | None, list[Raw]
]  # where a wanted column is, and its value in each row

_ARRAY_OF_OBJECTS = re.compile(rb"\[\s*(\{|\]\s*\Z)")
_OPEN_OBJECT = re.compile(rb"\{[ \t\r]*\n")
SCAN_BLOCK_BYTES = 256 << 10
LONG_SCAN_BLOCKS = 64  # a longer scan takes blocks four times as large
SHOWN_KEYS = 10
MIN_ARROW_ROWS = 8  # fewer do not repay setting up Arrow's parser


@dataclass
class _SeenColumns:
    """What the rows so far show of a file's columns."""

    keys: dict[str, Any] = field(default_factory=dict)  # in order
    types: dict[str, pa.DataType] = field(default_factory=dict)  # of the selected columns
    is_complete: bool = True
    first_keys: Collection[str] = ()  # of the first row


class Reader(TextReader):
    def is_recognized(self) -> bool:
        """Whether a file with no known suffix begins like JSON."""
        return self.stream.head.lstrip(b"[ \t\r\n").startswith((b'{"', b"{\n"))

    def framer(self) -> Framer:
        head = self.stream.head.lstrip()
        if self.options["input_format"] == "jsonl":
            return LineFramer(b"{")
        if _ARRAY_OF_OBJECTS.match(head) or (self.format != "jsonl" and head.startswith(b"[")):
            return ValueFramer(is_array=True)
        return ValueFramer(is_array=False) if _OPEN_OBJECT.match(head) else LineFramer(b"{")

    def infer_schema(self, budget: int) -> InferredSchema:
        seen, framer = _SeenColumns(), self.framer()
        # Arrays cost more to set up than a tiny file costs to parse.
        if self.stream.is_short and framer.is_by_line and (rows := parse_lines(self.stream.head)):
            self._infer(rows, seen)
        else:
            self._scan(framer, budget, seen)
        columns = tuple((key, str(seen.types.get(key, ""))) for key in seen.keys)
        schema = pa.schema(seen.types)
        return InferredSchema(
            schema, columns, is_typed=False, is_complete=seen.is_complete, has_keys=True
        )

    def split(self, content: bytes) -> list[bytes] | None:
        if not content.startswith(b"{"):
            return None
        if self.options["input_format"] != "jsonl" and _OPEN_OBJECT.match(content):
            return [content]  # unless it is one object, it will not parse
        return [line + b"\n" for line in content.split(b"\n") if NON_BLANK.search(line)]

    def schema_matcher(self, inferred: InferredSchema) -> Callable[[bytes], bool]:
        seen = _SeenColumns(
            dict(inferred.columns), {field.name: field.type for field in inferred.schema}
        )
        wanted = frozenset(self.selection.wanted)
        if not (inferred.is_complete and wanted <= seen.keys.keys() & seen.types):
            return super().schema_matcher(inferred)
        try:
            types = self._allowed_types(seen) | {
                k: v for k, v in seen.types.items() if k in wanted and v != JSON_TEXT
            }
            check = json_values.schema_decoder(tuple(types.items()), wanted)
        except ValueError:  # msgspec takes no key that needs an escape
            return super().schema_matcher(inferred)

        def matches(content: bytes) -> bool:
            try:
                content.decode()
                return bool([check.decode(record) for record in self.split(content) or ()])
            except (ValueError, RecursionError, msgspec.DecodeError):
                return False

        return matches

    def parse(self, records: pa.LargeStringArray) -> tuple[Mapping[str, Any], Problems]:
        if len(records) >= MIN_ARROW_ROWS:
            parsed = json_values.parse_with_arrow(records, self.selection, self.framer().is_by_line)
            if parsed is not None:
                return parsed, {}
        rows, problems = parse_rows(records)
        rows = normalize_keys(rows, self.selection.wanted)
        selection, schema, columns = self.selection, self.selection.schema, {}
        keys, names = keys_of(rows), set(schema.names) - {selection.extra}
        found = {name: self._find_wanted(name, rows, keys) for name in selection.wanted}
        for name, (_, values) in found.items():
            if (keyword := selection.wanted[name]) in REQUIRED_OPTIONS:
                for row in [row for row, value in enumerate(values) if value is NULL]:
                    problems.setdefault(row, self._describe_missing(name, keyword, rows[row]))
        extra_keys: dict[int, set[str]] = {}
        unknown = set()
        for name, key, column in self._columns(rows, keys, found):
            if name not in names:
                unknown.add(key)
                continue
            values, data_type = list(column), schema.field(name).type
            columns[name], mismatches = json_values.to_array(
                values, data_type, name in selection.wanted
            )
            for row in mismatches:
                if name in selection.wanted or not selection.extra:
                    problems[row] = _describe_mismatch(name, values[row], data_type)
                else:
                    extra_keys.setdefault(row, set()).add(key)
        for row, values_by_key in enumerate(rows if unknown else ()):
            for key in filter(unknown.__contains__, values_by_key):
                if selection.extra:
                    extra_keys.setdefault(row, set()).add(key)
                else:
                    problems[row] = f"the key {key!r} got no column when the file was scanned"
        if extra_keys:
            texts: list[bytes | None] = [None] * len(rows)
            for row, row_keys in extra_keys.items():
                extra = {key: value for key, value in rows[row].items() if key in row_keys}
                texts[row] = msgspec.json.encode(extra)
            columns[str(selection.extra)] = pa.array(texts, pa.string())
        return columns, problems

    def _describe_missing(self, name: str, keyword: str, row: Row) -> str:
        keys = ", ".join(f"{key!r:.40}" for key in itertools.islice(row, SHOWN_KEYS)) or "none"
        advice = f"{self.bad_row_option(keyword)} names another"
        return f"it has no key {name!r} (its keys: {keys}); {advice}"

    def _scan(self, framer: Framer, budget: int, seen: _SeenColumns) -> None:
        """Infers the columns from about the first `budget` bytes."""
        block_bytes = min(max(budget, HEAD_BYTES), SCAN_BLOCK_BYTES)
        if min(budget, self.file.size()) > LONG_SCAN_BLOCKS * block_bytes:
            block_bytes *= 4
        for records in self.read_records(framer, block_bytes=block_bytes):
            if not seen.is_complete or (records.data and records.position >= max(budget, 1)):
                seen.is_complete = False
                return
            texts, _, _ = self.valid_records(records, 0, len(records.starts))
            allowed = self._allowed_types(seen)
            if not len(texts):
                continue
            text_key = next((k for k in self.selection.wanted if allowed.get(k, k) is None), None)
            if not json_values.matches_types(json_values.extract_text(texts, text_key)[0], allowed):
                self._infer(parse_rows(texts)[0], seen)

    def _allowed_types(self, seen: _SeenColumns) -> dict[str, pa.DataType | None]:
        """Returns the type that each key can hold without changing the schema. None allows any."""
        types: dict[str, pa.DataType | None] = {}
        for key in seen.keys:
            data_type, keyword = seen.types.get(key), self.selection.wanted.get(key, "column")
            takes_any_text = data_type == pa.string() and keyword in TEXT_OPTIONS
            types[key] = None if takes_any_text or data_type == JSON_TEXT else data_type
        return types

    def _infer(self, rows: Sequence[Row], seen: _SeenColumns) -> None:
        """Widens the inferred columns, so that they hold these rows too."""
        seen.keys |= keys_of(rows)
        seen.first_keys = seen.first_keys or list(next(filter(None, rows), {}))[:MAX_KEYS]
        wanted = self.selection.wanted
        rows = normalize_keys(rows, wanted)
        keys = keys_of(rows)
        found = {name: self._find_wanted(name, rows, keys) for name in wanted}
        if len(seen.keys) > MAX_KEYS:
            seen.keys, seen.is_complete = dict.fromkeys(seen.first_keys), False
            keys = {key: None for key in keys if key in seen.keys}
            seen.types = {n: t for n, t in seen.types.items() if n in seen.keys or n in wanted}
        types = seen.types
        for name, _, column in self._columns(rows, keys, found):
            known, keyword = types.get(name, pa.null()), wanted.get(name)
            values = [value for value in column if value is not NULL]
            if keyword not in (None, FILTER, *TEXT_OPTIONS):
                data_type = json_values.infer_text_type(values)
            elif known == pa.string():  # it takes anything
                continue
            else:
                data_type = json_values.infer_column_type(values)
            common = merge_types(known, data_type)
            types[name] = pa.string() if common is None else common
        seen.types = limit_nested_keys(types)

    def _columns(
        self, rows: Sequence[Row], keys: Collection[str], found: Mapping[str, WantedColumn]
    ) -> Iterator[tuple[str, str, Iterable[Raw]]]:
        """Yields the name, the key and the values of each selected column. The values are lazy."""
        paths = {name: path for name, (path, _) in found.items() if path}
        for name, (key, *_) in self.selection.arrange_columns(keys, paths).items():
            values = map(dict.get, rows, itertools.repeat(key), itertools.repeat(NULL))
            yield name, key, found[name][1] if name in paths else values

    def _find_wanted(self, name: str, rows: Sequence[Row], keys: Collection[str]) -> WantedColumn:
        """Finds a wanted column in rows that may each spell or nest its key differently."""
        heads = find_root_columns(name, keys)
        if not heads and name not in keys:
            return None, [NULL] * len(rows)
        if heads == [name]:
            return (name,), [row.get(name, NULL) for row in rows]
        head, _, rest = name.partition(".")
        if heads == [head]:  # the usual nested column needs no search
            nested = [parse_object(row.get(head, NULL)) for row in rows]
            if "." not in rest and all(rest in row for row in nested):
                return (head, rest), [row[rest] for row in nested]
        first_path, values = None, []
        for row in rows:
            path = self.selection.find_column(self.entry, name, row, parse_object)
            first_path = first_path or path
            values.append(value_at(row, path) if path else null_parent(name, row))
        return first_path, values


def _describe_mismatch(name: str, value: Raw, data_type: pa.DataType) -> str:
    shown = bytes(value)[:40].decode(errors="ignore")
    if b"\\ud" in bytes(value).lower() and shown.startswith('"'):
        return f"column {name!r} holds half a surrogate pair, which UTF-8 cannot hold"
    expected = "text" if is_text(data_type) else data_type
    return f"column {name!r} holds {shown!r}, which is not {expected}"
