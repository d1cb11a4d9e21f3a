"""How often a mixture takes each row, and in what order. Rows are numbered through all sources.

A source is taken in rounds. Each gives the rows that have been used least, by this mixture and the
stages before it, and the last round gives a random part of them.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from arrowtok.core.columns.layout import offsets_of
from arrowtok.core.jobs.cores import usable_memory
from arrowtok.core.options.groups import Options
from arrowtok.errors import InputError
from arrowtok.io.filesystem.errors import quoted
from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.tokens.shuffling import shuffle
from arrowtok.pipeline.mix.mapped import Mapped
from arrowtok.pipeline.mix.pools import Pools
from arrowtok.pipeline.mix.seeds import seed_of
from arrowtok.shards.summary import Share

ROWS_AT_ONCE = 1 << 22
ROW_BYTES = 24  # of memory, at the least


class Selection(NamedTuple):
    rows: Int64s
    shares: list[Share]
    counts: Counter[str]


class _Pool:
    """The rows of one source that may be taken."""

    def __init__(self, name: str, own: slice, is_member: np.ndarray, pools: Pools) -> None:
        self.name, self._own, self._is_member, self._pools = name, own, is_member[own], pools
        tokens = pools.tokens[own]
        # The tokens of the rows that have been used no times, once, and so on.
        self._by_uses = np.array([tokens.sum(where=self._is_member)])
        if pools.uses is not None:
            self._by_uses = np.bincount(pools.uses[own], tokens * self._is_member, 1).astype(int)
        self.size = int(self._by_uses.sum())
        self.used = int(self._by_uses @ np.arange(len(self._by_uses)))

    def left(self, epochs: float) -> float:
        """The tokens that can be taken within so many epochs, those of earlier stages included."""
        if epochs == math.inf:
            return epochs if self.size else 0
        whole = int(epochs)
        ahead = self._by_uses[whole + 1 :].sum()
        return self._in_rounds(whole) + max((epochs - whole) * self.size - ahead, 0)

    def plan(self, quota: int) -> tuple[int, int]:
        """The whole rounds that a quota takes, and the tokens that are then left of it."""
        rounds = quota // self.size if self.size else 1
        while self.size and self._in_rounds(rounds + 1) <= quota:
            rounds += 1
        return rounds, quota - self._in_rounds(rounds)

    def most_rows(self, quota: int) -> int:
        rounds, rest = self.plan(quota)
        return (rounds + bool(rest)) * int(np.count_nonzero(self._is_member))

    def taken(self, quota: int, seed: int) -> list[Int64s]:
        rounds, rest = self.plan(quota)
        levels = len(self._by_uses) - 1
        taken = [self._round(number) for number in range(min(rounds, levels))]
        if rounds > levels:
            rows = self._round(levels)
            taken.append(np.tile(rows, rounds - levels) if rounds > levels + 1 else rows)
        if rest:
            shuffle(rows := self._round(rounds), seed)
            ends = offsets_of(self._pools.tokens[rows])
            more = int(ends.searchsorted(rest))
            taken.append(np.sort(rows[: more - int(rest - ends[more - 1] < ends[more] - rest)]))
        return taken

    def _in_rounds(self, rounds: int) -> int:
        return sum(n * max(rounds - uses, 0) for uses, n in enumerate(self._by_uses.tolist()))

    def _round(self, number: int) -> Int64s:
        uses = self._pools.uses
        is_due = self._is_member if uses is None else self._is_member & (uses[self._own] <= number)
        rows = np.flatnonzero(is_due)
        rows += self._own.start
        return rows


def training(rows: Mapped, pools: Pools, options: Options) -> Selection:
    sources = _pools(rows, pools.is_trained, pools)
    chosen = _selected(sources, _quotas(sources, options), pools, options, "order")
    for share, weight in zip(chosen.shares, options["weights"] or (), strict=False):
        if weight and not share.tokens:
            raise InputError(
                f"{quoted(share.name)} would get no rows, as each is longer than its share; raise "
                "tokens=... or its weight, or give it a weight of 0"
            )
    return chosen._replace(counts=pools.counts)


def validation(rows: Mapped, pools: Pools, options: Options) -> Selection:
    """Every row that is held out, once."""
    sources = _pools(rows, pools.is_held, pools._replace(uses=None))
    if not any(source.size for source in sources):
        raise InputError(
            f"holdout={options['holdout']} sets no document aside, as there are too few; raise it"
        )
    return _selected(sources, [source.size for source in sources], pools, options, "holdout")


def even_cuts(starts: Int64s, rows: Int64s, shard_tokens: int) -> tuple[list[int], list[int]]:
    """Where each shard's rows begin, and its tokens. Sizes are as even as whole rows allow."""
    ends = offsets_of(lengths_of(starts, rows))
    count = max(min(round(ends[-1] / shard_tokens), len(rows)), 1)
    aims = np.arange(1, count) * (ends[-1] / count)
    cuts = ends.searchsorted(aims)
    cuts -= aims - ends[cuts - 1] < ends[cuts] - aims
    cuts = np.unique(np.concatenate([[0], cuts[cuts < len(rows)]]))
    return [*cuts.tolist(), len(rows)], [*ends[cuts].tolist(), int(ends[-1])]


def lengths_of(starts: Int64s, rows: Int64s) -> Int64s:
    lengths = starts[1:][rows]
    for first in range(0, len(rows), ROWS_AT_ONCE):
        lengths[first : first + ROWS_AT_ONCE] -= starts[rows[first : first + ROWS_AT_ONCE]]
    return lengths


def _pools(rows: Mapped, is_member: np.ndarray, pools: Pools) -> list[_Pool]:
    return [
        _Pool(source.name, rows.rows_of(number), is_member, pools)
        for number, source in enumerate(rows.sources)
    ]


def _selected(
    sources: list[_Pool], quotas: list[int], pools: Pools, options: Options, purpose: str
) -> Selection:
    if ROW_BYTES * (most := sum(map(_Pool.most_rows, sources, quotas))) > usable_memory():
        raise InputError(
            f"putting {most:,} rows in order takes more memory than there is; lower "
            "tokens=..., or pack short rows first"
        )
    taken = [
        source.taken(quota, seed_of(options["seed"], number))
        for number, (source, quota) in enumerate(zip(sources, quotas, strict=True))
    ]
    tokens = [sum(int(pools.tokens[rows].sum()) for rows in own) for own in taken]
    shares = [
        Share(
            source.name,
            sum(map(len, own)),
            count,
            count / max(sum(tokens), 1),
            (source.used + count) / max(source.size, 1),
        )
        for source, own, count in zip(sources, taken, tokens, strict=True)
    ]
    order = np.concatenate([np.empty(0, np.int64), *(rows for own in taken for rows in own)])
    if options["shuffle"]:
        shuffle(order, seed_of(options["seed"], purpose))
    return Selection(order, shares, Counter())


def _quotas(sources: list[_Pool], options: Options) -> list[int]:
    """The tokens to take of each source."""
    epochs = options["max_epochs"] or (1 if options["tokens"] is None else math.inf)
    left = [source.left(epochs) for source in sources]
    if (
        options["weights"] is None
        and options["tokens"] is None
        and (any(left) or not options["after"])
    ):
        return [round(tokens) for tokens in left]
    weights = options["weights"] or _natural_weights(sources, options["tokens"] or 0, epochs)
    for source, tokens, weight in zip(sources, left, weights, strict=True):
        if not tokens and (weight or not any(left)):
            way = "raise max_epochs=..., or " if source.size else ""
            raise InputError(
                f"{quoted(source.name)} has no tokens left to take; {way}give it a weight of 0"
            )
    shares = [weight / sum(weights) for weight in weights]
    most, scarce = min((left[i] / share, i) for i, share in enumerate(shares) if share)
    budget = options["tokens"] or int(most)
    if budget > most + 1:
        source, wanted = sources[scarce], round(budget * shares[scarce])
        raise InputError(
            f"{quoted(source.name)} is {wanted - int(left[scarce]):,} tokens short: its share is "
            f"{wanted:,}, which makes {(source.used + wanted) / source.size:,.2f} epochs of its "
            f"{source.size:,}; raise max_epochs=..., or lower tokens=... to {int(most):,}"
        )
    return [round(min(budget * share, tokens)) for share, tokens in zip(shares, left, strict=True)]


def _natural_weights(sources: list[_Pool], tokens: int, most_epochs: float) -> list[float]:
    """What each has left within the fewest epochs that hold so many tokens."""
    epochs = max(tokens // max(sum(source.size for source in sources), 1), 1)
    while epochs < most_epochs and any(source.size for source in sources):
        if sum(source.left(epochs) for source in sources) >= tokens:
            break
        epochs += 1
    return [source.left(min(epochs, most_epochs)) for source in sources]
