"""What the commands show: notices and progress on stderr, results on stdout."""

import json
import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

from arrowtok.errors import StorageError
from arrowtok.util.logging import logger
from arrowtok.util.messages import plural, printable

if TYPE_CHECKING:
    import msgspec

    from arrowtok.shards.summary import Preview, Share, Summary

MEGABYTE = 1e6


def tell(message: str) -> None:
    click.echo(f"arrowtok: {printable(message)}", err=True)


def show(line: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    try:
        click.echo(printable(line).encode(encoding, "backslashreplace").decode(encoding))
    except OSError as error:
        sys.stdout = _nowhere()  # or Python fails again as it exits
        raise StorageError(f"cannot write to standard output: {error.strerror}") from None


def replace_closed_streams() -> None:
    sys.stdout, sys.stderr = sys.stdout or _nowhere(), sys.stderr or _nowhere()


def _nowhere() -> TextIO:
    return Path(os.devnull).open("w")


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(printable(record.getMessage()), sys.stderr)  # above the bar, if there is one


def show_notices(quiet: bool) -> None:
    """Until the running command ends. Facts about the data are shown even if `quiet`."""
    handler = _Notices()
    handler.addFilter(lambda record: not quiet or hasattr(record, "is_about_data"))
    logger.addHandler(handler)
    click.get_current_context().call_on_close(lambda: logger.removeHandler(handler))


def amounts(rows: int, text_bytes: int, tokens: int) -> str:
    text = f"{text_bytes / MEGABYTE:,.2f} MB of text, " if text_bytes or not tokens else ""
    return f"{rows:,} rows, {text}{tokens:,} tokens"


def show_json(result: "msgspec.Struct") -> None:
    import msgspec

    show(json.dumps(msgspec.to_builtins(result)))


def show_summary(summary: "Summary", as_json: bool, quiet: bool) -> None:
    if as_json:
        show_json(summary)
    elif not quiet:
        show(_first_line(summary))
        _show_sources(summary.sources)
        if summary.holdout:
            show(f"held out: {_first_line(summary.holdout)}")
        if summary.counts:
            show(", ".join(map(_figure, summary.counts.items())))
        if summary.tasks_left:
            show(f"{plural(summary.tasks_left, 'task')} left for the other values of --shard")


def _first_line(summary: "Summary") -> str:
    line = (
        f"{amounts(summary.rows_in, summary.text_bytes, summary.tokens)} in {summary.seconds:.2f} s"
    )
    if summary.text_bytes and not summary.shards_kept:
        line += f" ({summary.text_bytes / MEGABYTE / summary.seconds:,.2f} MB/s)"
    if summary.output is None:
        return line
    notes = {
        f"{summary.rows_written:,} rows": summary.rows_written != summary.rows_in,
        plural(summary.shards or 0, "shard"): summary.shards is not None,
        f"{summary.shards_kept:,} already finished": summary.shards_kept,
    }
    noted = ", ".join(note for note, applies in notes.items() if applies)
    return f"{line} -> {summary.output}{f' ({noted})' if noted else ''}"


def _figure(figure: tuple[str, float]) -> str:
    name, value = figure
    return f"{name.replace('_', ' ')}: {value:{'.2%' if isinstance(value, float) else ','}}"


def show_result(result: "Summary | Preview", as_json: bool, quiet: bool) -> None:
    from arrowtok.shards.summary import Summary

    if isinstance(result, Summary):
        show_summary(result, as_json, quiet)
    elif as_json:
        show_json(result)
    else:
        _show_preview(result)


def _show_preview(plan: "Preview") -> None:
    rows = "" if plan.rows_in is None else f", {plan.rows_in:,} rows"
    files = plural(plan.inputs, "file")
    tokens = zip(plan.first_ids, plan.first_tokens, strict=False)
    lines = {
        "inputs": files + f", {plan.input_bytes / MEGABYTE:,.2f} MB" * (not plan.sources) + rows,
        "tasks": f"{plan.tasks:,}, of which {plan.tasks_done:,} are finished",
        "columns": ", ".join(f"{name} ({kind})" for name, kind in plan.columns.items()),
        "first row": "  ".join(f"{id} {token!r}" for id, token in tokens),
        "estimate": f"{plan.estimated_tokens:,} tokens, "
        f"{plan.estimated_bytes / MEGABYTE:,.2f} MB -> {plan.output}",
    }
    for label, line in lines.items():
        show(f"{label + ':':11}{line}")
    _show_sources(plan.sources)
    if held := plan.holdout:
        show(f"held out:  {amounts(held.rows_in or 0, 0, held.estimated_tokens)} -> {held.output}")


def _show_sources(shares: "list[Share]") -> None:
    for each in shares:
        taken = f"{each.rows:,} rows, {each.tokens:,} tokens"
        show(f"  {each.name}: {taken}, {each.share:.2%} of the mixture, {each.epochs:,.2f} epochs")
