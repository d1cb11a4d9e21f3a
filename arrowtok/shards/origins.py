"""Which row of the inputs each token of a shard came from. docs/formats.md has the layout.

An origin is a row's number through all the inputs. A shard whose rows are those of its input, one
for one, needs no record. Any other gets a small file: an origin for each row or, once rows are
packed, for each run of tokens.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from arrowtok.core.columns.layout import lengths_to_offsets
from arrowtok.kernels.arrays import Int64s

UNKNOWN = -1
_EMPTY = np.empty(0, np.int64)


class Origins(NamedTuple):
    """The origin of each row of a shard, or of each run of its tokens."""

    numbers: Int64s
    lengths: Int64s | None = None  # of each run of tokens; None if there is a number for each row

    @classmethod
    def concat(cls, origins: Sequence["Origins"]) -> "Origins":
        """Joins origins end to end. Either all of them have lengths, or none has."""
        lengths = [item.lengths for item in origins if item.lengths is not None]
        numbers = np.concatenate([_EMPTY, *(item.numbers for item in origins)])
        return cls(numbers, np.concatenate(lengths) if lengths else None)

    def by_token(self, row_lengths: Int64s) -> "Origins":
        """The origins as runs of tokens, given the length of each row."""
        return self if self.lengths is not None else Origins(self.numbers, row_lengths)

    def shifted(self, first: int) -> "Origins":
        """The origins with `first` added to each known number."""
        return self._replace(
            numbers=np.where(self.numbers == UNKNOWN, UNKNOWN, self.numbers + first)
        )

    def to_bytes(self) -> bytes:
        """Serializes the numbers as differences, by byte plane, which compresses best."""
        lengths = _EMPTY if self.lengths is None else self.lengths
        words = np.concatenate([np.diff(self.numbers, prepend=0), lengths]).astype("<i8")
        head = np.array([len(self.numbers), len(lengths)], "<i8").tobytes()
        planes = np.ascontiguousarray(words.view(np.uint8).reshape(-1, 8).T)
        return head + pa.compress(planes.tobytes(), "zstd", asbytes=True)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Origins":
        numbers, lengths = np.frombuffer(data, "<i8", 2).tolist()
        planes = np.frombuffer(pa.decompress(data[16:], 8 * (numbers + lengths), "zstd"), np.uint8)
        words = np.ascontiguousarray(planes.reshape(8, -1).T).view("<i8").ravel()
        return cls(words[:numbers].cumsum(), words[numbers:] if lengths else None)


class OriginRuns:
    """Looks up the origins of tokens, given those of runs of tokens."""

    def __init__(self, origins: Origins) -> None:
        assert origins.lengths is not None
        self._numbers, self._edges = origins.numbers, lengths_to_offsets(origins.lengths)

    def at(self, token: int) -> int:
        """The origin of one token."""
        return int(self._numbers[self._edges.searchsorted(token, "right") - 1])

    def take(self, starts: Int64s, lengths: Int64s) -> Origins:
        """The origins of these ranges of tokens, end to end."""
        edges, stops = self._edges, starts + lengths
        firsts = edges.searchsorted(starts, "right") - 1
        counts = (edges.searchsorted(stops) - firsts) * (lengths > 0)
        ranges = np.repeat(np.arange(len(counts)), counts)
        runs = firsts[ranges] + np.arange(len(ranges)) - lengths_to_offsets(counts)[ranges]
        ends = np.minimum(edges[runs + 1], stops[ranges])
        return Origins(self._numbers[runs], ends - np.maximum(edges[runs], starts[ranges]))


class OriginTracker:
    """Collects the origins of one shard's rows as they are converted and packed."""

    def __init__(self) -> None:
        self.numbers: list[Int64s] = [_EMPTY]  # of the converted rows, through all inputs
        self.lengths: list[Int64s] = [_EMPTY]  # of the converted rows, if they are packed
        self.segments: list[tuple[Int64s, Int64s]] = []  # starts and lengths, if packing reorders

    def after_packing(self, before: Origins) -> Origins:
        """The origins of the packed tokens, given those of the rows before packing."""
        origins = before.by_token(np.concatenate(self.lengths))
        if not self.segments:
            return origins
        starts, lengths = map(np.concatenate, zip(*self.segments, strict=True))
        return OriginRuns(origins).take(starts, lengths)
