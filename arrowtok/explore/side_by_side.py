"""The sections of a comparison of tokenizers."""

from collections.abc import Callable
from typing import Any

from arrowtok.explore import sections, visible
from arrowtok.explore.naming import amount
from arrowtok.explore.outline import Entry, Outline, Section, Table, number, percent
from arrowtok.explore.sections import DRAWN_GROUPS, Figure, Row, Subject, Tables

DRAWN_TOKENS = 8


def outline(subject: Subject, tables: dict[str, Tables]) -> Outline:
    names = [visible.label(name, 40) for name in tables]

    def rows_of(kind: str, most: int | None = None) -> list[list[Row]]:
        return [own[kind][:most].to_pylist() for own in tables.values()]

    first, summaries = next(iter(tables.values())), [rows[0] for rows in rows_of("summary")]
    groups, cuts = rows_of("groups", DRAWN_GROUPS), rows_of("truncation")
    group_names = list(map(sections.group_name, groups[0]))
    limits = [Entry(number(row["max_length"])) for row in cuts[0]]

    def by_group(figure: Figure, note: str, best: Callable[..., Any] | None = None) -> Section:
        return Section(
            f"{figure.header.capitalize()} by {visible.label(subject.group_by)}",
            note + sections.first_of(len(first["groups"]), DRAWN_GROUPS, "groups"),
            _matrix(["group", *names], group_names, groups, figure, best),
        )

    def by_limit(header: str, key: str, note: str) -> Section:
        table = _matrix(["max_length", *names], limits, cuts, Figure(header, key, percent))
        return Section(f"{header} by max_length", note, table)

    histograms = {name: own["histogram"] for name, own in zip(names, tables.values(), strict=True)}
    labels = [Entry(name, "name") for name in names]
    drawn = [
        _totals(labels, summaries),
        by_group(sections.DENSITY, "Longer is denser; the best of each group is bold.", max),
        *(
            by_group(figure, _RATE_NOTES[figure.key])
            for figure in sections.RATES
            if any(summary[figure.key] for summary in summaries)
        ),
        Section(
            "Tokens per row",
            sections.tail_note(first["histogram"]),
            sections.table_of(summaries, sections.LENGTHS, tokenizer=labels),
            sections.histograms(histograms),
        ),
        by_limit("Tokens cut", "tokens_cut_rate", "The share of all tokens that truncation loses."),
        by_limit("Padding", "padding_rate", "The share that is padding if every row is filled."),
        _commonest(labels, rows_of("tokens", DRAWN_TOKENS)),
    ]
    title = f"{amount(len(names), 'tokenizer')} compared"
    has_text = summaries[0]["max"] is not None
    drawn = sections.with_content(drawn) if has_text else []
    return Outline(title, subject.line(summaries[0]), [], drawn)


_RATE_NOTES = {
    "unknown_rate": "The share of tokens whose text is lost. They make a tokenizer look dense.",
    "byte_fallback_rate": "The share of tokens that spell a character byte by byte.",
    "fragment_rate": "The share of byte-level tokens that hold only a part of a character.",
}


def _totals(labels: list[Entry], summaries: list[Row]) -> Section:
    figures = [
        sections.DENSITY,
        sections.TOKENS,
        Figure("vocabulary", "vocab_size"),
        sections.COVERAGE._replace(header="used"),
        *sections.RATES,
        Figure("special in text", "special_tokens_in_text"),
    ]
    table = sections.table_of(summaries, figures, tokenizer=labels)
    for series, row in enumerate(table.rows):
        row[1] = row[1]._replace(series=series)
    return Section("Totals", "", table)


def _matrix(
    headers: list[str],
    labels: list[Entry],
    columns: list[list[Row]],
    figure: Figure,
    best: Callable[..., Any] | None = None,
) -> Table:
    """A bar for each label and tokenizer, all on one scale."""
    values = [[row[figure.key] for row in rows] for rows in zip(*columns, strict=True)]
    most = max((value for row in values for value in row if value), default=1)

    def entries(row: list[Any]) -> list[Entry]:
        winner = best(row) if best and None not in row and len(set(row)) > 1 else -1
        styles: list[Any] = ["best" if value == winner else "number" for value in row]
        return [
            Entry(figure.format(value), styles[series], (value or 0) / most, series)
            for series, value in enumerate(row)
        ]

    return Table(headers, [[own, *entries(row)] for own, row in zip(labels, values, strict=True)])


def _commonest(labels: list[Entry], tokens: list[list[Row]]) -> Section:
    ranks = min(map(len, tokens))
    rows = [
        [label, *map(sections.token, own[:ranks])]
        for label, own in zip(labels, tokens, strict=True)
    ]
    headers = ["tokenizer", *map(str, range(1, ranks + 1))]
    return Section("Commonest tokens", "A dot marks a space.", Table(headers, rows))
