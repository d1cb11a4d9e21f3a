"""Renders token views and reports as self-contained HTML. Jinja escapes all text."""

import functools
from typing import TYPE_CHECKING

from arrowtok.reports import escaping
from arrowtok.reports.report_layout import ReportLayout
from arrowtok.reports.token_layout import Line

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
    environment.filters.update(
        escape_runs=escaping.escape_runs, visible=escaping.escape, label=escaping.escape_label
    )
    return environment


def _render(template: str, **variables: object) -> str:
    return _environment().get_template(template).render(variables)


def render_tokens(name: str, caption: str, lines: list[Line]) -> str:
    return _render("tokens.html", name=name, caption=caption, lines=lines)


def render_report(layout: ReportLayout) -> str:
    return _render("report.html", layout=layout)


def render_page(title: str, body: str) -> str:
    """Wraps the result of `render_tokens` or `render_report` in a whole page."""
    return _render("page.html", title=title, body=body)
