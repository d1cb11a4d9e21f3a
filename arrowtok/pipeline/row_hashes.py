"""A hash of the text of each input row, which a folder keeps so that an append can find repeats.

It does not depend on the file's format, compression or spelling. A row with no text has 0.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from arrowtok.core.columns import texts
from arrowtok.core.columns.layout import BAD_DATA_ERRORS, Column, flatten_chunks
from arrowtok.errors import InputError, RowError
from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.io.row_hashes import hash_rows
from arrowtok.pipeline.rows import RowRange
from arrowtok.transforms.chat import values

STORED_TYPE = "<i8"


def hash_texts(rows: RowRange, columns: Sequence[str]) -> Int64s:
    """Hashes the values that each row has in these columns."""
    hashes, done = np.zeros(rows.rows, np.int64), 0
    for item in rows.split():
        if not isinstance(item, range):  # a row that could not be read
            done += 1
            continue
        view, done = hashes[done : done + len(item)], done + len(item)
        for name in columns:
            with suppress(RowError):  # converting it will say what is wrong
                _update_hashes(rows.batch.table[name][item.start : item.stop], view)
    return hashes


def hash_keys(column: Column, name: str) -> Int64s:
    """Hashes keys by their text, so the number 7 and a CSV's "7" are one. A null gives 0."""
    try:
        keys = column if texts.is_text(column.type) else column.cast(pa.large_string())
    except BAD_DATA_ERRORS:
        raise InputError(
            f"column {name!r} is {column.type!s:.100}, which is no key; use text or numbers"
        ) from None
    hashes = np.asarray(keys.is_valid()).astype(np.int64)
    _update_hashes(pa.chunked_array(flatten_chunks([keys]), keys.type), hashes)
    return hashes


def concat(parts: Iterable[Int64s]) -> Int64s:
    return np.concatenate([np.empty(0, np.int64), *parts])


def to_bytes(parts: Iterable[Int64s]) -> bytes:
    """Serializes hashes as a folder stores them."""
    return concat(parts).astype(STORED_TYPE).tobytes()


def group_by_file(
    tasks: Iterable[tuple[Int64s, Iterable[tuple[int, int]]]],
) -> Iterator[tuple[int, Int64s]]:
    """Regroups the hashes of tasks by file, given each task's files and their numbers of rows."""

    def split() -> Iterator[tuple[int, Int64s]]:
        for hashes, file_rows in tasks:
            for file, rows in file_rows:
                yield file, hashes[:rows]
                hashes = hashes[rows:]

    for file, group in itertools.groupby(split(), lambda pair: pair[0]):
        yield file, concat(hashes for _, hashes in group)


def _update_hashes(column: pa.ChunkedArray, hashes: Int64s) -> None:
    """Mixes the value of each row into its hash, in place."""
    if not texts.is_text(column.type) or isinstance(column.type, pa.JsonType):
        rows = [_canonical_bytes(row) for chunk in column.chunks for row in values.to_python(chunk)]
        column = pa.array(rows, pa.large_binary())
    for block in texts.read(column).blocks:
        view, hashes = hashes[: block.rows], hashes[block.rows :]
        valid = slice(None) if block.valid is None else block.valid
        hash_rows(*block.load(), mixed := view[valid])
        view[valid] = mixed


def _canonical_bytes(value: Any) -> bytes | None:
    """Serializes a value so that equal values give equal bytes. Text stays as it is."""
    if isinstance(value, str | None):
        return None if value is None else value.encode(errors="surrogatepass")
    with suppress(ValueError, TypeError, RecursionError):
        encoded = msgspec.json.encode(value, order="sorted")
        has_nulls = b":null" in encoded
        return msgspec.json.encode(_without_nulls(value), order="sorted") if has_nulls else encoded
    return None


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
