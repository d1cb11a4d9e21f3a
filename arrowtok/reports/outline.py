"""What a report says, with every figure formatted. HTML and the terminal draw the same outline.

All users' text in an outline has been through `visible`.
"""

from typing import Literal, NamedTuple


class Entry(NamedTuple):
    text: str
    style: Literal["number", "best", "doubtful", "name", "token"] = "number"
    bar: float | None = None  # from 0 to 1
    series: int = 0  # chooses the bar's colour


class Table(NamedTuple):
    headers: list[str]
    rows: list[list[Entry]]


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


class Outline(NamedTuple):
    title: str
    subtitle: str
    headlines: list[Headline]
    sections: list[Section]


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"


def percent(rate: float | None) -> str:
    """Never 0% or 100% unless it is exactly that."""
    if rate is None:
        return "-"
    if rate in (0, 1):
        return f"{rate:.0%}"
    if rate < 0.0001:
        return "<0.01%"
    return ">99.9%" if rate > 0.999 else f"{rate:.{2 if rate < 0.01 else 1}%}"


def size(count: int) -> str:
    for unit, name in (1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB"):
        if count >= unit:
            return f"{count / unit:,.1f} {name}"
    return f"{count} B"
