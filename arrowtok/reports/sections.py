"""The sections of a report on one tokenizer, and what a comparison shares with them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from arrowtok.reports import visible
from arrowtok.reports.outline import (
    Bin,
    Entry,
    Headline,
    Histogram,
    Outline,
    Section,
    Table,
    number,
    percent,
    size,
)
from arrowtok.util.messages import plural

DRAWN_GROUPS = 40
DRAWN_TOKENS = 12
TOKEN_NOTE = "A dot is a space, and \\xe2 is one byte of a character."

Row = dict[str, Any]
Tables = dict[str, pa.Table]


class Subject(NamedTuple):
    """What was measured."""

    data: str | None  # the names of files
    group_by: str | None  # None if the groups, should there be any, are the splits of a dataset

    @property
    def grouping(self) -> str:
        return visible.label(self.group_by or "split")

    def line(self, summary: Row) -> str:
        kinds = {
            "null_rows": "null",
            "empty_rows": "empty",
            "rejected_rows": "more left out as bad",
        }
        odd = [f"{summary[key]:,} {kind}" for key, kind in kinds.items() if summary[key]]
        rows = plural(summary["rows"], "row") + (f" ({', '.join(odd)})" if odd else "")
        source = f"{visible.label(self.data, 100)}: " if self.data else ""
        return f"{source}{rows}, {size(summary['bytes'])} of text"


class Figure(NamedTuple):
    """A column of a drawn table."""

    header: str
    key: str
    format: Callable[[Any], str] = number
    has_bar: bool = False

    def entries(self, rows: Sequence[Row]) -> list[Entry]:
        values = [row[self.key] for row in rows]
        if not self.has_bar:
            return [Entry(self.format(value)) for value in values]
        most = max(filter(None, values), default=1)
        return [Entry(self.format(value), bar=(value or 0) / most) for value in values]


RATES = [
    Figure("unknown", "unknown_rate", percent),
    Figure("byte fallback", "byte_fallback_rate", percent),
    Figure("fragments", "fragment_rate", percent),
]
LENGTHS = [
    Figure("min", "min"),
    Figure("median", "p50"),
    Figure("mean", "mean", lambda mean: "-" if mean is None else f"{mean:,.1f}"),
    *(Figure(f"p{percent}", f"p{percent}") for percent in (90, 95, 99)),
    Figure("max", "max"),
]
TOKENS = Figure("tokens", "tokens")
DENSITY = Figure("bytes per token", "bytes_per_token", has_bar=True)
COVERAGE = Figure("vocabulary used", "coverage", percent)


def outline(name: str, subject: Subject, tables: Tables) -> Outline:
    (summary,) = tables["summary"].to_pylist()
    sections = [
        Section(
            "Tokens per row",
            tail_note(tables["histogram"]),
            table_of([summary], LENGTHS),
            histograms([""], [tables]),
            is_narrow=True,
        ),
        _truncation(tables["truncation"].to_pylist()),
        _groups(tables["groups"], subject),
        _commonest(tables["tokens"][:DRAWN_TOKENS].to_pylist()),
        _special(tables["special_tokens"]),
    ]
    drawn = with_content(sections) if summary["max"] is not None else []
    return Outline(visible.label(name), subject.line(summary), _headlines(summary), drawn)


def with_content(sections: list[Section]) -> list[Section]:
    return [section for section in sections if section.table.rows]


def table_of(rows: Sequence[Row], figures: list[Figure], **leading: list[Entry]) -> Table:
    columns = [*leading.values(), *(figure.entries(rows) for figure in figures)]
    headers = [*leading, *(figure.header for figure in figures)]
    return Table(headers, list(map(list, zip(*columns, strict=True))))


def group_name(row: Row) -> Entry:
    return Entry("(null)" if row["group"] is None else visible.label(row["group"], 40), "name")


def token(row: Row) -> Entry:
    text = row["text"] if len(row["text"]) <= 32 else f"{row['text'][:31]}…"
    return Entry(visible.marked(text), "token")


def first_of(total: int, drawn: int, table: str) -> str:
    return (
        f" The first {drawn} of {total:,}; the table {table} has them all." if total > drawn else ""
    )


def histograms(names: list[str], tables: Iterable[Tables]) -> tuple[Histogram, ...]:
    """On one scale."""
    bins = [own["histogram"].to_pylist() for own in tables]
    most = max((row["rows"] for rows in bins for row in rows), default=1)

    def drawn(rows: list[Row]) -> list[Bin]:
        return [
            Bin(
                number(row["start"]),
                f"{row['start']:,}-{row['stop'] - 1:,}",
                row["rows"],
                row["rows"] / most,
                is_tail=row["stop"] - row["start"] > rows[0]["stop"],
            )
            for row in rows
        ]

    return tuple(map(Histogram, names, map(drawn, bins), range(len(bins))))


def tail_note(histogram: pa.Table) -> str:
    if len(histogram) == 0:
        return ""
    width, last = histogram["stop"][0].as_py(), histogram[-1:].to_pylist()[0]
    tail = f"; the last has all from {last['start']:,} up" * (last["stop"] - last["start"] > width)
    return f"Rows by length, in bins of {plural(width, 'token')}{tail}."


def _headlines(summary: Row) -> list[Headline]:
    def rate(name: str, kind: str) -> Headline:
        count = plural(summary[f"{kind}_tokens"], "token")
        return Headline(name, percent(summary[f"{kind}_rate"]), count)

    used = f"{summary['distinct_tokens']:,} of {summary['vocab_size']:,} ids"
    added = f"{summary['template_tokens']:,} by the template"
    return [
        Headline("tokens", number(summary["tokens"]), added),
        Headline("bytes per token", number(summary["bytes_per_token"]), "higher is denser"),
        Headline("vocabulary used", percent(summary["coverage"]), used),
        rate("unknown", "unknown"),
        # A tokenizer spells rare characters in one way or the other.
        rate("character fragments", "fragment")
        if summary["fragment_tokens"]
        else rate("byte fallback", "byte_fallback"),
        Headline("special tokens", number(summary["special_tokens_in_text"]), "inside the text"),
    ]


def _truncation(rows: list[Row]) -> Section:
    def rate(key: str, series: int) -> list[Entry]:
        return [Entry(percent(row[key]), bar=row[key] or 0, series=series) for row in rows]

    columns = {
        "max_length": [Entry(number(row["max_length"])) for row in rows],
        "rows cut": [Entry(percent(row["rows_cut_rate"])) for row in rows],
        "tokens cut": rate("tokens_cut_rate", 1),
        "padding": rate("padding_rate", 0),
    }
    note = "What is lost by truncating to it, and the share that is padding if rows are filled."
    return Section("Choosing max_length", note, table_of(rows, [], **columns), is_narrow=True)


def _groups(groups: pa.Table, subject: Subject) -> Section:
    rows = groups[:DRAWN_GROUPS].to_pylist()
    figures = [
        Figure("rows", "rows"),
        TOKENS,
        DENSITY,
        *(figure for figure in LENGTHS if figure.key in ("p50", "p99", "max")),
        COVERAGE,
        *(figure for figure in RATES if any(row[figure.key] for row in rows)),
    ]
    return Section(
        f"By {subject.grouping}",
        f"Most text first.{first_of(len(groups), DRAWN_GROUPS, 'groups')}",
        table_of(rows, figures, group=list(map(group_name, rows))),
    )


def _commonest(rows: list[Row]) -> Section:
    figures = [Figure("id", "id", str), Figure("count", "count")]
    figures.append(Figure("share", "share", percent, has_bar=True))
    table = table_of(rows, figures, token=list(map(token, rows)))
    return Section("Commonest tokens", TOKEN_NOTE, table, is_narrow=True)


def _special(special: pa.Table) -> Section:
    rows = special[:DRAWN_TOKENS].to_pylist()
    figures = [Figure("id", "id", str), Figure("in the text", "in_text")]
    figures.append(Figure("from the template", "from_template"))
    note = "One that is written in the text reaches the model as a control token."
    note += first_of(len(special), DRAWN_TOKENS, "special_tokens")
    table = table_of(rows, figures, token=list(map(token, rows)))
    return Section("Special tokens", note, table, is_narrow=True)
