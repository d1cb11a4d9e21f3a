"""From counts to the Arrow tables of a report. docs/explore.md defines each column."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from arrowtok.core.vocabulary import BYTE_FALLBACK, FRAGMENT, KIND_NAMES, SPECIAL, UNKNOWN
from arrowtok.reports.survey import Survey
from arrowtok.reports.tally import Lengths, Tally, merge

PERCENTILES = (25, 50, 75, 90, 95, 99)
MOST_BINS = 40
SHORTEST_LIMIT = 16

Row = dict[str, Any]
_RATED = (UNKNOWN, BYTE_FALLBACK, FRAGMENT)
_FLOATS = ("_rate", "mean", "coverage", "bytes_per_token")


def tables(
    survey: Survey, tallies: list[Tally], max_lengths: Sequence[int] | None
) -> list[dict[str, pa.Table]]:
    """For each tally. They share their bins and limits, so that they can be compared."""
    each = [_Figures(survey, tally) for tally in tallies]
    pooled = merge([figures.whole for figures in each])
    limits = _limits(pooled, tallies) if max_lengths is None else max_lengths
    return [figures.tables(_bin_edges(pooled), limits) for figures in each]


class _Figures:
    def __init__(self, survey: Survey, tally: Tally) -> None:
        self._survey, self._tally = survey, tally
        self._lengths = tally.lengths(len(survey.groups))
        self.whole = merge(self._lengths)

    def tables(self, edges: list[int], limits: Sequence[int]) -> dict[str, pa.Table]:
        order, names = self._survey.order(), self._survey.groups.names
        groups = order if self._survey.is_grouped else []
        summary, cuts = self._summary(order, self.whole), _cut(self.whole, 0)
        by_group = [{"group": names[g]} | self._summary([g], self._lengths[g]) for g in groups]
        group_cuts = [
            {"group": names[group]} | _cut(self._lengths[group], limit)
            for group in groups
            for limit in limits
        ]
        whole = summary | {"rejected_rows": self._survey.rejected_rows}
        return {
            "summary": _table([whole], [*whole]),
            "groups": _table(by_group, ["group", *summary]),
            "histogram": _histogram(self.whole, edges),
            "lengths": self._length_table(order, names),
            "truncation": _table([_cut(self.whole, limit) for limit in limits], [*cuts]),
            "group_truncation": _table(group_cuts, ["group", *cuts]),
            **self._token_tables(),
        }

    def _summary(self, groups: list[int], lengths: Lengths) -> Row:
        survey, tally = self._survey, self._tally
        texts, tokens = int(lengths.rows.sum()), int(lengths.values @ lengths.rows)
        size, vocab_size = int(survey.bytes[groups].sum()), len(tally.vocabulary.kinds)
        in_template = np.bincount(tally.vocabulary.kinds[tally.template], minlength=len(KIND_NAMES))
        kinds = (tally.kind_counts[groups].sum(axis=0) - texts * in_template).tolist()
        used = np.zeros(vocab_size, np.uint8)
        for group in groups:
            used |= tally.used[group]
        distinct = int(np.count_nonzero(used))
        return {
            "rows": survey.rows[groups].sum(),
            "null_rows": survey.null_rows[groups].sum(),
            "empty_rows": survey.empty_rows[groups].sum(),
            "bytes": size,
            "tokens": tokens,
            "bytes_per_token": _ratio(size, tokens),
            "mean": _ratio(tokens, texts),
            "min": percentile(lengths, 0),
            **{f"p{percent}": percentile(lengths, percent) for percent in PERCENTILES},
            "max": percentile(lengths, 100),
            "distinct_tokens": distinct,
            "vocab_size": vocab_size,
            "coverage": _ratio(distinct, vocab_size),
            "template_tokens": texts * len(tally.template),
            "special_tokens_in_text": kinds[SPECIAL],
            **{f"{KIND_NAMES[kind]}_tokens": kinds[kind] for kind in _RATED},
            **{f"{KIND_NAMES[kind]}_rate": _ratio(kinds[kind], tokens) for kind in _RATED},
        }

    def _length_table(self, groups: list[int], names: list[str | None]) -> pa.Table:
        parts = [self._lengths[group] for group in groups] or [self.whole]
        values, rows = map(np.concatenate, zip(*parts, strict=True))
        owners = np.repeat(np.array(groups, np.int64), [len(self._lengths[g].rows) for g in groups])
        group = pa.array(names, pa.string()).take(owners)
        return pa.table({"group": group, "length": values, "rows": rows})

    def _token_tables(self) -> dict[str, pa.Table]:
        vocabulary, counts = self._tally.vocabulary, self._tally.id_counts()
        ids = np.flatnonzero(counts)
        ids = ids[np.argsort(-counts[ids], kind="stable")]
        shares = {"count": counts[ids], "share": counts[ids] / max(counts.sum(), 1)}
        added = np.bincount(self._tally.template, minlength=len(counts)) * self.whole.rows.sum()
        special = ids[(vocabulary.kinds[ids] == SPECIAL) | (added[ids] > 0)]
        origins = {"in_text": counts[special] - added[special], "from_template": added[special]}
        return {
            "tokens": pa.table(vocabulary.describe(ids) | shares),
            "special_tokens": pa.table(vocabulary.describe(special) | origins),
        }


def percentile(lengths: Lengths, percent: int) -> int | None:
    """The shortest length that this share of the rows do not exceed."""
    if len(lengths.rows) == 0:
        return None
    so_far = lengths.rows.cumsum()
    return int(lengths.values[(100 * so_far).searchsorted(percent * so_far[-1])])


def _cut(lengths: Lengths, limit: int) -> Row:
    values, rows = lengths
    texts, tokens = int(rows.sum()), int(values @ rows)
    rows_cut, kept = int(rows[values > limit].sum()), int(np.minimum(values, limit) @ rows)
    return {
        "max_length": limit,
        "rows_cut": rows_cut,
        "rows_cut_rate": _ratio(rows_cut, texts),
        "tokens_kept": kept,
        "tokens_cut": tokens - kept,
        "tokens_cut_rate": _ratio(tokens - kept, tokens),
        "padding": texts * limit - kept,
        "padding_rate": _ratio(texts * limit - kept, texts * limit),
    }


def _limits(lengths: Lengths, tallies: list[Tally]) -> list[int]:
    """Powers of two, from well below the median to the first that cuts nothing."""
    median, longest = percentile(lengths, 50) or 0, percentile(lengths, 100) or 0
    limits = [max(SHORTEST_LIMIT, 1 << (median // 8).bit_length())]
    while limits[-1] < longest:
        limits.append(2 * limits[-1])
    own = (tally.model_max_length for tally in tallies)
    return sorted({*limits, *(limit for limit in own if limit and limit <= 8 * limits[-1])})


def _bin_edges(lengths: Lengths) -> list[int]:
    """Bins of one round width that reach the 99th percentile, and one for all that lies beyond."""
    usual, longest = percentile(lengths, 99), percentile(lengths, 100)
    if usual is None or longest is None:
        return []
    widths = (digit * 10**power for power in itertools.count() for digit in (1, 2, 5))
    width = next(width for width in widths if usual < width * MOST_BINS)
    edges = [*range(0, usual + width + 1, width)]
    return edges if longest < edges[-1] else [*edges, max(longest + 1, edges[-1] + width)]


def _histogram(lengths: Lengths, edges: list[int]) -> pa.Table:
    bounds = np.array(edges, np.int64)
    below = np.append(0, lengths.rows.cumsum())[lengths.values.searchsorted(bounds)]
    return pa.table({"start": bounds[:-1], "stop": bounds[1:], "rows": np.diff(below)})


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _table(rows: list[Row], names: list[str]) -> pa.Table:
    """With the same types even if it is empty, or a figure is null."""
    types = {name: pa.float64() if name.endswith(_FLOATS) else pa.int64() for name in names}
    if "group" in types:
        types["group"] = pa.string()
    return pa.Table.from_pylist(rows, pa.schema(types))
