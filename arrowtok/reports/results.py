"""The results of `arrowtok.stats` and `arrowtok.compare`."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from arrowtok.errors import InputError
from arrowtok.reports import comparison_report, html, stats_report, terminal
from arrowtok.reports.report_layout import ReportLayout

JSON_TOKENS = 100


class Report(ABC):
    """Statistics as Arrow tables (see docs/explore.md), which render in a notebook or terminal."""

    summary: pa.Table
    groups: pa.Table
    histogram: pa.Table
    lengths: pa.Table
    truncation: pa.Table
    group_truncation: pa.Table
    tokens: pa.Table
    special_tokens: pa.Table

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The tables as plain values, without `lengths` and with only the commonest tokens."""

    @abstractmethod
    def _lay_out(self) -> ReportLayout: ...

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def to_html(self) -> str:
        """Renders a self-contained HTML page."""
        layout = self._lay_out()
        return html.render_page(layout.title, html.render_report(layout))

    def to_text(self, color: bool | None = None) -> str:
        """Renders text, by default in colour if stdout is a terminal and NO_COLOR is not set."""
        return terminal.render_report(self._lay_out(), terminal.Screen.of(color))

    def _repr_html_(self) -> str:
        return html.render_report(self._lay_out())

    def __repr__(self) -> str:
        return self.to_text()


class Stats(Report):
    """The statistics of one tokenizer."""

    def __init__(
        self, name: str, data: stats_report.DataLabel, tables: dict[str, pa.Table]
    ) -> None:
        self._name, self._data, self._tables = name, data, tables
        vars(self).update(tables)

    def to_dict(self) -> dict[str, Any]:
        tables = self._tables | {"tokens": self.tokens[:JSON_TOKENS]}
        rows = {name: table.to_pylist() for name, table in tables.items() if name != "lengths"}
        return {"tokenizer": self._name, **rows, "summary": rows["summary"][0]}

    def _lay_out(self) -> ReportLayout:
        return stats_report.lay_out(self._name, self._data, self._tables)


class Comparison(Report):
    """The statistics of several tokenizers, with a `tokenizer` column. `[name]` gives a Stats."""

    def __init__(
        self, data: stats_report.DataLabel, tables: dict[str, dict[str, pa.Table]]
    ) -> None:
        self._data, self._tables = data, tables
        for key in next(iter(tables.values())):
            labeled = [
                by_key[key].add_column(0, "tokenizer", pa.repeat(name, len(by_key[key])))
                for name, by_key in tables.items()
            ]
            setattr(self, key, pa.concat_tables(labeled))

    def __getitem__(self, name: str) -> Stats:
        if name not in self._tables:
            raise InputError(f"no tokenizer is called {name!r:.60}; there are: {list(self)}")
        return Stats(name, self._data, self._tables[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def to_dict(self) -> dict[str, Any]:
        return {"tokenizers": [self[name].to_dict() for name in self]}

    def _lay_out(self) -> ReportLayout:
        return comparison_report.lay_out(self._data, self._tables)
