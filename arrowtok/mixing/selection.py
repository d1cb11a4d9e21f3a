"""Which rows a mixture takes, and in what order. Only lengths are looked at, and the seed decides.

Rows are numbered through all sources. Each source's rows are drawn once: the first of that draw are
held out, and the next make up what whole epochs leave of its share.
"""

import hashlib
from typing import NamedTuple

import numpy as np

from arrowtok.columns.layout import offsets_of
from arrowtok.corpus.summary import Share
from arrowtok.errors import InputError
from arrowtok.jobs.cores import usable_memory
from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.shuffling import shuffle
from arrowtok.mixing.stored import Stored
from arrowtok.options import Options
from arrowtok.storage.failures import quoted

ROWS_AT_ONCE = 1 << 22
ROW_BYTES = 24  # of memory, at the least


class Selection(NamedTuple):
    rows: Int64s
    shares: list[Share]
    too_short: int  # rows that min_tokens leaves out
    held_out: int


def selected(
    sources: list[Stored], starts: Int64s, options: Options, is_holdout: bool
) -> Selection:
    """`starts` has where each row's tokens begin."""
    names, weights = [source.name for source in sources], options.weights or [1] * len(sources)
    if len(weights) != len(sources):
        raise InputError(
            f"there are {len(sources)} inputs and {len(weights)} weights=...; give one for each"
        )
    pools, too_short, held_out, first = [], 0, 0, 0
    for number, (source, weight) in enumerate(zip(sources, weights, strict=True)):
        last, seed = first + int(source.first_rows[-1]), _seed(options, number)
        rows = np.flatnonzero(np.diff(starts[first : last + 1]) >= options.min_tokens)
        if options.holdout or options.weights or options.tokens or options.max_epochs:
            shuffle(rows, seed)  # only a part of a source needs a draw
        held = _held(rows, source, options.holdout, seed) if options.holdout and weight else 0
        rows += first
        too_short, held_out, first = too_short + last - first - len(rows), held_out + held, last
        pools.append(rows[:held].copy() if is_holdout else rows[held:])
    sizes = [_tokens(starts, pool) for pool in pools]
    quotas = sizes if is_holdout else _quotas(names, sizes, options)
    plans = [_epochs(starts, *each) for each in zip(pools, sizes, quotas, strict=True)]
    counts = [epochs * len(pool) + more for pool, (epochs, more) in zip(pools, plans, strict=True)]
    if too_short and not sum(counts) and not is_holdout:
        raise InputError(f"min_tokens={options.min_tokens} leaves no row; lower it")
    if ROW_BYTES * sum(counts) > usable_memory():
        raise InputError(
            f"putting {sum(counts):,} rows in order takes more memory than there is; lower "
            "tokens=..., or pack short rows first"
        )
    order, tokens = np.empty(sum(counts), np.int64), []
    for own, pool, (epochs, more) in zip(
        np.split(order, np.cumsum(counts)[:-1]), pools, plans, strict=True
    ):
        own[len(own) - more :] = np.sort(pool[:more])
        pool.sort()
        own[: len(own) - more].reshape(epochs, len(pool))[:] = pool
        tokens.append(_tokens(starts, own))
    if options.shuffle:
        shuffle(order, _seed(options, "holdout" if is_holdout else "order"))
    shares = [
        Share(name, rows, own, own / max(sum(tokens), 1), own / size if size else 0.0)
        for name, rows, own, size in zip(names, counts, tokens, sizes, strict=True)
    ]
    return Selection(order, shares, too_short, held_out)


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


def _held(rows: Int64s, source: Stored, share: float, seed: int) -> int:
    """Moves them to the front. The repeats and the windows of one document stay together."""

    def part_of(count: int) -> int:
        return min(max(round(share * count), 1), max(count - 1, 0))

    if (documents := source.documents()) is None:
        return part_of(len(rows))
    shuffle(drawn := np.unique(documents[rows]), seed)
    is_held = np.isin(documents[rows], drawn[: part_of(len(drawn))])
    rows[:] = np.concatenate([rows[is_held], rows[~is_held]])
    return int(is_held.sum())


def _tokens(starts: Int64s, rows: Int64s) -> int:
    return int(lengths_of(starts, rows).sum())


def _seed(options: Options, purpose: object) -> int:
    digest = hashlib.sha256(f"{options.seed} {purpose}".encode()).digest()
    return int.from_bytes(digest[:8], "little", signed=True)


def _quotas(names: list[str], sizes: list[int], options: Options) -> list[int]:
    """The tokens to take of each source."""
    if options.weights is None and options.tokens is None:
        return [round(size * min(options.max_epochs or 1, 1)) for size in sizes]
    weights = options.weights or sizes
    for name in (
        n
        for n, size, weight in zip(names, sizes, weights, strict=True)
        if not size and (weight or not any(sizes))
    ):
        raise InputError(f"{quoted(name)} has no tokens left to take; give it a weight of 0")
    shares = [weight / sum(weights) for weight in weights]
    epochs = options.max_epochs or (1 if options.tokens is None else np.inf)
    most, scarce = min(
        (epochs * size / share, i)
        for i, (size, share) in enumerate(zip(sizes, shares, strict=True))
        if share
    )
    budget = options.tokens or int(most)
    if budget > most + 1:
        wanted = round(budget * shares[scarce])
        raise InputError(
            f"{quoted(names[scarce])} is {wanted - int(epochs * sizes[scarce]):,} tokens short: "
            f"its share is {wanted:,}, which is {wanted / sizes[scarce]:,.2f} epochs of its "
            f"{sizes[scarce]:,}; raise max_epochs=..., or lower tokens=... to {int(most):,}"
        )
    return [
        round(min(budget * share, epochs * size if size else 0))
        for share, size in zip(shares, sizes, strict=True)
    ]


def _epochs(starts: Int64s, pool: Int64s, size: int, quota: int) -> tuple[int, int]:
    """Whole epochs, and how many further rows come nearest to the quota."""
    epochs, rest = divmod(quota, size) if size else (1, 0)
    if not rest:
        return epochs, 0
    ends = offsets_of(lengths_of(starts, pool))
    more = int(ends.searchsorted(rest))
    return epochs, more - int(rest - ends[more - 1] < ends[more] - rest)
