"""`arrowtok.read`: random access to the rows and the tokens of an output."""

import functools
import operator
import os
from typing import Any, NamedTuple

import numpy as np

from arrowtok.columns.layout import offsets_of
from arrowtok.corpus.origins import UNKNOWN, Runs
from arrowtok.errors import InputError, InputTypeError
from arrowtok.kernels.arrays import Int64s
from arrowtok.mixing.blocks import Block
from arrowtok.mixing.stored import Stored
from arrowtok.packing.tables import checked_count

KEPT_BLOCKS = 16  # of Parquet, which has to be decoded


class OutOfRangeError(InputError, IndexError):
    """A loop over the rows ends on it."""


class Origin(NamedTuple):
    file: str  # as it was named to `encode`
    row: int  # from 0. Bad rows count, and headers and blank lines do not.


class TokenData:
    """Rows of ids, as a sequence of int64 arrays. It is picklable, and a dataset to PyTorch."""

    def __init__(self, stored: Stored) -> None:
        self._stored = stored
        self._block = functools.lru_cache(KEPT_BLOCKS)(self._load)
        self._origins = functools.lru_cache(2)(lambda part: stored.origins(stored.parts[part]))

    def __reduce__(self) -> tuple[Any, ...]:
        return _again, (self._stored.location.url, _identity(self._stored))

    def __len__(self) -> int:
        return int(self._stored.first_rows[-1])

    @property
    def tokens(self) -> int:
        return int(self._stored.first_tokens[-1])

    def __getitem__(self, row: int) -> Int64s:
        part, number, row = self._row_place(row)
        block = self._block(part, number)
        return block.ids[block.offsets[row] : block.offsets[row + 1]].astype(np.int64)

    def windows(self, length: int) -> "Windows":
        """All rows end to end, in whole windows. What is left at the end is in none."""
        return Windows(self, checked_count("length", length))

    def origin(self, row: int) -> Origin:
        """Where the row's text came from; for a packed row, that of its first token."""
        part, _, _ = self._row_place(row)
        own = _checked(row, len(self), "row") - int(self._stored.first_rows[part])
        if (origins := self._origins(part)).lengths is None:
            return self._named(int(origins.numbers[own]))
        if not len(self[row]):
            raise InputError(f"row {row:,} is empty, and beside packed rows only tokens are traced")
        return self._origin_of_token(self._first_token(row))

    def __repr__(self) -> str:
        return f"<arrowtok.TokenData {self._stored}, {len(self):,} rows, {self.tokens:,} tokens>"

    def _load(self, part: int, number: int) -> Block:
        return self._stored.parts[part].file.block(number)

    def _row_place(self, row: int) -> tuple[int, int, int]:
        """Its part, its block, and its place in that."""
        part, row = _within(self._stored.first_rows, _checked(row, len(self), "row"))
        return part, *_within(self._stored.parts[part].file.first_rows, row)

    def _token_place(self, token: int) -> tuple[int, int, int]:
        part, token = _within(self._stored.first_tokens, _checked(token, self.tokens, "token"))
        return part, *_within(self._stored.parts[part].file.first_tokens, token)

    def _first_token(self, row: int) -> int:
        part, number, row = self._row_place(row)
        before = (
            self._stored.first_tokens[part] + self._stored.parts[part].file.first_tokens[number]
        )
        return int(before + self._block(part, number).offsets[row])

    def _row_of_token(self, token: int) -> int:
        part, number, token = self._token_place(token)
        before = self._stored.first_rows[part] + self._stored.parts[part].file.first_rows[number]
        return int(before) + _within(self._block(part, number).offsets, token)[0]

    def _origin_of_token(self, token: int) -> Origin:
        part, own = _within(self._stored.first_tokens, _checked(token, self.tokens, "token"))
        if (origins := self._origins(part)).lengths is None:
            return self.origin(self._row_of_token(token))
        return self._named(Runs(origins).at(own))

    def _stretch(self, start: int, length: int) -> Int64s:
        ids, done = np.empty(length, np.int64), 0
        while done < length:
            part, number, token = self._token_place(start + done)
            piece = self._block(part, number).ids[token : token + length - done]
            ids[done : done + len(piece)] = piece
            done += len(piece)
        return ids

    @functools.cached_property
    def _first_origins(self) -> Int64s:
        return offsets_of(np.array([each.rows for each in self._stored.stretches], np.int64))

    def _named(self, number: int) -> Origin:
        if number != UNKNOWN:
            index, row = _within(self._first_origins, number)
            stretch = self._stored.stretches[index]
            if stretch.file is not None and stretch.first_row is not None:
                return Origin(stretch.file, stretch.first_row + row)
        raise InputError(
            f"{self._stored} has no record of this origin: the ids were once a single file, a "
            "table, or a folder of 0.1.0; encode them into a new folder to trace them"
        )


class Windows:
    """A sequence of int64 arrays of one length. It is picklable, and a dataset to PyTorch."""

    def __init__(self, data: TokenData, length: int) -> None:
        self._data, self._length = data, length

    def __len__(self) -> int:
        return self._data.tokens // self._length

    def __getitem__(self, window: int) -> Int64s:
        return self._data._stretch(
            _checked(window, len(self), "window") * self._length, self._length
        )


def read(output: str | os.PathLike[str]) -> TokenData:
    """Opens a finished folder in any format, or one file of ids. It maps files where it can."""
    return TokenData(Stored(output))


def _identity(stored: Stored) -> object:
    return stored.manifest.id if stored.manifest else stored.first_tokens.tolist()


def _again(name: str, identity: object) -> TokenData:
    stored = Stored(name)
    if _identity(stored) != identity:
        raise InputError(f"{stored} has changed since it was opened; read it again")
    return TokenData(stored)


def _checked(index: int, count: int, noun: str) -> int:
    if not hasattr(index, "__index__"):
        raise InputTypeError(f"a {noun} is chosen by one integer, not {index!r:.60}")
    if not -count <= (index := operator.index(index)) < count:
        raise OutOfRangeError(f"there is no {noun} {index:,}: there are {count:,}, counted from 0")
    return index % count


def _within(firsts: Int64s, index: int) -> tuple[int, int]:
    """Which stretch holds it, and how far in."""
    found = int(firsts.searchsorted(index, "right")) - 1
    return found, index - int(firsts[found])
