"""The running counts of one tokenizer over a corpus. Their size does not grow with its rows."""

import functools
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowtok.core.columns.layout import Column, chunks_of
from arrowtok.core.encoder import Encoder
from arrowtok.core.jobs import threads
from arrowtok.core.jobs.cores import worker_count
from arrowtok.core.options.groups import Options
from arrowtok.core.vocabulary import KIND_NAMES, Vocabulary
from arrowtok.kernels.arrays import Int64s, frozen
from arrowtok.kernels.tokens.tally import Counts, tally_ids

SHARE_IDS = 1 << 17  # fewer are not worth a thread
_LENGTH_BITS = 32


class Lengths(NamedTuple):
    """How many rows have each length, in rising order.

    T tokens make at most sqrt(2T) distinct lengths, so exact percentiles cost little memory.
    """

    values: Int64s
    rows: Int64s


class Tally:
    def __init__(self, encoder: Encoder, options: Options) -> None:
        self._encoder, self._options = encoder, options
        self._workers = worker_count(options["n_jobs"])
        self.vocabulary = Vocabulary.of(encoder.source)
        self.model_max_length = encoder.pipeline.settings.model_max_length
        self.template = encoder.encode([""], options).flatten().to_numpy()  # every row gains these
        size = len(self.vocabulary.kinds)
        self._id_counts = np.zeros((self._workers, size), np.int64)
        self.kind_counts = np.zeros((0, len(KIND_NAMES)), np.int64)  # by group, as is `used`
        self.used = np.zeros((0, size), np.uint8)
        self._lengths = [Lengths(np.empty(0, np.int64), np.empty(0, np.int64))]

    def make_room(self, groups: int) -> None:
        self.kind_counts, self.used = grown(self.kind_counts, groups), grown(self.used, groups)

    def add(self, texts: pa.Array, groups: Int64s) -> None:
        """No text is null."""
        self.add_encoded(self._encoder.encode(texts, self._options), groups)

    def add_encoded(self, ids: Column, groups: Int64s) -> None:
        for lists in filter(len, chunks_of([ids])):
            own, groups = groups[: len(lists)], groups[len(lists) :]
            offsets = lists.offsets.to_numpy().astype(np.int64)
            self._add_ids(lists.values.to_numpy(), offsets, own)
            keys = own << _LENGTH_BITS | np.diff(offsets)
            self._lengths.append(Lengths(*np.unique(keys, return_counts=True)))
        merged, *recent = (len(part.values) for part in self._lengths)
        if sum(recent) > merged:
            self._lengths = [merge(self._lengths)]

    def _add_ids(self, ids: Int64s, offsets: Int64s, groups: Int64s) -> None:
        # A narrow type makes the sort linear.
        rows = np.argsort(groups.astype(np.min_scalar_type(len(self.used))), kind="stable")
        so_far = np.diff(offsets)[rows].cumsum()
        shares = min(self._workers, len(ids) // SHARE_IDS + 1)
        starts = so_far.searchsorted(np.arange(1, shares) * so_far[-1] // shares)
        by_kind = np.zeros((shares, *self.kind_counts.shape), np.int64)
        unsigned = frozen(ids.view(np.uint32))  # Numba tests each signed index for a minus

        def add_share(share: int, own: Int64s) -> None:
            size = len(self.vocabulary.kinds)
            recent, met = np.zeros(size, np.int32), np.empty(size + 1, np.uint32)
            counts = Counts(self._id_counts[share], by_kind[share], self.used, recent, met)
            bounds = offsets[own], offsets[own + 1]
            tally_ids(unsigned, *bounds, groups[own], self.vocabulary.kinds, counts)

        parts = enumerate(np.split(rows, starts))
        threads.run([functools.partial(add_share, share, own) for share, own in parts])
        self.kind_counts += by_kind.sum(axis=0)

    def id_counts(self) -> Int64s:
        return self._id_counts.sum(axis=0)

    def lengths(self, groups: int) -> list[Lengths]:
        """By group."""
        keys, rows = merge(self._lengths)
        starts = keys.searchsorted(np.arange(1, groups) << _LENGTH_BITS)
        values = keys & (1 << _LENGTH_BITS) - 1
        return list(map(Lengths, np.split(values, starts), np.split(rows, starts)))


def merge(parts: list[Lengths]) -> Lengths:
    values, rows = map(np.concatenate, zip(*parts, strict=True))
    distinct, places = np.unique(values, return_inverse=True)
    totals = np.zeros(len(distinct), np.int64)
    np.add.at(totals, places, rows)
    return Lengths(distinct, totals)


def grown(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """The array with at least that many rows. New ones are zero."""
    if rows <= len(array):
        return array
    larger = np.zeros((max(rows, 2 * len(array)), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
