"""JSON objects, parsed only as far as their keys.

Each value stays as it was written until its column needs it, so unread columns cost little, and
one that is kept as JSON text is exact.
"""

import itertools
import json
from collections.abc import Collection, Sequence

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Raw

from arrowtok.corpus.inputs.records import Problems
from arrowtok.corpus.inputs.selection import Path, folded

Row = dict[str, Raw]

_decode_row = msgspec.json.Decoder(Row).decode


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
