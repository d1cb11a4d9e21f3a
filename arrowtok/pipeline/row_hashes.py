"""A hash of the text of each input row, which a folder keeps so that an append can find repeats.

It does not depend on the file's format, compression or spelling. A row with no text has 0.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import pyarrow as pa

from arrowtok.core.columns import texts
from arrowtok.core.columns.layout import BAD_DATA, Column, chunks_of
from arrowtok.errors import InputError, RowError
from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.io.row_hashes import hash_rows
from arrowtok.transforms.chat import values

if TYPE_CHECKING:
    from arrowtok.pipeline.rows import RowRange

STORED_TYPE = "<i8"


def of_rows(rows: "RowRange", columns: Sequence[str]) -> Int64s:
    hashes, done = np.zeros(rows.rows, np.int64), 0
    for run in rows.runs():
        if not isinstance(run, range):  # a row that could not be read
            done += 1
            continue
        own, done = hashes[done : done + len(run)], done + len(run)
        for name in columns:
            with suppress(RowError):  # converting it will say what is wrong
                _mix(rows.batch.table[name][run.start : run.stop], own)
    return hashes


def of_keys(column: Column, name: str) -> Int64s:
    """By their text, so that the number 7 and the "7" of a CSV are one key. A null gives 0."""
    try:
        keys = column if texts.is_text(column.type) else column.cast(pa.large_string())
    except BAD_DATA:
        raise InputError(
            f"column {name!r} is {column.type!s:.100}, which is no key; use text or numbers"
        ) from None
    hashes = np.asarray(keys.is_valid()).astype(np.int64)
    _mix(pa.chunked_array(chunks_of([keys]), keys.type), hashes)
    return hashes


def joined(parts: Iterable[Int64s]) -> Int64s:
    return np.concatenate([np.empty(0, np.int64), *parts])


def by_file(
    tasks: Iterable[tuple[Int64s, Iterable[tuple[int, int]]]],
) -> Iterator[tuple[int, Int64s]]:
    """Given the hashes of each task, with its files and their numbers of rows."""

    def parts() -> Iterator[tuple[int, Int64s]]:
        for hashes, file_rows in tasks:
            for file, rows in file_rows:
                yield file, hashes[:rows]
                hashes = hashes[rows:]

    for file, own in itertools.groupby(parts(), lambda part: part[0]):
        yield file, joined(hashes for _, hashes in own)


def _mix(column: pa.ChunkedArray, hashes: Int64s) -> None:
    if not texts.is_text(column.type) or isinstance(column.type, pa.JsonType):
        rows = [_json(row) for chunk in column.chunks for row in values.rows_of(chunk)]
        column = pa.array(rows, pa.large_binary())
    for block in texts.read(column).blocks:
        own, hashes = hashes[: block.rows], hashes[block.rows :]
        valid = slice(None) if block.valid is None else block.valid
        hash_rows(*block.load(), mixed := own[valid])
        own[valid] = mixed


def _json(value: Any) -> bytes | None:
    """One spelling for equal values. Text stays as it is."""
    if isinstance(value, str | None):
        return None if value is None else value.encode(errors="surrogatepass")
    with suppress(ValueError, TypeError, RecursionError):
        spelled = msgspec.json.encode(value, order="sorted")
        has_nulls = b":null" in spelled
        return msgspec.json.encode(_without_nulls(value), order="sorted") if has_nulls else spelled
    return None


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
