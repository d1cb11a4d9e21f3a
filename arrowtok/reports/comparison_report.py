"""Lays out the report that compares several tokenizers."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from arrowtok.reports import escaping, stats_report
from arrowtok.reports.report_layout import (
    ReportLayout,
    Section,
    Table,
    TableCell,
    format_number,
    format_percent,
)
from arrowtok.reports.stats_report import MAX_SHOWN_GROUPS, DataLabel, Metric, Row, Tables
from arrowtok.util.messages import plural

MAX_SHOWN_TOKENS = 8
# One unknown token may swallow any amount of text, so beyond this rate density means little.
DOUBTFUL_UNKNOWN_RATE = 0.01


def lay_out(data: DataLabel, tables: dict[str, Tables]) -> ReportLayout:
    """Lays out the comparison, from the tables of each tokenizer by name."""
    names = [escaping.escape_label(name, 40) for name in tables]
    labels = [TableCell(name, "name") for name in names]
    first = next(iter(tables.values()))

    def rows_of(table: str, limit: int | None = None) -> list[Sequence[Row]]:
        """Lines up one table of all tokenizers: item i has row i of each."""
        return [*zip(*(t[table][:limit].to_pylist() for t in tables.values()), strict=False)]

    (summaries,), groups = rows_of("summary"), rows_of("groups", MAX_SHOWN_GROUPS)
    title, subtitle = f"{plural(len(names), 'tokenizer')} compared", data.subtitle(summaries[0])
    if summaries[0]["max"] is None:
        return ReportLayout(title, subtitle, [], [])
    more_groups = stats_report.more_rows_note(len(first["groups"]), MAX_SHOWN_GROUPS, "groups")
    sections = [
        _totals_section(labels, summaries),
        _density_section(names, groups, data, more_groups),
        _gaps_section(names, groups, data),
        Section(
            "Tokens per row",
            stats_report.histogram_note(first["histogram"]),
            stats_report.build_table(summaries, stats_report.LENGTHS, tokenizer=labels),
            stats_report.build_histograms(names, tables.values()),
        ),
        *_max_length_sections(names, rows_of("truncation")),
        _top_tokens_section(labels, rows_of("tokens", MAX_SHOWN_TOKENS)),
    ]
    return ReportLayout(title, subtitle, [], stats_report.drop_empty(sections))


def _totals_section(labels: list[TableCell], summaries: Sequence[Row]) -> Section:
    metrics = [
        stats_report.TOKENS,
        Metric("vocabulary", "vocab_size"),
        stats_report.COVERAGE._replace(header="used"),
        *stats_report.RATES,
        Metric("special in text", "special_tokens_in_text"),
    ]
    leading = {"tokenizer": labels, "bytes per token": _density_cells([summaries])[0]}
    note = "More bytes per token means fewer tokens." + _doubtful_note(summaries)
    return Section("Totals", note, stats_report.build_table(summaries, metrics, **leading))


def _density_section(
    names: list[str], groups: list[Sequence[Row]], data: DataLabel, more_groups: str
) -> Section:
    pairs = zip(groups, _density_cells(groups), strict=True)
    rows = [[stats_report.group_cell(group[0]), *cells] for group, cells in pairs]
    note = f"The densest is bold.{_doubtful_note(itertools.chain(*groups))}{more_groups}"
    return Section(f"Bytes per token by {data.grouping}", note, Table(["group", *names], rows))


def _is_doubtful(row: Row) -> bool:
    return (row["unknown_rate"] or 0) > DOUBTFUL_UNKNOWN_RATE


def _doubtful_note(rows: Iterable[Row]) -> str:
    if not any(map(_is_doubtful, rows)):
        return ""
    return f" * Over {DOUBTFUL_UNKNOWN_RATE:.0%} of the tokens are unknown: text is lost."


def _density_cells(groups: list[Sequence[Row]]) -> list[list[TableCell]]:
    """Builds the cells of bytes per token, with bars on one scale that ignores doubtful values."""
    trusted = [
        [row["bytes_per_token"] or 0 for row in group if not _is_doubtful(row)] for group in groups
    ]
    all_values = [row["bytes_per_token"] or 0 for group in groups for row in group]
    largest = max([value for values in trusted for value in values] or all_values, default=0) or 1

    def cell(row: Row, series: int, rivals: list[float]) -> TableCell:
        value, text = row["bytes_per_token"] or 0, format_number(row["bytes_per_token"])
        style: Literal["number", "best", "doubtful"] = "number"
        if _is_doubtful(row):
            style, text = "doubtful", f"*{text}"
        elif value == max(rivals) > min(rivals):
            style = "best"
        return TableCell(text, style, min(value / largest, 1), series)

    return [
        [cell(row, series, rivals) for series, row in enumerate(group)]
        for group, rivals in zip(groups, trusted, strict=True)
    ]


def _gaps_section(names: list[str], groups: list[Sequence[Row]], data: DataLabel) -> Section:
    def gap(row: Row) -> float:
        return sum(row[metric.key] or 0 for metric in stats_report.RATES)

    rows = [[stats_report.group_cell(group[0]), *_rate_cells(group, gap)] for group in groups]
    has_gaps = any(gap(row) for group in groups for row in group)
    return Section(
        f"Characters that the vocabulary lacks, by {data.grouping}",
        "The share of tokens that are unknown, fallback bytes or fragments of a character.",
        Table(["group", *names], rows if has_gaps else []),
    )


def _max_length_sections(names: list[str], limits: list[Sequence[Row]]) -> list[Section]:
    def section(title: str, note: str, key: str) -> Section:
        rows = [
            [
                TableCell(format_number(limit[0]["max_length"])),
                *_rate_cells(limit, lambda row: row[key] or 0),
            ]
            for limit in limits
        ]
        table = Table(["max_length", *names], rows)
        return Section(f"{title} by max_length", note, table, is_narrow=len(names) <= 2)

    return [
        section("Tokens cut", "The share of all tokens that truncation loses.", "tokens_cut_rate"),
        section("Padding", "The share that is padding if every row is filled.", "padding_rate"),
    ]


def _rate_cells(rows: Sequence[Row], rate: Callable[[Row], float]) -> list[TableCell]:
    return [
        TableCell(format_percent(value), bar=value, series=series)
        for series, value in enumerate(map(rate, rows))
    ]


def _top_tokens_section(labels: list[TableCell], ranks: list[Sequence[Row]]) -> Section:
    rows = [
        [label, *(stats_report.token_cell(rank[series]) for rank in ranks)]
        for series, label in enumerate(labels)
    ]
    headers = ["tokenizer", *map(str, range(1, len(ranks) + 1))]
    return Section(
        "Commonest tokens", stats_report.TOKEN_NOTE, Table(headers, rows if ranks else [])
    )
