"""`arrowtok.read`: random access to the rows and the tokens of an output."""

import functools
import os
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from arrowtok.core.columns.layout import offsets_of
from arrowtok.core.options.groups import TrainerOptions
from arrowtok.core.options.values import parse_options
from arrowtok.errors import InputError
from arrowtok.kernels.arrays import Int64s
from arrowtok.shards.indexes import checked_index
from arrowtok.shards.origins import UNKNOWN, Runs
from arrowtok.shards.reader import Stored
from arrowtok.shards.samples import Samples
from arrowtok.transforms.packing.tables import checked_count

Loaded = TypeVar("Loaded")

KEPT_BLOCKS = 16  # of those that have to be decoded or downloaded


class Origin(NamedTuple):
    file: str  # as it was named to `encode`
    row: int  # from 0. Bad rows count, and headers and blank lines do not.


class TokenData:
    """Rows of ids, as a sequence of int64 arrays. It is picklable, and a dataset to PyTorch."""

    def __init__(self, stored: Stored) -> None:
        self._stored = stored
        self._block = self._cached(lambda part, number: stored.parts[part].file.block(number))
        self._ids = self._cached(lambda part, number: stored.parts[part].file.tokens(number))
        self._part_starts: list[int] = stored.first_tokens.tolist()
        self._block_starts = functools.cache(lambda n: stored.parts[n].file.first_tokens.tolist())
        self._origins = functools.lru_cache(2)(lambda part: stored.origins(stored.parts[part]))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, self._stored.reference()

    def __len__(self) -> int:
        return int(self._stored.first_rows[-1])

    @property
    def tokens(self) -> int:
        return self._part_starts[-1]

    def __getitem__(self, row: int) -> Int64s:
        part, number, row = self._row_place(row)
        self._stored.parts[part].file.require_mapping_unchanged()
        block = self._block(part, number)
        return block.ids[block.offsets[row] : block.offsets[row + 1]].astype(np.int64)

    def windows(self, length: int) -> "Windows":
        """All rows end to end, in whole windows. What is left at the end is in none."""
        return Windows(self, checked_count("length", length))

    def samples(self, length: int) -> Samples:
        """The same windows, each as a dict of input_ids, labels and position_ids.

        Positions restart, and the label is -100, at a sample's first token and at each document's.
        Stored labels and masks are honoured. Labels are not shifted, as in transformers.
        """
        return Samples(self, checked_count("length", length))

    def origin(self, row: int) -> Origin:
        """Where the row's text came from; for a packed row, that of its first token."""
        part, _, _ = self._row_place(row)
        own = checked_index(row, len(self), "row") - int(self._stored.first_rows[part])
        if (origins := self._origins(part)).lengths is None:
            return self._named(int(origins.numbers[own]))
        if not len(self[row]):
            raise InputError(f"row {row:,} is empty, and beside packed rows only tokens are traced")
        return self._origin_of_token(self._first_token(row))

    def __repr__(self) -> str:
        rows = f"{len(self):,} rows, " if self._stored.has_index else ""
        return f"<arrowtok.TokenData {self._stored}, {rows}{self.tokens:,} tokens>"

    def _cached(self, load: Callable[[int, int], Loaded]) -> Callable[[int, int], Loaded]:
        """Keep what is loaded for a part and a block: all of it, if the blocks are mapped."""
        is_mapped = all(part.file.is_mapped for part in self._stored.parts)
        return functools.lru_cache(None if is_mapped else KEPT_BLOCKS)(load)

    def _row_place(self, row: int) -> tuple[int, int, int]:
        """Its part, its block, and its place in that."""
        part, row = _within(self._stored.first_rows, checked_index(row, len(self), "row"))
        return part, *_within(self._stored.parts[part].file.first_rows, row)

    def _token_place(self, token: int) -> tuple[int, int, int]:
        part, token = _within(self._stored.first_tokens, checked_index(token, self.tokens, "token"))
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
        part, own = _within(self._stored.first_tokens, checked_index(token, self.tokens, "token"))
        if (origins := self._origins(part)).lengths is None:
            return self.origin(self._row_of_token(token))
        return self._named(Runs(origins).at(own))

    def _blocks_of(self, firsts: list[int], length: int) -> Iterator[tuple[int, int, int]]:
        """The part, number and first token of each block that these windows touch, in order."""
        reached, checked = 0, None
        for first in sorted(firsts):
            while reached < first + length:
                token = max(first, reached)
                part = bisect_right(self._part_starts, token) - 1
                if part != checked:
                    self._stored.parts[checked := part].file.require_mapping_unchanged()
                starts, before = self._block_starts(part), self._part_starts[part]
                number = bisect_right(starts, token - before) - 1
                reached = before + starts[number + 1]
                yield part, number, before + starts[number]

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
        first = checked_index(window, len(self), "window") * self._length
        pieces = [
            self._data._ids(part, number)[max(first - offset, 0) : first + self._length - offset]
            for part, number, offset in self._data._blocks_of([first], self._length)
        ]
        return np.concatenate(pieces, dtype=np.int64)


def read(
    output: str | os.PathLike[str], *, tokenizer: Any = None, dtype: str | None = None
) -> TokenData:
    """Opens a finished folder, one file of ids, or a folder or glob of other programs' files.

    It maps files where it can. `tokenizer` and `dtype` are for a flat file with no index: the
    tokenizer's special tokens divide it into rows, and either gives the width of its ids.
    """
    return TokenData(
        Stored(output, tokenizer, parse_options(TrainerOptions, {"dtype": dtype})["dtype"])
    )


def _unpickled(*reference: Any) -> TokenData:
    return TokenData(Stored.reopened(*reference))


def _within(firsts: Int64s, index: int) -> tuple[int, int]:
    """Which stretch holds it, and how far in."""
    found = int(firsts.searchsorted(index, "right")) - 1
    return found, index - int(firsts[found])
