"""Renders token views and reports as text for a terminal."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from arrowtok.reports import escaping
from arrowtok.reports.report_layout import Histogram, ReportLayout, Table, TableCell
from arrowtok.reports.token_layout import Cell, Highlight, Line

BOLD, DIM = "1", "2"
# Black on pastel reads alike on a light and a dark background.
_TOKEN_COLORS = [f"38;5;16;48;5;{color}" for color in (153, 223, 157, 218, 183, 229)]
_SPECIAL, _UNKNOWN, _DROPPED = "38;5;231;48;5;60", "38;5;231;48;5;160", "2;9"
_SERIES_COLORS = [f"38;5;{color}" for color in (33, 172, 35, 169, 99, 142)]
_BAR_COLUMNS, _HISTOGRAM_LINES = (12, 6, 0), 5
_ACROSS, _UPWARD = " ▏▎▍▌▋▊▉█", " ▁▂▃▄▅▆▇█"


class Text(NamedTuple):
    """Text that may hold colour codes, with the width that it takes on the screen."""

    value: str
    width: int

    def pad(self, width: int, on_left: bool = False) -> str:
        padding = " " * (width - self.width)
        return padding + self.value if on_left else self.value + padding


def _join(parts: list[Text], separator: str = "") -> Text:
    width = sum(part.width for part in parts) + len(separator) * max(len(parts) - 1, 0)
    return Text(separator.join(part.value for part in parts), width)


class Screen(NamedTuple):
    """What the terminal can show."""

    has_color: bool
    width: int

    @classmethod
    def of(cls, color: bool | None) -> "Screen":
        if color is None:
            is_terminal = sys.stdout is not None and sys.stdout.isatty()
            is_refused = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
            color = is_terminal and not is_refused
        return cls(color, max(shutil.get_terminal_size((100, 24)).columns, 20))

    def paint(self, text: str, style: str = "") -> Text:
        painted = f"\x1b[{style}m{text}\x1b[0m" if self.has_color and style and text else text
        return Text(painted, escaping.display_width(text))


def render_tokens(name: str, caption: str, lines: list[Line], screen: Screen) -> str:
    output = [f"{screen.paint(escaping.escape_label(name), BOLD).value}: {caption}"]
    for line in lines:
        pairs = [_render_cell(cell, screen) for cell in line.cells]
        if line.direction is None:
            output += _render_wrapped_line(pairs, screen)
        else:
            output += _render_rtl_line(pairs, screen)
    return "\n".join(line.rstrip() for line in output)


def _render_cell(cell: Cell, screen: Screen) -> tuple[Text, Text]:
    """Renders a cell as its text, and the ids that go below it."""
    text = [
        screen.paint(escaping.escape(highlight.text), _highlight_style(highlight))
        for highlight in cell.highlights
    ]
    caption = [*filter(None, [escaping.escape(cell.note)]), *(t.caption for t in cell.tokens)]
    return _join(text), screen.paint(" ".join(caption), DIM)


def _highlight_style(highlight: Highlight) -> str:
    if not highlight.tokens:
        return _DROPPED
    if highlight.is_masked:
        return DIM
    if highlight.is_special or highlight.is_unknown:
        return _SPECIAL if highlight.is_special else _UNKNOWN
    return _TOKEN_COLORS[highlight.tokens[0].position % len(_TOKEN_COLORS)]


def _render_rtl_line(pairs: list[tuple[Text, Text]], screen: Screen) -> list[str]:
    """Puts each right-to-left word on a line with its ids, because terminals reorder such text."""
    width = min(max(ids.width for _, ids in pairs), screen.width // 2)
    lines: list[str] = []
    for text, ids in pairs:
        if ids.width or not lines:
            lines.append(f"{ids.pad(width, on_left=True)} │ ")
        lines[-1] += text.value
    return lines


def _render_wrapped_line(pairs: list[tuple[Text, Text]], screen: Screen) -> Iterator[str]:
    """Yields pairs of lines that fit the screen: text above, and its ids below."""
    separator = " " if screen.has_color else "│"
    above = below = ""
    used = 0
    for text, ids in pairs:
        width = max(text.width, ids.width)
        if used and used + width + 1 > screen.width:
            yield from (above, below)
            above, below, used = "", "", 0
        above += text.pad(width) + separator
        below += ids.pad(width) + separator
        used += width + 1
    yield from (above, below) if any(ids.width for _, ids in pairs) else (above,)


def render_report(layout: ReportLayout, screen: Screen) -> str:
    output = [screen.paint(layout.title, BOLD).value, layout.subtitle]
    if layout.headlines:
        rows = [
            [TableCell(name, "name"), TableCell(value, "best"), TableCell(detail, "name")]
            for name, value, detail in layout.headlines
        ]
        output += ["", *_render_table(Table([], rows), screen)]
    for section in layout.sections:
        output += ["", screen.paint(section.title, BOLD).value]
        output += [
            screen.paint(line, DIM).value for line in textwrap.wrap(section.note, screen.width)
        ]
        for histogram in section.histograms:
            output += _render_histogram(histogram, screen)
        output += _render_table(section.table, screen)
    return "\n".join(line.rstrip() for line in output)


def _render_table(table: Table, screen: Screen) -> list[str]:
    """Renders a table, with the longest bars that let it fit the screen."""
    for bar_columns in _BAR_COLUMNS:
        rows = [
            [_render_table_cell(cell, screen, bar_columns) for cell in row] for row in table.rows
        ]
        if table.headers:
            rows.insert(0, [screen.paint(header, DIM) for header in table.headers])
        widths = [max(text.width for text in column) for column in zip(*rows, strict=True)]
        if sum(widths) + 2 * len(widths) <= screen.width:
            break
    on_left = [cell.style not in ("name", "token") for cell in table.rows[0]]
    return ["  " + "  ".join(map(Text.pad, row, widths, on_left)) for row in rows]


def _render_table_cell(cell: TableCell, screen: Screen, bar_columns: int) -> Text:
    text = screen.paint(cell.text, {"best": BOLD, "doubtful": DIM}.get(cell.style, ""))
    if cell.bar is None or not bar_columns:
        return text
    bar = "".join(_draw_bar(cell.bar, bar_columns, _ACROSS))
    color = DIM if cell.style == "doubtful" else _series_color(cell.series)
    return _join([text, screen.paint(bar, color)], " ")


def _render_histogram(histogram: Histogram, screen: Screen) -> Iterator[str]:
    bins = histogram.bins
    width = 2 if 2 * len(bins) + 2 <= screen.width else 1
    columns = [_draw_bar(bin.height, _HISTOGRAM_LINES, _UPWARD) for bin in bins]
    if histogram.name:
        yield f"  {histogram.name}"
    for level in reversed([*zip(*columns, strict=True)]):
        if line := "".join(block * width for block in level).rstrip():
            yield "  " + screen.paint(line, _series_color(histogram.series)).value
    step = 10 // width
    yield "  " + screen.paint("".join(bin.start.ljust(10) for bin in bins[::step]), DIM).value


def _draw_bar(share: float, cells: int, blocks: str) -> list[str]:
    """Draws a bar of block characters, in which any share above zero shows."""
    filled = max(round(share * cells * 8), share > 0)
    return [blocks[min(max(filled - 8 * cell, 0), 8)] for cell in range(cells)]


def _series_color(series: int) -> str:
    return _SERIES_COLORS[series % len(_SERIES_COLORS)]
