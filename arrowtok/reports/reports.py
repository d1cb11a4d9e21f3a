"""The results of `arrowtok.stats` and `arrowtok.compare`."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from arrowtok.errors import InputError
from arrowtok.reports import html, sections, side_by_side, terminal
from arrowtok.reports.outline import Outline

JSON_TOKENS = 100


class Report(ABC):
    """Draws itself in a notebook or a terminal. docs/explore.md describes its Arrow tables."""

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
        """The figures as plain values, without `lengths` and with only the commonest tokens."""

    @abstractmethod
    def _outline(self) -> Outline: ...

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def to_html(self) -> str:
        """A page that needs no other file."""
        outline = self._outline()
        return html.page(outline.title, html.report(outline))

    def to_text(self, color: bool | None = None) -> str:
        """By default it has colour if standard output is a terminal and NO_COLOR is not set."""
        return terminal.report(self._outline(), terminal.Screen.of(color))

    def _repr_html_(self) -> str:
        return html.report(self._outline())

    def __repr__(self) -> str:
        return self.to_text()


class Stats(Report):
    """The figures of one tokenizer."""

    def __init__(self, name: str, subject: sections.Subject, tables: dict[str, pa.Table]) -> None:
        self._name, self._subject, self._tables = name, subject, tables
        vars(self).update(tables)

    def to_dict(self) -> dict[str, Any]:
        tables = self._tables | {"tokens": self.tokens[:JSON_TOKENS]}
        rows = {name: table.to_pylist() for name, table in tables.items() if name != "lengths"}
        return {"tokenizer": self._name, **rows, "summary": rows["summary"][0]}

    def _outline(self) -> Outline:
        return sections.outline(self._name, self._subject, self._tables)


class Comparison(Report):
    """The figures of several. Each table begins with a `tokenizer` column; `[name]` gives one's."""

    def __init__(self, subject: sections.Subject, tables: dict[str, dict[str, pa.Table]]) -> None:
        self._subject, self._tables = subject, tables
        for kind in next(iter(tables.values())):
            parts = [
                own[kind].add_column(0, "tokenizer", pa.repeat(name, len(own[kind])))
                for name, own in tables.items()
            ]
            setattr(self, kind, pa.concat_tables(parts))

    def __getitem__(self, name: str) -> Stats:
        if name not in self._tables:
            raise InputError(f"no tokenizer is called {name!r:.60}; there are: {list(self)}")
        return Stats(name, self._subject, self._tables[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def to_dict(self) -> dict[str, Any]:
        return {"tokenizers": [self[name].to_dict() for name in self]}

    def _outline(self) -> Outline:
        return side_by_side.outline(self._subject, self._tables)
