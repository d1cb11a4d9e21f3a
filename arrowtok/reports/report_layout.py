"""A report's content as formatted text, which both html.py and terminal.py render.

All users' text in a layout has been escaped.
"""

from typing import Literal, NamedTuple


class TableCell(NamedTuple):
    text: str
    style: Literal["number", "best", "doubtful", "name", "token"] = "number"
    bar: float | None = None  # from 0 to 1
    series: int = 0  # chooses the bar's colour


class Table(NamedTuple):
    headers: list[str]
    rows: list[list[TableCell]]


class Bin(NamedTuple):
    start: str
    span: str
    rows: int
    height: float  # from 0 to 1
    is_tail: bool  # wider than the others


class Histogram(NamedTuple):
    name: str
    bins: list[Bin]
    series: int = 0


class Section(NamedTuple):
    title: str
    note: str
    table: Table
    histograms: tuple[Histogram, ...] = ()
    is_narrow: bool = False  # two fit side by side


class Headline(NamedTuple):
    name: str
    value: str
    detail: str


class ReportLayout(NamedTuple):
    title: str
    subtitle: str
    headlines: list[Headline]
    sections: list[Section]


def format_number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"


def format_percent(rate: float | None) -> str:
    """Formats a rate, as 0% or 100% only if it is exactly that."""
    if rate is None:
        return "-"
    if rate in (0, 1):
        return f"{rate:.0%}"
    if rate < 0.0001:
        return "<0.01%"
    return ">99.9%" if rate > 0.999 else f"{rate:.{2 if rate < 0.01 else 1}%}"


def format_bytes(count: int) -> str:
    for unit, name in (1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB"):
        if count >= unit:
            return f"{count / unit:,.1f} {name}"
    return f"{count} B"
