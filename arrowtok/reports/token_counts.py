"""Counts one tokenizer's tokens over a corpus, in memory that does not grow with its rows."""

import functools
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowtok.core.columns.layout import Column, flatten_chunks
from arrowtok.core.encoder import Encoder
from arrowtok.core.jobs import threads
from arrowtok.core.jobs.cores import worker_count
from arrowtok.core.options.groups import Options
from arrowtok.core.vocabulary import KIND_NAMES, Vocabulary
from arrowtok.kernels.arrays import Int64s, frozen
from arrowtok.kernels.tokens.tally import Counts, tally_ids

MIN_JOB_IDS = 1 << 17  # fewer are not worth a thread
_LENGTH_BITS = 32


class LengthCounts(NamedTuple):
    """How many rows have each length, in rising order.

    T tokens make at most sqrt(2T) distinct lengths, so exact percentiles cost little memory.
    """

    values: Int64s
    rows: Int64s


class TokenCounts:
    """The running counts of each id, and by group of each kind of token and each row length."""

    def __init__(self, encoder: Encoder, options: Options) -> None:
        self._encoder, self._options = encoder, options
        self._workers = worker_count(options["n_jobs"])
        self.vocabulary = Vocabulary.of(encoder.source)
        self.model_max_length = encoder.engine.settings.model_max_length
        self.template_ids = encoder.encode([""], options).flatten().to_numpy()  # in every row
        size = len(self.vocabulary.kinds)
        self._id_counts = np.zeros((self._workers, size), np.int64)
        self.kind_counts = np.zeros((0, len(KIND_NAMES)), np.int64)  # by group, as is `used`
        self.used = np.zeros((0, size), np.uint8)
        self._lengths = [LengthCounts(np.empty(0, np.int64), np.empty(0, np.int64))]

    def reserve_groups(self, groups: int) -> None:
        self.kind_counts, self.used = grow(self.kind_counts, groups), grow(self.used, groups)

    def add(self, texts: pa.Array, groups: Int64s) -> None:
        """Encodes texts, of which none is null, and counts their tokens."""
        self.add_encoded(self._encoder.encode(texts, self._options), groups)

    def add_encoded(self, ids: Column, groups: Int64s) -> None:
        """Counts rows of ids, of which none is null."""
        for lists in filter(len, flatten_chunks([ids])):
            row_groups, groups = groups[: len(lists)], groups[len(lists) :]
            offsets = lists.offsets.to_numpy().astype(np.int64)
            self._add_ids(lists.values.to_numpy(), offsets, row_groups)
            keys = row_groups << _LENGTH_BITS | np.diff(offsets)
            self._lengths.append(LengthCounts(*np.unique(keys, return_counts=True)))
        merged, *recent = (len(part.values) for part in self._lengths)
        if sum(recent) > merged:
            self._lengths = [merge_lengths(self._lengths)]

    def _add_ids(self, ids: Int64s, offsets: Int64s, groups: Int64s) -> None:
        """Counts ids in parallel. Each job takes a run of the rows, sorted by group."""
        # A narrow type makes the sort linear.
        rows = np.argsort(groups.astype(np.min_scalar_type(len(self.used))), kind="stable")
        cumulative = np.diff(offsets)[rows].cumsum()
        jobs = min(self._workers, len(ids) // MIN_JOB_IDS + 1)
        starts = cumulative.searchsorted(np.arange(1, jobs) * cumulative[-1] // jobs)
        by_kind = np.zeros((jobs, *self.kind_counts.shape), np.int64)
        unsigned = frozen(ids.view(np.uint32))  # Numba tests each signed index for a minus

        def run_job(job: int, job_rows: Int64s) -> None:
            size = len(self.vocabulary.kinds)
            recent, met = np.zeros(size, np.int32), np.empty(size + 1, np.uint32)
            counts = Counts(self._id_counts[job], by_kind[job], self.used, recent, met)
            bounds = offsets[job_rows], offsets[job_rows + 1]
            tally_ids(unsigned, *bounds, groups[job_rows], self.vocabulary.kinds, counts)

        threads.run([functools.partial(run_job, *job) for job in enumerate(np.split(rows, starts))])
        self.kind_counts += by_kind.sum(axis=0)

    def id_counts(self) -> Int64s:
        return self._id_counts.sum(axis=0)

    def lengths(self, groups: int) -> list[LengthCounts]:
        """The counts of row lengths, for each group."""
        keys, rows = merge_lengths(self._lengths)
        starts = keys.searchsorted(np.arange(1, groups) << _LENGTH_BITS)
        values = keys & (1 << _LENGTH_BITS) - 1
        return list(map(LengthCounts, np.split(values, starts), np.split(rows, starts)))


def merge_lengths(parts: list[LengthCounts]) -> LengthCounts:
    """Adds up several counts of row lengths."""
    values, rows = map(np.concatenate, zip(*parts, strict=True))
    distinct, places = np.unique(values, return_inverse=True)
    totals = np.zeros(len(distinct), np.int64)
    np.add.at(totals, places, rows)
    return LengthCounts(distinct, totals)


def grow(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """Extends an array with zeros to at least `rows` rows."""
    if rows <= len(array):
        return array
    larger = np.zeros((max(rows, 2 * len(array)), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
