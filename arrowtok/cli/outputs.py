"""The commands that inspect a finished output: `arrowtok check` and `show`."""

import sys

import click

from arrowtok.cli import flags, terminal
from arrowtok.util.messages import plural


@flags.command()
@click.argument("output")
@flags.as_json
@flags.quiet
def check(output: str, as_json: bool, quiet: bool) -> None:
    """Check a folder of shards against its manifest.

    Names each file that is missing, damaged or unexpected, and then exits with status 1.
    """
    from arrowtok.pipeline.encode import locate_output
    from arrowtok.shards import check as checking

    name, location = locate_output(output)
    verdict = checking.check_folder(name, location, progress=not quiet)
    if as_json:
        terminal.print_json(verdict)
    elif verdict.problems:
        for fault in verdict.problems:
            terminal.print_line(f"{fault.file!r} {fault.problem}")
        terminal.print_line(
            "To repair the folder, move the files above away and rerun the command that wrote it."
        )
    elif not quiet:
        terminal.print_line(
            f"{name}: OK ({plural(verdict.shards, 'shard')}, {plural(verdict.rows, 'row')}, "
            f"{plural(verdict.tokens, 'token')}, {plural(verdict.rows_rejected, 'row')} rejected)"
        )
    if not verdict.ok:
        sys.exit(1)


@flags.command()
@click.argument("output")
@click.option("--row", type=click.IntRange(0), metavar="N", help="A row, counted from 0.")
@click.option(
    "--token", type=click.IntRange(0), metavar="N", help="A token, counted through all rows."
)
@flags.tokenizer(default="the one that the output records")
@flags.as_json
def show(
    output: str, row: int | None, token: int | None, tokenizer: str | None, as_json: bool
) -> None:
    """Print the text at a row or a token of an output, with its source file and row."""
    if (row is None) == (token is None):
        raise click.UsageError("pass either --row or --token")
    from arrowtok.pipeline import show as tracing

    found = tracing.trace_text(output, row, token, tokenizer)
    if as_json:
        terminal.print_json(found)
        return
    source = (
        f"from {found.source_file!r}, row {found.source_row}"
        if found.why_unknown is None
        else f"origin unknown: {found.why_unknown}"
    )
    terminal.print_line(f"row {found.row}, token {found.token}, {source}")
    for line in (found.text if token is None else f"{found.before} >>> {found.text}").split("\n"):
        terminal.print_line(f"  {line}")
