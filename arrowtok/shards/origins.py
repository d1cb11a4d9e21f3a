"""Which row of the inputs each token of a shard came from. docs/formats.md has the layout.

An origin is a row's number through all the inputs. A shard whose rows are those of its input, one
for one, needs no record. Any other gets a small file: an origin for each row or, once rows are
packed, for each run of tokens.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from arrowtok.core.columns.layout import offsets_of
from arrowtok.kernels.arrays import Int64s

UNKNOWN = -1
_NOTHING = np.empty(0, np.int64)


class Origins(NamedTuple):
    numbers: Int64s
    lengths: Int64s | None = None  # of each run of tokens; None if there is a number for each row

    @classmethod
    def joined(cls, parts: Sequence["Origins"]) -> "Origins":
        """All have lengths, or none has."""
        lengths = [part.lengths for part in parts if part.lengths is not None]
        numbers = np.concatenate([_NOTHING, *(part.numbers for part in parts)])
        return cls(numbers, np.concatenate(lengths) if lengths else None)

    def by_token(self, row_lengths: Int64s) -> "Origins":
        return self if self.lengths is not None else Origins(self.numbers, row_lengths)

    def shifted(self, first: int) -> "Origins":
        return self._replace(
            numbers=np.where(self.numbers == UNKNOWN, UNKNOWN, self.numbers + first)
        )

    def to_bytes(self) -> bytes:
        """Differences compress better, and so do their bytes when each plane is kept together."""
        lengths = _NOTHING if self.lengths is None else self.lengths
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


class Runs:
    """Origins by token, ready to be cut up."""

    def __init__(self, origins: Origins) -> None:
        assert origins.lengths is not None
        self._numbers, self._edges = origins.numbers, offsets_of(origins.lengths)

    def at(self, token: int) -> int:
        return int(self._numbers[self._edges.searchsorted(token, "right") - 1])

    def taken(self, starts: Int64s, lengths: Int64s) -> Origins:
        """Of these stretches of tokens, end to end."""
        edges, stops = self._edges, starts + lengths
        firsts = edges.searchsorted(starts, "right") - 1
        counts = (edges.searchsorted(stops) - firsts) * (lengths > 0)
        stretch = np.repeat(np.arange(len(counts)), counts)
        runs = firsts[stretch] + np.arange(len(stretch)) - offsets_of(counts)[stretch]
        ends = np.minimum(edges[runs + 1], stops[stretch])
        return Origins(self._numbers[runs], ends - np.maximum(edges[runs], starts[stretch]))


class Trail:
    """Follows the rows of one shard as they are written."""

    def __init__(self) -> None:
        self.numbers: list[Int64s] = [_NOTHING]  # of the converted rows, as `Rows` counts them
        self.lengths: list[Int64s] = [_NOTHING]  # theirs, if they are packed
        self.pieces: list[tuple[Int64s, Int64s]] = []  # starts and lengths, where packing reorders

    def packed(self, before: Origins) -> Origins:
        own = before.by_token(np.concatenate(self.lengths))
        return (
            Runs(own).taken(*map(np.concatenate, zip(*self.pieces, strict=True)))
            if self.pieces
            else own
        )
