"""Token views and reports as text."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from arrowtok.reports import visible
from arrowtok.reports.cells import Cell, Line, Piece
from arrowtok.reports.outline import Entry, Histogram, Outline, Table

BOLD, DIM = "1", "2"
# Black on pastel reads alike on a light and a dark background.
_TOKEN_COLORS = [f"38;5;16;48;5;{color}" for color in (153, 223, 157, 218, 183, 229)]
_SPECIAL, _UNKNOWN, _DROPPED = "38;5;231;48;5;60", "38;5;231;48;5;160", "2;9"
_SERIES_COLORS = [f"38;5;{color}" for color in (33, 172, 35, 169, 99, 142)]
_BAR_COLUMNS, _HISTOGRAM_LINES = (12, 6, 0), 5
_ACROSS, _UPWARD = " ▏▎▍▌▋▊▉█", " ▁▂▃▄▅▆▇█"


class Text(NamedTuple):
    """Perhaps coloured, so its width is not its length."""

    value: str
    width: int

    def padded(self, width: int, on_left: bool = False) -> str:
        padding = " " * (width - self.width)
        return padding + self.value if on_left else self.value + padding


def _joined(parts: list[Text], separator: str = "") -> Text:
    width = sum(part.width for part in parts) + len(separator) * max(len(parts) - 1, 0)
    return Text(separator.join(part.value for part in parts), width)


class Screen(NamedTuple):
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
        return Text(painted, visible.columns(text))


def tokens(name: str, amounts: str, lines: list[Line], screen: Screen) -> str:
    drawn = [f"{screen.paint(visible.label(name), BOLD).value}: {amounts}"]
    for line in lines:
        pairs = [_cell(cell, screen) for cell in line.cells]
        if line.direction is None:
            drawn += _wrapped(pairs, screen)
        else:
            drawn += _listed(pairs, screen)
    return "\n".join(line.rstrip() for line in drawn)


def _cell(cell: Cell, screen: Screen) -> tuple[Text, Text]:
    """Its text, and its ids."""
    text = [screen.paint(visible.marked(piece.text), _style(piece)) for piece in cell.pieces]
    caption = [*filter(None, [visible.marked(cell.note)]), *(t.caption for t in cell.tokens)]
    return _joined(text), screen.paint(" ".join(caption), DIM)


def _style(piece: Piece) -> str:
    if not piece.tokens:
        return _DROPPED
    if piece.is_masked:
        return DIM
    if piece.is_special or piece.is_unknown:
        return _SPECIAL if piece.is_special else _UNKNOWN
    return _TOKEN_COLORS[piece.tokens[0].number % len(_TOKEN_COLORS)]


def _listed(pairs: list[tuple[Text, Text]], screen: Screen) -> list[str]:
    """A word to a line: a terminal that reorders text would part it from ids on another line."""
    width = min(max(ids.width for _, ids in pairs), screen.width // 2)
    lines: list[str] = []
    for text, ids in pairs:
        if ids.width or not lines:
            lines.append(f"{ids.padded(width, on_left=True)} │ ")
        lines[-1] += text.value
    return lines


def _wrapped(pairs: list[tuple[Text, Text]], screen: Screen) -> Iterator[str]:
    separator = " " if screen.has_color else "│"
    above = below = ""
    used = 0
    for text, ids in pairs:
        width = max(text.width, ids.width)
        if used and used + width + 1 > screen.width:
            yield from (above, below)
            above, below, used = "", "", 0
        above += text.padded(width) + separator
        below += ids.padded(width) + separator
        used += width + 1
    yield from (above, below) if any(ids.width for _, ids in pairs) else (above,)


def report(outline: Outline, screen: Screen) -> str:
    drawn = [screen.paint(outline.title, BOLD).value, outline.subtitle]
    if outline.headlines:
        rows = [
            [Entry(name, "name"), Entry(value, "best"), Entry(detail, "name")]
            for name, value, detail in outline.headlines
        ]
        drawn += ["", *_table(Table([], rows), screen)]
    for section in outline.sections:
        drawn += ["", screen.paint(section.title, BOLD).value]
        drawn += [
            screen.paint(line, DIM).value for line in textwrap.wrap(section.note, screen.width)
        ]
        for histogram in section.histograms:
            drawn += _histogram(histogram, screen)
        drawn += _table(section.table, screen)
    return "\n".join(line.rstrip() for line in drawn)


def _table(table: Table, screen: Screen) -> list[str]:
    """With the longest bars that let it fit."""
    for bar_columns in _BAR_COLUMNS:
        rows = [[_entry(entry, screen, bar_columns) for entry in row] for row in table.rows]
        if table.headers:
            rows.insert(0, [screen.paint(header, DIM) for header in table.headers])
        widths = [max(text.width for text in column) for column in zip(*rows, strict=True)]
        if sum(widths) + 2 * len(widths) <= screen.width:
            break
    on_left = [entry.style not in ("name", "token") for entry in table.rows[0]]
    return ["  " + "  ".join(map(Text.padded, row, widths, on_left)) for row in rows]


def _entry(entry: Entry, screen: Screen, bar_columns: int) -> Text:
    text = screen.paint(entry.text, {"best": BOLD, "doubtful": DIM}.get(entry.style, ""))
    if entry.bar is None or not bar_columns:
        return text
    bar = "".join(_eighths(entry.bar, bar_columns, _ACROSS))
    color = DIM if entry.style == "doubtful" else _series_color(entry.series)
    return _joined([text, screen.paint(bar, color)], " ")


def _histogram(histogram: Histogram, screen: Screen) -> Iterator[str]:
    bins = histogram.bins
    width = 2 if 2 * len(bins) + 2 <= screen.width else 1
    columns = [_eighths(bin.height, _HISTOGRAM_LINES, _UPWARD) for bin in bins]
    if histogram.name:
        yield f"  {histogram.name}"
    for level in reversed([*zip(*columns, strict=True)]):
        if line := "".join(block * width for block in level).rstrip():
            yield "  " + screen.paint(line, _series_color(histogram.series)).value
    step = 10 // width
    yield "  " + screen.paint("".join(bin.start.ljust(10) for bin in bins[::step]), DIM).value


def _eighths(share: float, cells: int, blocks: str) -> list[str]:
    """A bar of block characters. Anything above zero shows."""
    filled = max(round(share * cells * 8), share > 0)
    return [blocks[min(max(filled - 8 * cell, 0), 8)] for cell in range(cells)]


def _series_color(series: int) -> str:
    return _SERIES_COLORS[series % len(_SERIES_COLORS)]
