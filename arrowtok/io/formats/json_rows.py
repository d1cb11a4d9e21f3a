"""Finds JSON objects in text, and parses each as far as its keys. Values stay as raw JSON."""

import itertools
import json
from collections.abc import Collection, Sequence

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Raw

from arrowtok.core.columns.finder import FieldPath, find_root_columns, fold_name
from arrowtok.io.formats.framing import NON_BLANK, Bounds, Framer, bytes_and_offsets
from arrowtok.io.formats.json_values import NULL
from arrowtok.io.formats.text_reader import Problems
from arrowtok.kernels.arrays import Int64s

Row = dict[str, Raw]

_decode_row = msgspec.json.Decoder(Row).decode


class ValueFramer(Framer):
    """Makes a record of each element of an array, or of each object that spans many lines."""

    counts_rows = True
    _QUOTE = ord('"')
    _STEPS = np.zeros(256, np.int64)
    _STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
    _MARKS = bytes(byte in b'"[]{},' for byte in range(256))

    def __init__(self, is_array: bool) -> None:
        self._is_array = is_array
        self._depth = 0  # where the data begins

    def find_records(self, data: bytes, is_last: bool) -> Bounds:
        positions, marks = self._structure(data)
        steps = self._STEPS[marks]
        depths = self._depth + np.cumsum(steps)
        is_end = (depths == 0) & (steps < 0)
        if self._is_array:
            is_end |= (depths == 1) & (steps >= 0)  # the opening bracket, or a comma
        ends = positions[is_end]
        bounds = np.append(0, ends + 1)
        consumed = int(bounds[-1])
        self._depth = int(depths[is_end][-1]) if len(ends) else self._depth
        starts = [_first_non_blank(data, start) for start in bounds[:-1].tolist()]
        return Bounds(np.array(starts, np.int64), ends + (not self._is_array), consumed)

    def check_end(self, rest: bytes) -> str | None:
        if self._depth or NON_BLANK.search(rest):
            return "the JSON is cut off, or a quote or a bracket from here on is not closed"
        return None

    def _structure(self, data: bytes) -> tuple[Int64s, np.ndarray]:
        """Returns the offsets and the bytes of the brackets and commas outside strings."""
        content = np.frombuffer(data, np.uint8)
        unescaped = data.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b'\\"' in data else data
        positions = np.flatnonzero(np.frombuffer(unescaped.translate(self._MARKS), bool))
        is_quote = content[positions] == self._QUOTE
        positions = positions[~(np.logical_xor.accumulate(is_quote) | is_quote)]
        return positions, content[positions]


def _first_non_blank(data: bytes, start: int) -> int:
    match = NON_BLANK.search(data, start)
    return match.start() if match else start


def parse_lines(data: bytes) -> list[Row] | None:
    """Parses each line as a row, or returns None unless all are valid."""
    try:
        data.decode()
        return list(map(_decode_row, data.splitlines()))
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None


def parse_rows(texts: pa.Array) -> tuple[Sequence[Row], Problems]:
    """Parses each record as a row. One that is invalid gives an empty row and a problem."""
    data, offsets = bytes_and_offsets(texts)
    content = data.data
    rows, problems = [], {}
    for start, stop in itertools.pairwise(offsets.tolist()):
        try:
            rows.append(_decode_row(content[start:stop]))
        except (ValueError, RecursionError, msgspec.DecodeError):
            try:
                rows.append(_parse_leniently(bytes(content[start:stop]).decode("utf-8-sig")))
            except (ValueError, RecursionError) as error:
                problems[len(rows)] = _syntax_problem(error)
                rows.append({})
    return rows, problems


def _parse_leniently(text: str) -> Row:
    """Parses a row with Python's `json`, which takes the NaN and lone surrogates that it writes."""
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
    """Returns the keys of all the rows, in order of first appearance."""
    return dict.fromkeys(itertools.chain.from_iterable(rows))


def normalize_keys(rows: Sequence[Row], names: Collection[str]) -> Sequence[Row]:
    """Renames a row's key to one of `names` if it differs from that only in case or padding."""
    keys = keys_of(rows)
    for name in names:
        if others := {
            key for key in keys if fold_name(key) == fold_name(name) and key not in names
        }:
            rows = [
                {name if key in others else key: value for key, value in row.items()}
                if name not in row and len(others & row.keys()) == 1
                else row
                for row in rows
            ]
    return rows


def parse_object(value: Raw) -> Row:
    """Parses a value as far as its keys. Anything but an object has none."""
    if memoryview(value)[:1] != b"{":
        return {}
    try:
        return _decode_row(value)
    except msgspec.DecodeError:
        return _parse_leniently(bytes(value).decode())


def value_at(row: Row, path: FieldPath) -> Raw:
    """Returns the value at a path of nested keys, which must exist."""
    value = row[path[0]]
    for key in path[1:]:
        value = parse_object(value)[key]
    return value


def null_parent(name: str, row: Row) -> Raw:
    """Returns the null that stands in place of an object on the way to a nested key, else NULL.

    As in Parquet, such a null makes each of the object's fields null, rather than missing.
    """
    for key in find_root_columns(name, row):
        if row[key] == NULL:
            return row[key]
        rest = name.split(".", key.count(".") + 1)[-1]
        if (value := null_parent(rest, parse_object(row[key]))) is not NULL:
            return value
    return NULL
