"""Computes the Arrow tables of a report from its counts. docs/explore.md defines each column."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from arrowtok.core.vocabulary import BYTE_FALLBACK, FRAGMENT, KIND_NAMES, SPECIAL, UNKNOWN
from arrowtok.reports.corpus_counts import CorpusCounts
from arrowtok.reports.token_counts import LengthCounts, TokenCounts, merge_lengths

PERCENTILES = (25, 50, 75, 90, 95, 99)
MAX_BINS = 40
MIN_DEFAULT_LIMIT = 16

Row = dict[str, Any]
_KINDS_WITH_RATES = (UNKNOWN, BYTE_FALLBACK, FRAGMENT)
_FLOAT_SUFFIXES = ("_rate", "mean", "coverage", "bytes_per_token")


def compute_tables(
    corpus: CorpusCounts, max_lengths: Sequence[int] | None
) -> list[dict[str, pa.Table]]:
    """Computes each tokenizer's tables, with shared bins and limits so that they compare."""
    all_metrics = [_Metrics(corpus, counts) for counts in corpus.token_counts]
    pooled = merge_lengths([metrics.all_lengths for metrics in all_metrics])
    if max_lengths is None:
        max_lengths = _default_max_lengths(pooled, corpus.token_counts)
    return [metrics.tables(_bin_edges(pooled), max_lengths) for metrics in all_metrics]


class _Metrics:
    """The tables of one tokenizer."""

    def __init__(self, corpus: CorpusCounts, token_counts: TokenCounts) -> None:
        self._corpus, self._token_counts = corpus, token_counts
        self._lengths = token_counts.lengths(len(corpus.groups))
        self.all_lengths = merge_lengths(self._lengths)

    def tables(self, edges: list[int], limits: Sequence[int]) -> dict[str, pa.Table]:
        order, names = self._corpus.sorted_groups(), self._corpus.groups.names
        groups = order if self._corpus.is_grouped else []
        summary, cuts = self._summary(order, self.all_lengths), _truncation_row(self.all_lengths, 0)
        by_group = [{"group": names[g]} | self._summary([g], self._lengths[g]) for g in groups]
        group_cuts = [
            {"group": names[group]} | _truncation_row(self._lengths[group], limit)
            for group in groups
            for limit in limits
        ]
        total = summary | {"rejected_rows": self._corpus.rejected_rows}
        return {
            "summary": _table([total], [*total]),
            "groups": _table(by_group, ["group", *summary]),
            "histogram": _histogram(self.all_lengths, edges),
            "lengths": self._length_table(order, names),
            "truncation": _table(
                [_truncation_row(self.all_lengths, limit) for limit in limits], [*cuts]
            ),
            "group_truncation": _table(group_cuts, ["group", *cuts]),
            **self._token_tables(),
        }

    def _summary(self, groups: list[int], lengths: LengthCounts) -> Row:
        corpus, counts = self._corpus, self._token_counts
        texts, tokens = int(lengths.rows.sum()), int(lengths.values @ lengths.rows)
        size, vocab_size = int(corpus.bytes[groups].sum()), len(counts.vocabulary.kinds)
        in_template = np.bincount(
            counts.vocabulary.kinds[counts.template_ids], minlength=len(KIND_NAMES)
        )
        kinds = (counts.kind_counts[groups].sum(axis=0) - texts * in_template).tolist()
        used = np.zeros(vocab_size, np.uint8)
        for group in groups:
            used |= counts.used[group]
        distinct = int(np.count_nonzero(used))
        return {
            "rows": corpus.rows[groups].sum(),
            "null_rows": corpus.null_rows[groups].sum(),
            "empty_rows": corpus.empty_rows[groups].sum(),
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
            "template_tokens": texts * len(counts.template_ids),
            "special_tokens_in_text": kinds[SPECIAL],
            **{f"{KIND_NAMES[kind]}_tokens": kinds[kind] for kind in _KINDS_WITH_RATES},
            **{
                f"{KIND_NAMES[kind]}_rate": _ratio(kinds[kind], tokens)
                for kind in _KINDS_WITH_RATES
            },
        }

    def _length_table(self, groups: list[int], names: list[str | None]) -> pa.Table:
        parts = [self._lengths[group] for group in groups] or [self.all_lengths]
        values, rows = map(np.concatenate, zip(*parts, strict=True))
        owners = np.repeat(np.array(groups, np.int64), [len(self._lengths[g].rows) for g in groups])
        group = pa.array(names, pa.string()).take(owners)
        return pa.table({"group": group, "length": values, "rows": rows})

    def _token_tables(self) -> dict[str, pa.Table]:
        vocabulary, counts = self._token_counts.vocabulary, self._token_counts.id_counts()
        ids = np.flatnonzero(counts)
        ids = ids[np.argsort(-counts[ids], kind="stable")]
        shares = {"count": counts[ids], "share": counts[ids] / max(counts.sum(), 1)}
        added = (
            np.bincount(self._token_counts.template_ids, minlength=len(counts))
            * self.all_lengths.rows.sum()
        )
        special = ids[(vocabulary.kinds[ids] == SPECIAL) | (added[ids] > 0)]
        origins = {"in_text": counts[special] - added[special], "from_template": added[special]}
        return {
            "tokens": pa.table(vocabulary.describe(ids) | shares),
            "special_tokens": pa.table(vocabulary.describe(special) | origins),
        }


def percentile(lengths: LengthCounts, percent: int) -> int | None:
    """The shortest length that `percent` percent of the rows do not exceed."""
    if len(lengths.rows) == 0:
        return None
    cumulative = lengths.rows.cumsum()
    return int(lengths.values[(100 * cumulative).searchsorted(percent * cumulative[-1])])


def _truncation_row(lengths: LengthCounts, limit: int) -> Row:
    """Computes what truncating and padding to `limit` would cut and add."""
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


def _default_max_lengths(lengths: LengthCounts, all_counts: list[TokenCounts]) -> list[int]:
    """Chooses powers of two from well below the median up, and each model's own limit."""
    median, longest = percentile(lengths, 50) or 0, percentile(lengths, 100) or 0
    limits = [max(MIN_DEFAULT_LIMIT, 1 << (median // 8).bit_length())]
    while limits[-1] < longest:
        limits.append(2 * limits[-1])
    model_limits = (counts.model_max_length for counts in all_counts)
    return sorted(
        {*limits, *(limit for limit in model_limits if limit and limit <= 8 * limits[-1])}
    )


def _bin_edges(lengths: LengthCounts) -> list[int]:
    """Chooses bins of one round width up to the 99th percentile, and one bin for the rest."""
    p99, longest = percentile(lengths, 99), percentile(lengths, 100)
    if p99 is None or longest is None:
        return []
    widths = (digit * 10**power for power in itertools.count() for digit in (1, 2, 5))
    width = next(width for width in widths if p99 < width * MAX_BINS)
    edges = [*range(0, p99 + width + 1, width)]
    return edges if longest < edges[-1] else [*edges, max(longest + 1, edges[-1] + width)]


def _histogram(lengths: LengthCounts, edges: list[int]) -> pa.Table:
    bounds = np.array(edges, np.int64)
    below = np.append(0, lengths.rows.cumsum())[lengths.values.searchsorted(bounds)]
    return pa.table({"start": bounds[:-1], "stop": bounds[1:], "rows": np.diff(below)})


def _ratio(part: int, total: int) -> float | None:
    return part / total if total else None


def _table(rows: list[Row], names: list[str]) -> pa.Table:
    """Builds a table whose types do not depend on its rows, which may be none or hold nulls."""
    types = {name: pa.float64() if name.endswith(_FLOAT_SUFFIXES) else pa.int64() for name in names}
    if "group" in types:
        types["group"] = pa.string()
    return pa.Table.from_pylist(rows, pa.schema(types))
