"""Lays out the report on one tokenizer. comparison_report.py reuses its building blocks."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from arrowtok.reports import escaping
from arrowtok.reports.report_layout import (
    Bin,
    Headline,
    Histogram,
    ReportLayout,
    Section,
    Table,
    TableCell,
    format_bytes,
    format_number,
    format_percent,
)
from arrowtok.util.messages import plural

MAX_SHOWN_GROUPS = 40
MAX_SHOWN_TOKENS = 12
TOKEN_NOTE = "A dot is a space, and \\xe2 is one byte of a character."

Row = dict[str, Any]
Tables = dict[str, pa.Table]


class DataLabel(NamedTuple):
    """Names the measured data and its grouping, for a report's headings."""

    name: str | None  # the names of files
    group_by: str | None  # None if the groups, should there be any, are the splits of a dataset

    @property
    def grouping(self) -> str:
        return escaping.escape_label(self.group_by or "split")

    def subtitle(self, summary: Row) -> str:
        """Describes the data, as in "a.parquet: 1,000 rows (2 null), 1.5 MB of text"."""
        labels = {"null_rows": "null", "empty_rows": "empty", "rejected_rows": "more skipped"}
        rows = plural(summary["rows"], "row")
        if notes := [f"{summary[key]:,} {label}" for key, label in labels.items() if summary[key]]:
            rows += f" ({', '.join(notes)})"
        source = f"{escaping.escape_label(self.name, 100)}: " if self.name else ""
        return f"{source}{rows}, {format_bytes(summary['bytes'])} of text"


class Metric(NamedTuple):
    """A column of a rendered table: its header, its key in the rows, and its format."""

    header: str
    key: str
    format: Callable[[Any], str] = format_number
    has_bar: bool = False

    def cells(self, rows: Sequence[Row]) -> list[TableCell]:
        values = [row[self.key] for row in rows]
        if not self.has_bar:
            return [TableCell(self.format(value)) for value in values]
        largest = max(filter(None, values), default=1)
        return [TableCell(self.format(value), bar=(value or 0) / largest) for value in values]


RATES = [
    Metric("unknown", "unknown_rate", format_percent),
    Metric("byte fallback", "byte_fallback_rate", format_percent),
    Metric("fragments", "fragment_rate", format_percent),
]
LENGTHS = [
    Metric("min", "min"),
    Metric("median", "p50"),
    Metric("mean", "mean", lambda mean: "-" if mean is None else f"{mean:,.1f}"),
    *(Metric(key, key) for key in ("p90", "p95", "p99")),
    Metric("max", "max"),
]
TOKENS = Metric("tokens", "tokens")
DENSITY = Metric("bytes per token", "bytes_per_token", has_bar=True)
COVERAGE = Metric("vocabulary used", "coverage", format_percent)


def lay_out(name: str, data: DataLabel, tables: Tables) -> ReportLayout:
    """Lays out the report on the tokenizer called `name`."""
    (summary,) = tables["summary"].to_pylist()
    sections = [
        Section(
            "Tokens per row",
            histogram_note(tables["histogram"]),
            build_table([summary], LENGTHS),
            build_histograms([""], [tables]),
            is_narrow=True,
        ),
        _truncation_section(tables["truncation"].to_pylist()),
        _groups_section(tables["groups"], data),
        _top_tokens_section(tables["tokens"][:MAX_SHOWN_TOKENS].to_pylist()),
        _special_tokens_section(tables["special_tokens"]),
    ]
    sections = drop_empty(sections) if summary["max"] is not None else []
    return ReportLayout(
        escaping.escape_label(name), data.subtitle(summary), _headlines(summary), sections
    )


def drop_empty(sections: list[Section]) -> list[Section]:
    return [section for section in sections if section.table.rows]


def build_table(rows: Sequence[Row], metrics: list[Metric], **leading: list[TableCell]) -> Table:
    """Builds a table of the `leading` columns, by header, and then one for each metric."""
    columns = [*leading.values(), *(metric.cells(rows) for metric in metrics)]
    headers = [*leading, *(metric.header for metric in metrics)]
    return Table(headers, list(map(list, zip(*columns, strict=True))))


def group_cell(row: Row) -> TableCell:
    return TableCell(
        "(null)" if row["group"] is None else escaping.escape_label(row["group"], 40), "name"
    )


def token_cell(row: Row) -> TableCell:
    text = row["text"] if len(row["text"]) <= 32 else f"{row['text'][:31]}…"
    return TableCell(escaping.escape(text), "token")


def more_rows_note(total: int, shown: int, table: str) -> str:
    """A sentence that says where to find the rows that are not shown, if there are any."""
    if total <= shown:
        return ""
    return f" The first {shown} of {total:,}; the table {table} has them all."


def build_histograms(names: list[str], all_tables: Iterable[Tables]) -> tuple[Histogram, ...]:
    """Builds each tokenizer's histogram of row lengths, all on one scale."""
    bins = [tables["histogram"].to_pylist() for tables in all_tables]
    tallest = max((row["rows"] for rows in bins for row in rows), default=1)

    def to_bins(rows: list[Row]) -> list[Bin]:
        return [
            Bin(
                format_number(row["start"]),
                f"{row['start']:,}-{row['stop'] - 1:,}",
                row["rows"],
                row["rows"] / tallest,
                is_tail=row["stop"] - row["start"] > rows[0]["stop"],
            )
            for row in rows
        ]

    return tuple(map(Histogram, names, map(to_bins, bins), range(len(bins))))


def histogram_note(histogram: pa.Table) -> str:
    if len(histogram) == 0:
        return ""
    width, last = histogram["stop"][0].as_py(), histogram[-1:].to_pylist()[0]
    has_tail = last["stop"] - last["start"] > width
    tail = f"; the last has all from {last['start']:,} up" if has_tail else ""
    return f"Rows by length, in bins of {plural(width, 'token')}{tail}."


def _headlines(summary: Row) -> list[Headline]:
    def rate(name: str, kind: str) -> Headline:
        count = plural(summary[f"{kind}_tokens"], "token")
        return Headline(name, format_percent(summary[f"{kind}_rate"]), count)

    used = f"{summary['distinct_tokens']:,} of {summary['vocab_size']:,} ids"
    added = f"{summary['template_tokens']:,} by the template"
    return [
        Headline("tokens", format_number(summary["tokens"]), added),
        Headline("bytes per token", format_number(summary["bytes_per_token"]), "higher is denser"),
        Headline("vocabulary used", format_percent(summary["coverage"]), used),
        rate("unknown", "unknown"),
        # A tokenizer spells rare characters in one way or the other.
        rate("character fragments", "fragment")
        if summary["fragment_tokens"]
        else rate("byte fallback", "byte_fallback"),
        Headline(
            "special tokens", format_number(summary["special_tokens_in_text"]), "inside the text"
        ),
    ]


def _truncation_section(rows: list[Row]) -> Section:
    def rate(key: str, series: int) -> list[TableCell]:
        return [
            TableCell(format_percent(row[key]), bar=row[key] or 0, series=series) for row in rows
        ]

    columns = {
        "max_length": [TableCell(format_number(row["max_length"])) for row in rows],
        "rows cut": [TableCell(format_percent(row["rows_cut_rate"])) for row in rows],
        "tokens cut": rate("tokens_cut_rate", 1),
        "padding": rate("padding_rate", 0),
    }
    note = "What is lost by truncating to it, and the share that is padding if rows are filled."
    return Section("Choosing max_length", note, build_table(rows, [], **columns), is_narrow=True)


def _groups_section(groups: pa.Table, data: DataLabel) -> Section:
    rows = groups[:MAX_SHOWN_GROUPS].to_pylist()
    metrics = [
        Metric("rows", "rows"),
        TOKENS,
        DENSITY,
        *(metric for metric in LENGTHS if metric.key in ("p50", "p99", "max")),
        COVERAGE,
        *(metric for metric in RATES if any(row[metric.key] for row in rows)),
    ]
    return Section(
        f"By {data.grouping}",
        f"Most text first.{more_rows_note(len(groups), MAX_SHOWN_GROUPS, 'groups')}",
        build_table(rows, metrics, group=list(map(group_cell, rows))),
    )


def _top_tokens_section(rows: list[Row]) -> Section:
    metrics = [Metric("id", "id", str), Metric("count", "count")]
    metrics.append(Metric("share", "share", format_percent, has_bar=True))
    table = build_table(rows, metrics, token=list(map(token_cell, rows)))
    return Section("Commonest tokens", TOKEN_NOTE, table, is_narrow=True)


def _special_tokens_section(special: pa.Table) -> Section:
    rows = special[:MAX_SHOWN_TOKENS].to_pylist()
    metrics = [Metric("id", "id", str), Metric("in the text", "in_text")]
    metrics.append(Metric("from the template", "from_template"))
    note = "One that is written in the text reaches the model as a control token."
    note += more_rows_note(len(special), MAX_SHOWN_TOKENS, "special_tokens")
    table = build_table(rows, metrics, token=list(map(token_cell, rows)))
    return Section("Special tokens", note, table, is_narrow=True)
