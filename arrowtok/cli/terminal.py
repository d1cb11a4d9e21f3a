"""Prints what commands show: notices and errors on stderr, results on stdout."""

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


def print_line(line: str) -> None:
    """Prints a line to stdout, escaping control characters and what its encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    try:
        click.echo(printable(line).encode(encoding, "backslashreplace").decode(encoding))
    except OSError as error:
        sys.stdout = _open_null()  # or Python fails again as it exits
        raise StorageError(f"cannot write to standard output: {error.strerror}") from None


def replace_closed_streams() -> None:
    sys.stdout, sys.stderr = sys.stdout or _open_null(), sys.stderr or _open_null()


def _open_null() -> TextIO:
    return Path(os.devnull).open("w")


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(printable(record.getMessage()), sys.stderr)  # above the bar, if there is one


def log_to_stderr(quiet: bool) -> None:
    """Prints log records until the command ends: if `quiet`, only warnings about the data."""
    handler = _StderrHandler()
    handler.addFilter(lambda record: not quiet or hasattr(record, "is_about_data"))
    logger.addHandler(handler)
    click.get_current_context().call_on_close(lambda: logger.removeHandler(handler))


def format_totals(rows: int, text_bytes: int, tokens: int) -> str:
    text = f"{text_bytes / MEGABYTE:,.2f} MB of text, " if text_bytes or not tokens else ""
    return f"{plural(rows, 'row')}, {text}{plural(tokens, 'token')}"


def print_json(result: "msgspec.Struct") -> None:
    import msgspec

    print_line(json.dumps(msgspec.to_builtins(result)))


def print_result(result: "Summary | Preview", as_json: bool, quiet: bool) -> None:
    """Prints the summary of a run, or the preview of a dry run."""
    from arrowtok.shards.summary import Summary

    if as_json:
        print_json(result)
    elif not isinstance(result, Summary):
        _print_preview(result)
    elif not quiet:
        _print_summary(result)


def _print_summary(summary: "Summary") -> None:
    print_line(_format_headline(summary))
    _print_sources(summary.sources)
    if summary.holdout:
        print_line(f"held out: {_format_headline(summary.holdout)}")
    if summary.counts:
        print_line(", ".join(_format_counter(*counter) for counter in summary.counts.items()))
    if summary.tasks_left:
        print_line(f"{plural(summary.tasks_left, 'task')} left for the other values of --shard")


def _format_headline(summary: "Summary") -> str:
    line = format_totals(summary.rows_in, summary.text_bytes, summary.tokens)
    line += f" in {summary.seconds:.2f} s"
    if summary.text_bytes and not summary.shards_kept:
        line += f" ({summary.text_bytes / MEGABYTE / summary.seconds:,.2f} MB/s)"
    if summary.output is None:
        return line
    notes = []
    if summary.rows_written != summary.rows_in:
        notes.append(plural(summary.rows_written, "row"))
    if summary.shards is not None:
        notes.append(plural(summary.shards, "shard"))
    if summary.shards_kept:
        notes.append(f"{summary.shards_kept:,} already finished")
    line += f" -> {summary.output}"
    return f"{line} ({', '.join(notes)})" if notes else line


def _format_counter(name: str, value: float) -> str:
    return f"{name.replace('_', ' ')}: {value:{'.2%' if isinstance(value, float) else ','}}"


def _print_preview(plan: "Preview") -> None:
    inputs = plural(plan.inputs, "file")
    if not plan.sources:
        inputs += f", {plan.input_bytes / MEGABYTE:,.2f} MB"
    if plan.rows_in is not None:
        inputs += f", {plural(plan.rows_in, 'row')}"
    tokens = zip(plan.first_ids, plan.first_tokens, strict=False)
    lines = {
        "inputs": inputs,
        "tasks": f"{plan.tasks:,}, of which {plan.tasks_done:,} finished",
        "columns": ", ".join(f"{name} ({data_type})" for name, data_type in plan.columns.items()),
        "first row": "  ".join(f"{id} {token!r}" for id, token in tokens),
        "estimate": f"{plural(plan.estimated_tokens, 'token')}, "
        f"{plan.estimated_bytes / MEGABYTE:,.2f} MB -> {plan.output}",
    }
    for label, line in lines.items():
        print_line(f"{label + ':':11}{line}")
    _print_sources(plan.sources)
    if holdout := plan.holdout:
        totals = format_totals(holdout.rows_in or 0, 0, holdout.estimated_tokens)
        print_line(f"held out:  {totals} -> {holdout.output}")


def _print_sources(shares: "list[Share]") -> None:
    for source in shares:
        print_line(
            f"  {source.name}: {plural(source.rows, 'row')}, {plural(source.tokens, 'token')}, "
            f"{source.share:.2%} of the mixture, {source.epochs:,.2f} epochs"
        )
