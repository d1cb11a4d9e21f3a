"""JSON Lines and JSON arrays.

A row is parsed only as far as its keys. Each value stays as it was written until its column needs
it, so unread columns cost little, and one that is kept as JSON text is exact.
"""

import itertools
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Raw

from arrowtok.core.columns.finder import Path, folded, roots
from arrowtok.core.columns.texts import is_text
from arrowtok.io.filesystem.text_stream import HEAD_BYTES
from arrowtok.io.formats import json_values
from arrowtok.io.formats.base import Survey
from arrowtok.io.formats.json_values import NULL
from arrowtok.io.formats.records import (
    FILLED,
    Bounds,
    Framer,
    Lines,
    Problems,
    TextReader,
    contents,
)
from arrowtok.io.formats.schemas import JSON_TEXT, MOST_KEYS, limited, merged
from arrowtok.io.formats.selection import FILTER, REQUIRED_OPTIONS, TEXT_OPTIONS
from arrowtok.kernels.arrays import Int64s

Row = dict[str, Raw]
Found = tuple[Path | None, list[Raw]]  # where a wanted column is, and its value in each row

_decode_row = msgspec.json.Decoder(Row).decode
_ARRAY_OF_OBJECTS = re.compile(rb"\[\s*(\{|\]\s*\Z)")
_OPEN_OBJECT = re.compile(rb"\{[ \t\r]*\n")
SCAN_BLOCK_BYTES = 256 << 10
SHOWN_KEYS = 10
SHORTCUT_ROWS = 8  # fewer do not repay the setting up


@dataclass
class _Seen:
    keys: dict[str, Any] = field(default_factory=dict)  # in order
    types: dict[str, pa.DataType] = field(default_factory=dict)  # of the selected columns
    is_all: bool = True
    first: Collection[str] = ()  # the keys of the first row


class Reader(TextReader):
    def is_recognized(self) -> bool:
        """A file with no known ending is JSON if it begins like it."""
        return self.stream.head.lstrip(b"[ \t\r\n").startswith((b'{"', b"{\n"))

    def framer(self) -> Framer:
        head = self.stream.head.lstrip()
        if self.options["input_format"] == "jsonl":
            return Lines(b"{")
        if _ARRAY_OF_OBJECTS.match(head) or (self.format != "jsonl" and head.startswith(b"[")):
            return _Values(is_array=True)
        return _Values(is_array=False) if _OPEN_OBJECT.match(head) else Lines(b"{")

    def survey(self, budget: int) -> Survey:
        seen, framer = _Seen(), self.framer()
        # Arrays cost more to set up than a tiny file costs to parse.
        if self.stream.is_short and framer.is_by_line and (rows := sound_rows(self.stream.head)):
            self._learn(rows, seen)
        else:
            self._scan(framer, budget, seen)
        columns = tuple((key, str(seen.types.get(key, ""))) for key in seen.keys)
        schema = pa.schema(seen.types)
        return Survey(schema, columns, is_typed=False, is_complete=seen.is_all, has_keys=True)

    def split(self, content: bytes) -> list[bytes] | None:
        if not content.startswith(b"{"):
            return None
        if self.options["input_format"] != "jsonl" and _OPEN_OBJECT.match(content):
            return [content]  # unless it is one object, it will not parse
        return [line + b"\n" for line in content.split(b"\n") if FILLED.search(line)]

    def is_like(self, survey: Survey) -> Callable[[bytes], bool]:
        seen = _Seen(dict(survey.columns), {field.name: field.type for field in survey.schema})
        wanted = frozenset(self.selection.wanted)
        if not (survey.is_complete and wanted <= seen.keys.keys() & seen.types):
            return super().is_like(survey)
        try:
            types = self._types(seen) | {
                k: v for k, v in seen.types.items() if k in wanted and v != JSON_TEXT
            }
            check = json_values.checker(tuple(types.items()), wanted)
        except ValueError:  # msgspec takes no key that needs an escape
            return super().is_like(survey)

        def fits(content: bytes) -> bool:
            try:
                content.decode()
                return bool([check.decode(record) for record in self.split(content) or ()])
            except (ValueError, RecursionError, msgspec.DecodeError):
                return False

        return fits

    def parse(self, records: pa.LargeStringArray) -> tuple[Mapping[str, Any], Problems]:
        if len(records) >= SHORTCUT_ROWS:
            quick = json_values.quick_columns(records, self.selection, self.framer().is_by_line)
            if quick is not None:
                return quick, {}
        rows, problems = rows_of(records)
        rows = respelled(rows, self.selection.wanted)
        selection, schema, columns = self.selection, self.selection.schema, {}
        keys, names = keys_of(rows), set(schema.names) - {selection.extra}
        found = {name: self._wanted(name, rows, keys) for name in selection.wanted}
        for name, (_, values) in found.items():
            if (option := selection.wanted[name]) in REQUIRED_OPTIONS:
                for row in [row for row, value in enumerate(values) if value is NULL]:
                    problems.setdefault(row, _missing(name, option, rows[row]))
        strays: dict[int, set[str]] = {}
        unknown = set()
        for name, key, column in self._columns(rows, keys, found):
            if name not in names:
                unknown.add(key)
                continue
            values, kind = list(column), schema.field(name).type
            columns[name], misfits = json_values.array_of(values, kind, name in selection.wanted)
            for row in misfits:
                if name in selection.wanted or not selection.extra:
                    problems[row] = _misfit(name, values[row], kind)
                else:
                    strays.setdefault(row, set()).add(key)
        for row, given in enumerate(rows if unknown else ()):
            for key in filter(unknown.__contains__, given):
                if selection.extra:
                    strays.setdefault(row, set()).add(key)
                else:
                    problems[row] = f"the key {key!r} got no column when the file was scanned"
        if strays:
            texts: list[bytes | None] = [None] * len(rows)
            for row, own_keys in strays.items():
                texts[row] = msgspec.json.encode(
                    {k: v for k, v in rows[row].items() if k in own_keys}
                )
            columns[str(selection.extra)] = pa.array(texts, pa.string())
        return columns, problems

    def _scan(self, framer: Framer, budget: int, seen: _Seen) -> None:
        block_bytes = min(max(budget, HEAD_BYTES), SCAN_BLOCK_BYTES)
        for records in self.records(framer, block_bytes=block_bytes):
            if not seen.is_all or (records.data and records.position >= max(budget, 1)):
                seen.is_all = False
                return
            texts, _, _ = self.texts(records, 0, len(records.starts))
            if len(texts) and not json_values.fits(contents(texts), self._types(seen)):
                self._learn(rows_of(texts)[0], seen)

    def _types(self, seen: _Seen) -> dict[str, pa.DataType | None]:
        """What each key may hold without being news. None is anything."""
        types: dict[str, pa.DataType | None] = {}
        for key in seen.keys:
            kind, option = seen.types.get(key), self.selection.wanted.get(key, "column")
            is_open = kind == JSON_TEXT or (kind == pa.string() and option in TEXT_OPTIONS)
            types[key] = None if is_open else kind
        return types

    def _learn(self, rows: Sequence[Row], seen: _Seen) -> None:
        seen.keys |= keys_of(rows)
        seen.first = seen.first or list(next(filter(None, rows), {}))[:MOST_KEYS]
        wanted = self.selection.wanted
        rows = respelled(rows, wanted)
        keys = keys_of(rows)
        found = {name: self._wanted(name, rows, keys) for name in wanted}
        if len(seen.keys) > MOST_KEYS:
            seen.keys, seen.is_all = dict.fromkeys(seen.first), False
            keys = {key: None for key in keys if key in seen.keys}
            seen.types = {n: t for n, t in seen.types.items() if n in seen.keys or n in wanted}
        types = seen.types
        for name, _, column in self._columns(rows, keys, found):
            known, option = types.get(name, pa.null()), wanted.get(name)
            values = [value for value in column if value is not NULL]
            if option not in (None, FILTER, *TEXT_OPTIONS):
                kind = json_values.text_type(values)
            elif known == pa.string():  # it takes anything
                continue
            else:
                kind = json_values.column_type(values)
            common = merged(known, kind)
            types[name] = pa.string() if common is None else common
        seen.types = limited(types)

    def _columns(
        self, rows: Sequence[Row], keys: Collection[str], found: Mapping[str, Found]
    ) -> Iterator[tuple[str, str, Iterable[Raw]]]:
        """The name, the key and the values of each selected column. Values cost only if read."""
        paths = {name: path for name, (path, _) in found.items() if path}
        for name, (key, *_) in self.selection.arranged(keys, paths).items():
            values = map(dict.get, rows, itertools.repeat(key), itertools.repeat(NULL))
            yield name, key, found[name][1] if name in paths else values

    def _wanted(self, name: str, rows: Sequence[Row], keys: Collection[str]) -> Found:
        """Each row may spell or nest the key in its own way. The path is that of the first."""
        heads = roots(name, keys)
        if not heads and name not in keys:
            return None, [NULL] * len(rows)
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
            values.append(value_at(row, path) if path else _null_above(name, row))
        return first, values


def _null_above(name: str, row: Row) -> Raw:
    """A null in place of an object stands for each of its fields, as it does in Parquet."""
    for key in roots(name, row):
        if row[key] == NULL:
            return row[key]
        rest = name.split(".", key.count(".") + 1)[-1]
        if (value := _null_above(rest, members(row[key]))) is not NULL:
            return value
    return NULL


def _missing(name: str, option: str, row: Row) -> str:
    keys = ", ".join(f"{key!r:.40}" for key in itertools.islice(row, SHOWN_KEYS)) or "none"
    return f"it has no key {name!r} (its keys: {keys}); {option}= names another"


def _misfit(name: str, value: Raw, kind: pa.DataType) -> str:
    shown = bytes(value)[:40].decode(errors="ignore")
    if b"\\ud" in bytes(value).lower() and shown.startswith('"'):
        return f"column {name!r} holds half a surrogate pair, which UTF-8 cannot hold"
    return f"column {name!r} holds {shown!r}, which is not {'text' if is_text(kind) else kind}"


class _Values(Framer):
    """The elements of an array, or objects that follow one another over many lines."""

    counts_rows = True
    _QUOTE = ord('"')
    _STEPS = np.zeros(256, np.int64)
    _STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
    _MARKS = bytes(byte in b'"[]{},' for byte in range(256))

    def __init__(self, is_array: bool) -> None:
        self._is_array = is_array
        self._depth = 0  # where the data begins

    def bounds(self, data: bytes, is_last: bool) -> Bounds:
        places, marks = self._structure(data)
        steps = self._STEPS[marks]
        depths = self._depth + np.cumsum(steps)
        is_end = (depths == 0) & (steps < 0)
        if self._is_array:
            is_end |= (depths == 1) & (steps >= 0)  # the opening bracket, or a comma
        ends = places[is_end]
        bounds = np.append(0, ends + 1)
        used = int(bounds[-1])
        self._depth = int(depths[is_end][-1]) if len(ends) else self._depth
        starts = [_first_filled(data, start) for start in bounds[:-1].tolist()]
        return Bounds(np.array(starts, np.int64), ends + (not self._is_array), used)

    def fault(self, rest: bytes) -> str | None:
        if self._depth or FILLED.search(rest):
            return "the JSON is cut off, or a quote or a bracket from here on is not closed"
        return None

    def _structure(self, data: bytes) -> tuple[Int64s, np.ndarray]:
        """The brackets and commas that are outside strings."""
        content = np.frombuffer(data, np.uint8)
        unescaped = data.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b'\\"' in data else data
        places = np.flatnonzero(np.frombuffer(unescaped.translate(self._MARKS), bool))
        is_quote = content[places] == self._QUOTE
        places = places[~(np.logical_xor.accumulate(is_quote) | is_quote)]
        return places, content[places]


def _first_filled(data: bytes, start: int) -> int:
    match = FILLED.search(data, start)
    return match.start() if match else start


def sound_rows(data: bytes) -> list[Row] | None:
    """None unless every line is valid."""
    try:
        data.decode()
        return list(map(_decode_row, data.splitlines()))
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None


def rows_of(texts: pa.Array) -> tuple[Sequence[Row], Problems]:
    """A row that cannot be parsed is left empty."""
    _, offset_buffer, data = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(texts) + 1).tolist()
    content = memoryview(data)
    rows, problems = [], {}
    for start, stop in itertools.pairwise(offsets):
        try:
            rows.append(_decode_row(content[start:stop]))
        except (ValueError, RecursionError, msgspec.DecodeError):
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


def keys_of(rows: Sequence[Row]) -> dict[str, None]:
    return dict.fromkeys(itertools.chain.from_iterable(rows))


def respelled(rows: Sequence[Row], names: Collection[str]) -> Sequence[Row]:
    """Where a row has one of these keys only in another case or padded, it gets the name."""
    keys = keys_of(rows)
    for name in names:
        if others := {key for key in keys if folded(key) == folded(name) and key not in names}:
            rows = [
                {name if key in others else key: value for key, value in row.items()}
                if name not in row and len(others & row.keys()) == 1
                else row
                for row in rows
            ]
    return rows


def members(value: Raw) -> Row:
    if memoryview(value)[:1] != b"{":
        return {}
    try:
        return _decode_row(value)
    except msgspec.DecodeError:
        return _lenient_row(bytes(value).decode())


def value_at(row: Row, path: Path) -> Raw:
    value = row[path[0]]
    for key in path[1:]:
        value = members(value)[key]
    return value
