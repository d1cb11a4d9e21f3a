"""`arrowtok mix` and `arrowtok show`."""

from typing import Any

import click

from arrowtok.cli import flags, terminal
from arrowtok.core.options.groups import MixFileOptions


@flags.command(MixFileOptions)
@flags.inputs
@flags.output
@flags.tokenizer(default="the one that the inputs record")
@flags.as_json
@flags.quiet
def mix(paths: tuple[str, ...], as_json: bool, quiet: bool, **keywords: Any) -> None:
    """Shuffle the rows of finished outputs into even shards, by weights.

    \b
        arrowtok mix web code -o train --weights 3,1 --tokens 20B --format megatron

    With no weights it takes every row once, which merges, converts and reshards.
    """
    from arrowtok.pipeline.mix import api

    terminal.show_notices(quiet)
    terminal.show_result(api.mix(paths, progress=not quiet, **keywords), as_json, quiet)


@click.command()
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
        raise click.UsageError("give either --row or --token")
    from arrowtok.pipeline import show as tracing

    terminal.show_notices(quiet=False)
    found = tracing.shown(output, row, token, tokenizer)
    if as_json:
        terminal.show_json(found)
        return
    source = (
        f"from {found.source_file!r}, row {found.source_row}"
        if found.why_unknown is None
        else f"origin unknown: {found.why_unknown}"
    )
    terminal.show(f"row {found.row}, token {found.token}, {source}")
    for line in (found.text if token is None else f"{found.before} >>> {found.text}").split("\n"):
        terminal.show(f"  {line}")
