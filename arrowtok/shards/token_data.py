"""`arrowtok.read`: random access to the rows and the tokens of an output."""

import functools
import os
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from arrowtok.core.columns.layout import lengths_to_offsets
from arrowtok.core.options.groups import TrainerOptions
from arrowtok.core.options.values import parse_options
from arrowtok.errors import InputError
from arrowtok.kernels.arrays import Int64s
from arrowtok.shards.indexes import resolve_index
from arrowtok.shards.origins import UNKNOWN, OriginRuns
from arrowtok.shards.reader import StoredIds
from arrowtok.shards.samples import Samples
from arrowtok.transforms.packing.tables import check_count
from arrowtok.util.messages import plural

Loaded = TypeVar("Loaded")

# Where blocks have to be decoded or downloaded, all are kept up to so many tokens, or else a few.
CACHED_TOKENS, CACHED_BLOCKS = 1 << 26, 16


class Origin(NamedTuple):
    """The input file and row that a row of ids came from."""

    file: str  # as it was named to `encode`
    row: int  # from 0. Bad rows count, and headers and blank lines do not.


class TokenData:
    """Rows of ids, as a sequence of int64 arrays. It is picklable, and a dataset to PyTorch."""

    def __init__(self, stored: StoredIds) -> None:
        self._stored = stored
        self._block = self._cached(lambda shard, number: stored.parts[shard].file.block(number))
        self._ids = self._cached(lambda shard, number: stored.parts[shard].file.tokens(number))
        self._shard_starts: list[int] = stored.first_tokens.tolist()
        self._block_starts = functools.cache(lambda n: stored.parts[n].file.first_tokens.tolist())
        self._origins = functools.lru_cache(2)(lambda shard: stored.origins(stored.parts[shard]))

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, self._stored.reference()

    def __len__(self) -> int:
        return int(self._stored.first_rows[-1])

    @property
    def tokens(self) -> int:
        """The number of tokens in all rows."""
        return self._shard_starts[-1]

    def __getitem__(self, row: int) -> Int64s:
        shard, number, row = self._locate_row(row)
        self._stored.parts[shard].file.require_mapping_unchanged()
        block = self._block(shard, number)
        return block.ids[block.offsets[row] : block.offsets[row + 1]].astype(np.int64)

    def windows(self, length: int) -> "IdSamples":
        """Cuts all rows, end to end, into arrays of `length` ids. The remainder is left out."""
        return IdSamples(self, check_count("length", length))

    def samples(self, length: int) -> Samples:
        """Cuts all rows, end to end, into dicts of `length` input_ids, labels and position_ids.

        Positions restart, and the label is -100, at a sample's first token and at each document's.
        Stored labels and masks are honoured. Labels are not shifted, as in transformers.
        """
        return Samples(self, check_count("length", length))

    def origin(self, row: int) -> Origin:
        """Returns where a row's text came from; for a packed row, that of its first token."""
        shard, offset = _locate(self._stored.first_rows, resolve_index(row, len(self), "row"))
        if (origins := self._origins(shard)).lengths is None:
            return self._origin_of_input_row(int(origins.numbers[offset]))
        if not len(self[row]):
            raise InputError(f"row {row:,} is empty, and beside packed rows only tokens are traced")
        return self._origin_of_token(self._first_token(row))

    def __repr__(self) -> str:
        rows = f"{plural(len(self), 'row')}, " if self._stored.has_index else ""
        return f"<arrowtok.TokenData {self._stored}, {rows}{plural(self.tokens, 'token')}>"

    def _cached(self, load: Callable[[int, int], Loaded]) -> Callable[[int, int], Loaded]:
        """Caches a function of a shard and a block: without limit if all are mapped, or fit."""
        is_mapped = all(shard.file.is_mapped for shard in self._stored.parts)
        keeps_all = is_mapped or self._stored.first_tokens[-1] <= CACHED_TOKENS
        return functools.lru_cache(None if keeps_all else CACHED_BLOCKS)(load)

    def _locate_row(self, row: int) -> tuple[int, int, int]:
        """Returns a row's shard, its block, and its index in that block."""
        shard, row = _locate(self._stored.first_rows, resolve_index(row, len(self), "row"))
        return shard, *_locate(self._stored.parts[shard].file.first_rows, row)

    def _first_token(self, row: int) -> int:
        """Returns the index, among all tokens, at which a row starts."""
        shard, number, row = self._locate_row(row)
        base = self._shard_starts[shard] + self._block_starts(shard)[number]
        return int(base + self._block(shard, number).offsets[row])

    def _row_of_token(self, token: int) -> int:
        shard, token = _locate(
            self._stored.first_tokens, resolve_index(token, self.tokens, "token")
        )
        number, token = _locate(self._stored.parts[shard].file.first_tokens, token)
        base = self._stored.first_rows[shard] + self._stored.parts[shard].file.first_rows[number]
        return int(base) + _locate(self._block(shard, number).offsets, token)[0]

    def _origin_of_token(self, token: int) -> Origin:
        shard, offset = _locate(
            self._stored.first_tokens, resolve_index(token, self.tokens, "token")
        )
        if (origins := self._origins(shard)).lengths is None:
            return self.origin(self._row_of_token(token))
        return self._origin_of_input_row(OriginRuns(origins).at(offset))

    def _blocks_touched(self, firsts: list[int], length: int) -> Iterator[tuple[int, int, int]]:
        """Yields the shard, number and first token of each block that these samples touch."""
        reached, checked = 0, None
        for first in sorted(firsts):
            while reached < first + length:
                token = max(first, reached)
                shard = bisect_right(self._shard_starts, token) - 1
                if shard != checked:
                    self._stored.parts[checked := shard].file.require_mapping_unchanged()
                starts, base = self._block_starts(shard), self._shard_starts[shard]
                number = bisect_right(starts, token - base) - 1
                reached = base + starts[number + 1]
                yield shard, number, base + starts[number]

    @functools.cached_property
    def _first_origins(self) -> Int64s:
        return lengths_to_offsets(
            np.array([file_range.rows for file_range in self._stored.origin_ranges], np.int64)
        )

    def _origin_of_input_row(self, number: int) -> Origin:
        """Returns the file and row of an input row, given its number among all inputs."""
        if number != UNKNOWN:
            index, row = _locate(self._first_origins, number)
            file_range = self._stored.origin_ranges[index]
            if file_range.file is not None and file_range.first_row is not None:
                return Origin(file_range.file, file_range.first_row + row)
        raise InputError(
            f"{self._stored} has no record of this origin: the ids were once a single file, a "
            "table, or a folder of 0.1.0; encode them into a new folder to trace them"
        )


class IdSamples:
    """Samples of ids alone, as equal int64 arrays. It is picklable, and a PyTorch dataset."""

    def __init__(self, data: TokenData, length: int) -> None:
        self._data, self._length = data, length

    def __len__(self) -> int:
        return self._data.tokens // self._length

    def __getitem__(self, index: int) -> Int64s:
        first = resolve_index(index, len(self), "window") * self._length
        slices = [
            self._data._ids(shard, number)[max(first - offset, 0) : first + self._length - offset]
            for shard, number, offset in self._data._blocks_touched([first], self._length)
        ]
        return np.concatenate(slices, dtype=np.int64)


def read(
    output: str | os.PathLike[str], *, tokenizer: Any = None, dtype: str | None = None
) -> TokenData:
    """Opens a finished folder, one file of ids, or a folder or glob of other programs' files.

    It maps files where it can. `tokenizer` and `dtype` are for a flat file with no index: the
    tokenizer's special tokens divide it into rows, and either gives the width of its ids.
    """
    options = parse_options(TrainerOptions, {"dtype": dtype})
    return TokenData(StoredIds(output, tokenizer, options["dtype"]))


def _reopen(*reference: Any) -> TokenData:
    return TokenData(StoredIds.reopen(*reference))


def _locate(firsts: Int64s, index: int) -> tuple[int, int]:
    """Returns the range that holds `index`, given the ranges' starts, and the offset within it."""
    number = int(firsts.searchsorted(index, "right")) - 1
    return number, index - int(firsts[number])
