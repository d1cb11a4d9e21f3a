"""Token views and reports as HTML, with no script and nothing to fetch. Jinja escapes all text."""

import functools
from typing import TYPE_CHECKING

from arrowtok.reports import visible
from arrowtok.reports.cells import Line
from arrowtok.reports.outline import Outline

if TYPE_CHECKING:
    import jinja2


@functools.cache
def _environment() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(runs=visible.runs, marked=visible.marked, label=visible.label)
    return environment


def tokens(name: str, amounts: str, lines: list[Line]) -> str:
    return (
        _environment().get_template("tokens.html").render(name=name, amounts=amounts, lines=lines)
    )


def report(outline: Outline) -> str:
    return _environment().get_template("report.html").render(outline=outline)


def page(title: str, body: str) -> str:
    """`body` is the result of `tokens` or `report`."""
    return _environment().get_template("page.html").render(title=title, body=body)
