"""`arrowtok check`."""

import sys

import click

from arrowtok.cli import flags, terminal
from arrowtok.util.messages import plural


@click.command()
@click.argument("output")
@flags.as_json
@flags.quiet
def check(output: str, as_json: bool, quiet: bool) -> None:
    """Check a folder of shards against its manifest.

    Names each file that is missing, damaged or unexpected, and then exits with status 1.
    """
    from arrowtok.pipeline.encode import located
    from arrowtok.shards import check as checking

    terminal.show_notices(quiet)
    name, location = located(output)
    verdict = checking.check(name, location, progress=not quiet)
    if as_json:
        terminal.show_json(verdict)
    elif verdict.problems:
        for fault in verdict.problems:
            terminal.show(f"{fault.file!r} {fault.problem}")
        terminal.show(
            "To repair it, move away any that are there, and repeat the command that wrote it."
        )
    elif not quiet:
        terminal.show(
            f"{name} is whole: {plural(verdict.shards, 'shard')}, "
            f"{verdict.rows:,} rows, {verdict.tokens:,} tokens, "
            f"{verdict.rows_rejected:,} rows rejected"
        )
    if not verdict.ok:
        sys.exit(1)
