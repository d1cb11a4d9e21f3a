"""How often a mixture takes each row, and in what order. Rows are numbered through all sources.

A source is taken in rounds. Each gives the rows that have been used least, by this mixture and the
stages before it, and the last round gives a random part of them.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from arrowtok.core.columns.layout import lengths_to_offsets
from arrowtok.core.jobs.cores import usable_memory
from arrowtok.core.options.groups import MixOptions
from arrowtok.errors import InputError
from arrowtok.io.filesystem.errors import quoted
from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.tokens.shuffling import shuffle
from arrowtok.pipeline.mix.mapped import MappedRows
from arrowtok.pipeline.mix.partition import Partition
from arrowtok.pipeline.mix.seeds import derive_seed
from arrowtok.pipeline.mix.sources import weights_of
from arrowtok.shards.summary import Share
from arrowtok.util.messages import option, plural

ROWS_AT_ONCE = 1 << 22
ROW_BYTES = 24  # of memory, at the least


class Selection(NamedTuple):
    """The numbers of a mixture's rows, in order, and what they take of each source."""

    rows: Int64s
    shares: list[Share]
    counts: Counter[str]


class _Pool:
    """The rows of one source that may be taken."""

    def __init__(self, name: str, rows: slice, is_member: np.ndarray, partition: Partition) -> None:
        self.name, self._rows, self._is_member, self._partition = (
            name,
            rows,
            is_member[rows],
            partition,
        )
        tokens = partition.tokens[rows]
        # The tokens of the rows that have been used no times, once, and so on.
        self._by_uses = np.array([tokens.sum(where=self._is_member)])
        if partition.uses is not None:
            self._by_uses = np.bincount(partition.uses[rows], tokens * self._is_member, 1).astype(
                int
            )
        self.size = int(self._by_uses.sum())
        self.used = int(self._by_uses @ np.arange(len(self._by_uses)))

    def tokens_left(self, epochs: float) -> float:
        """The tokens that can be taken within so many epochs, those of earlier stages included."""
        if epochs == math.inf:
            return epochs if self.size else 0
        whole = int(epochs)
        ahead = self._by_uses[whole + 1 :].sum()
        return self._in_rounds(whole) + max((epochs - whole) * self.size - ahead, 0)

    def count_rounds(self, quota: int) -> tuple[int, int]:
        """The whole rounds that a quota takes, and the tokens that are then left of it."""
        rounds = quota // self.size if self.size else 1
        while self.size and self._in_rounds(rounds + 1) <= quota:
            rounds += 1
        return rounds, quota - self._in_rounds(rounds)

    def max_rows(self, quota: int) -> int:
        rounds, rest = self.count_rounds(quota)
        return (rounds + bool(rest)) * int(np.count_nonzero(self._is_member))

    def take(self, quota: int, seed: int) -> list[Int64s]:
        """Draws rows with about `quota` tokens in all."""
        rounds, rest = self.count_rounds(quota)
        levels = len(self._by_uses) - 1
        taken = [self._round(number) for number in range(min(rounds, levels))]
        if rounds > levels:
            rows = self._round(levels)
            taken.append(np.tile(rows, rounds - levels) if rounds > levels + 1 else rows)
        if rest:
            shuffle(rows := self._round(rounds), seed)
            ends = lengths_to_offsets(self._partition.tokens[rows])
            more = int(ends.searchsorted(rest))
            taken.append(np.sort(rows[: more - int(rest - ends[more - 1] < ends[more] - rest)]))
        return taken

    def _in_rounds(self, rounds: int) -> int:
        return sum(n * max(rounds - uses, 0) for uses, n in enumerate(self._by_uses.tolist()))

    def _round(self, number: int) -> Int64s:
        uses = self._partition.uses
        is_due = self._is_member if uses is None else self._is_member & (uses[self._rows] <= number)
        rows = np.flatnonzero(is_due)
        rows += self._rows.start
        return rows


def select_training(rows: MappedRows, partition: Partition, options: MixOptions) -> Selection:
    """Draws the rows of the mixture, by the weights and the budget."""
    sources = _make_pools(rows, partition.is_trained, partition)
    selected = _draw(sources, _quotas(sources, options), partition, options, "order")
    for share, weight in zip(selected.shares, options["weights"] or (), strict=False):
        if weight and not share.tokens:
            raise InputError(
                f"{quoted(share.name)} would get no rows, as each is longer than its share; raise "
                f"{option('tokens')} or its weight, or give it a weight of 0"
            )
    return selected._replace(counts=partition.counts)


def select_holdout(rows: MappedRows, partition: Partition, options: MixOptions) -> Selection:
    """Takes every row that is held out, once."""
    sources = _make_pools(rows, partition.is_held, partition._replace(uses=None))
    if not any(source.size for source in sources):
        raise InputError(
            f"{option('holdout', options['holdout'])} sets no document aside, as there are too "
            "few; raise it"
        )
    return _draw(sources, [source.size for source in sources], partition, options, "holdout")


def cut_into_shards(starts: Int64s, rows: Int64s, shard_tokens: int) -> tuple[list[int], list[int]]:
    """Cumulative row and token offsets of shards, whose sizes are as even as whole rows allow."""
    ends = lengths_to_offsets(row_lengths(starts, rows))
    count = max(min(round(ends[-1] / shard_tokens), len(rows)), 1)
    targets = np.arange(1, count) * (ends[-1] / count)
    cuts = ends.searchsorted(targets)
    cuts -= targets - ends[cuts - 1] < ends[cuts] - targets
    cuts = np.unique(np.concatenate([[0], cuts[cuts < len(rows)]]))
    return [*cuts.tolist(), len(rows)], [*ends[cuts].tolist(), int(ends[-1])]


def row_lengths(starts: Int64s, rows: Int64s) -> Int64s:
    """The lengths of these rows, with little memory besides the result."""
    lengths = starts[1:][rows]
    for first in range(0, len(rows), ROWS_AT_ONCE):
        lengths[first : first + ROWS_AT_ONCE] -= starts[rows[first : first + ROWS_AT_ONCE]]
    return lengths


def _make_pools(rows: MappedRows, is_member: np.ndarray, partition: Partition) -> list[_Pool]:
    return [
        _Pool(source.name, rows.rows_of(number), is_member, partition)
        for number, source in enumerate(rows.sources)
    ]


def _draw(
    sources: list[_Pool], quotas: list[int], partition: Partition, options: MixOptions, purpose: str
) -> Selection:
    if ROW_BYTES * (most := sum(map(_Pool.max_rows, sources, quotas))) > usable_memory():
        raise InputError(
            f"putting {most:,} rows in order takes more memory than there is; lower "
            f"{option('tokens')}, or pack short rows first"
        )
    taken = [
        source.take(quota, derive_seed(options["seed"], number))
        for number, (source, quota) in enumerate(zip(sources, quotas, strict=True))
    ]
    tokens = [sum(int(partition.tokens[rows].sum()) for rows in drawn) for drawn in taken]
    shares = [
        Share(
            source.name,
            sum(map(len, drawn)),
            count,
            count / max(sum(tokens), 1),
            (source.used + count) / max(source.size, 1),
        )
        for source, drawn, count in zip(sources, taken, tokens, strict=True)
    ]
    order = np.concatenate([np.empty(0, np.int64), *(rows for drawn in taken for rows in drawn)])
    if options["shuffle"]:
        shuffle(order, derive_seed(options["seed"], purpose))
    return Selection(order, shares, Counter())


def _quotas(sources: list[_Pool], options: MixOptions) -> list[int]:
    """The tokens to take of each source."""
    weights, budget = weights_of(options), int(options["tokens"] or 0)
    epochs = options["max_epochs"] or (math.inf if budget else 1)
    left = [source.tokens_left(epochs) for source in sources]
    if not weights and not budget and (any(left) or not options["after"]):
        return [round(tokens) for tokens in left]
    weights = weights or _natural_weights(sources, budget, epochs)
    for source, tokens, weight in zip(sources, left, weights, strict=True):
        if not tokens and (weight or not any(left)):
            way = f"raise {option('max_epochs')}, or " if source.size else ""
            raise InputError(
                f"{quoted(source.name)} has no tokens left to take; {way}give it a weight of 0"
            )
    shares = [weight / sum(weights) for weight in weights]
    most, scarce = min((left[i] / share, i) for i, share in enumerate(shares) if share)
    budget = budget or int(most)
    if budget > most + 1:
        source, wanted = sources[scarce], round(budget * shares[scarce])
        raise InputError(
            f"{quoted(source.name)} is {plural(wanted - int(left[scarce]), 'token')} short: its "
            f"share is {wanted:,}, which makes {(source.used + wanted) / source.size:,.2f} epochs "
            f"of its {source.size:,}; raise {option('max_epochs')}, or lower {option('tokens')} to "
            f"{int(most):,}"
        )
    return [round(min(budget * share, tokens)) for share, tokens in zip(shares, left, strict=True)]


def _natural_weights(sources: list[_Pool], tokens: int, max_epochs: float) -> list[float]:
    """Weighs each source by what it has left within the fewest epochs that hold `tokens`."""
    epochs = max(tokens // max(sum(source.size for source in sources), 1), 1)
    while epochs < max_epochs and any(source.size for source in sources):
        if sum(source.tokens_left(epochs) for source in sources) >= tokens:
            break
        epochs += 1
    return [source.tokens_left(min(epochs, max_epochs)) for source in sources]
