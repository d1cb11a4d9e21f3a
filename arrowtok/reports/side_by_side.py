"""The sections of a comparison of tokenizers."""

from collections.abc import Callable, Sequence
from typing import Literal

from arrowtok.reports import sections, visible
from arrowtok.reports.outline import Entry, Outline, Section, Table, number, percent
from arrowtok.reports.sections import DRAWN_GROUPS, Figure, Row, Subject, Tables
from arrowtok.util.messages import plural

DRAWN_TOKENS = 8
# One unknown token may swallow any amount of text, so beyond this rate density means little.
DOUBTFUL_UNKNOWN_RATE = 0.01

_DOUBT = f" * Over {DOUBTFUL_UNKNOWN_RATE:.0%} of the tokens are unknown: text is lost."


def outline(subject: Subject, tables: dict[str, Tables]) -> Outline:
    names = [visible.label(name, 40) for name in tables]
    labels = [Entry(name, "name") for name in names]
    first = next(iter(tables.values()))

    def rows_of(kind: str, most: int | None = None) -> list[Sequence[Row]]:
        """For each row of that table, every tokenizer's."""
        return [*zip(*(own[kind][:most].to_pylist() for own in tables.values()), strict=False)]

    (summaries,), groups = rows_of("summary"), rows_of("groups", DRAWN_GROUPS)
    title, subtitle = f"{plural(len(names), 'tokenizer')} compared", subject.line(summaries[0])
    if summaries[0]["max"] is None:
        return Outline(title, subtitle, [], [])
    more_groups = sections.first_of(len(first["groups"]), DRAWN_GROUPS, "groups")
    drawn = [
        _totals(labels, summaries),
        _density_by_group(names, groups, subject, more_groups),
        _gaps_by_group(names, groups, subject),
        Section(
            "Tokens per row",
            sections.tail_note(first["histogram"]),
            sections.table_of(summaries, sections.LENGTHS, tokenizer=labels),
            sections.histograms(names, tables.values()),
        ),
        *_by_limit(names, rows_of("truncation")),
        _commonest(labels, rows_of("tokens", DRAWN_TOKENS)),
    ]
    return Outline(title, subtitle, [], sections.with_content(drawn))


def _totals(labels: list[Entry], summaries: Sequence[Row]) -> Section:
    figures = [
        sections.TOKENS,
        Figure("vocabulary", "vocab_size"),
        sections.COVERAGE._replace(header="used"),
        *sections.RATES,
        Figure("special in text", "special_tokens_in_text"),
    ]
    leading = {"tokenizer": labels, "bytes per token": _densities([summaries])[0]}
    note = "More bytes per token means fewer tokens." + _DOUBT * any(map(_is_doubtful, summaries))
    return Section("Totals", note, sections.table_of(summaries, figures, **leading))


def _density_by_group(
    names: list[str], groups: list[Sequence[Row]], subject: Subject, more_groups: str
) -> Section:
    pairs = zip(groups, _densities(groups), strict=True)
    rows = [[sections.group_name(group[0]), *entries] for group, entries in pairs]
    is_doubtful = any(_is_doubtful(row) for group in groups for row in group)
    note = f"The densest is bold.{_DOUBT * is_doubtful}{more_groups}"
    return Section(f"Bytes per token by {subject.grouping}", note, Table(["group", *names], rows))


def _is_doubtful(row: Row) -> bool:
    return (row["unknown_rate"] or 0) > DOUBTFUL_UNKNOWN_RATE


def _densities(groups: list[Sequence[Row]]) -> list[list[Entry]]:
    """On one scale, which the doubtful ones have no part in."""
    trusted = [
        [row["bytes_per_token"] or 0 for row in group if not _is_doubtful(row)] for group in groups
    ]
    anyone = [row["bytes_per_token"] or 0 for group in groups for row in group]
    most = max([value for own in trusted for value in own] or anyone, default=0) or 1

    def entry(row: Row, series: int, rivals: list[float]) -> Entry:
        value, text = row["bytes_per_token"] or 0, number(row["bytes_per_token"])
        style: Literal["number", "best", "doubtful"] = "number"
        if _is_doubtful(row):
            style, text = "doubtful", f"*{text}"
        elif value == max(rivals) > min(rivals):
            style = "best"
        return Entry(text, style, min(value / most, 1), series)

    return [
        [entry(row, series, rivals) for series, row in enumerate(group)]
        for group, rivals in zip(groups, trusted, strict=True)
    ]


def _gaps_by_group(names: list[str], groups: list[Sequence[Row]], subject: Subject) -> Section:
    def gap(row: Row) -> float:
        return sum(row[figure.key] or 0 for figure in sections.RATES)

    rows = [[sections.group_name(group[0]), *_rates(group, gap)] for group in groups]
    has_gaps = any(gap(row) for group in groups for row in group)
    return Section(
        f"Characters that the vocabulary lacks, by {subject.grouping}",
        "The share of tokens that are unknown, fallback bytes or fragments of a character.",
        Table(["group", *names], rows if has_gaps else []),
    )


def _by_limit(names: list[str], limits: list[Sequence[Row]]) -> list[Section]:
    def section(title: str, note: str, key: str) -> Section:
        rows = [
            [Entry(number(limit[0]["max_length"])), *_rates(limit, lambda row: row[key] or 0)]
            for limit in limits
        ]
        table = Table(["max_length", *names], rows)
        return Section(f"{title} by max_length", note, table, is_narrow=len(names) <= 2)

    return [
        section("Tokens cut", "The share of all tokens that truncation loses.", "tokens_cut_rate"),
        section("Padding", "The share that is padding if every row is filled.", "padding_rate"),
    ]


def _rates(rows: Sequence[Row], rate: Callable[[Row], float]) -> list[Entry]:
    return [
        Entry(percent(value), bar=value, series=series)
        for series, value in enumerate(map(rate, rows))
    ]


def _commonest(labels: list[Entry], ranks: list[Sequence[Row]]) -> Section:
    rows = [
        [label, *(sections.token(rank[series]) for rank in ranks)]
        for series, label in enumerate(labels)
    ]
    headers = ["tokenizer", *map(str, range(1, len(ranks) + 1))]
    return Section("Commonest tokens", sections.TOKEN_NOTE, Table(headers, rows if ranks else []))
