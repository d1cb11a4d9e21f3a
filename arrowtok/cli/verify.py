"""`arrowtok verify`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from arrowtok.cli import flags, terminal
from arrowtok.notices import DEFAULT_TOKENIZER

if TYPE_CHECKING:
    from arrowtok.corpus.verifying import Difference


@click.command()
@flags.inputs
@flags.tokenizer(default=DEFAULT_TOKENIZER)
@flags.column("text", holding="text")
@flags.special_tokens
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Check only N rows in all.")
@flags.quiet
def verify(
    paths: tuple[Path, ...],
    tokenizer: str | None,
    revision: str | None,
    pattern: str | None,
    column: str,
    no_special_tokens: bool,
    split_special_tokens: bool,
    limit: int | None,
    quiet: bool,
) -> None:
    """Compare our ids with those of Hugging Face tokenizers.

    Shows the first difference, and exits with status 1 if there is one.
    """
    from arrowtok.cli.loading import chosen
    from arrowtok.corpus.encoding import text_columns
    from arrowtok.corpus.reading import Input
    from arrowtok.corpus.verifying import Difference, first_difference, reference_for
    from arrowtok.options import Options
    from arrowtok.tokenizer import Tokenizer

    terminal.show_notices(quiet)
    options = Options.of(
        column=column,
        add_special_tokens=not no_special_tokens,
        split_special_tokens=split_special_tokens,
    )
    inputs = [Input.inspect(path) for path in paths]
    text_columns(inputs, options)
    rows = min(sum(source.rows for source in inputs), limit or sys.maxsize)

    source = chosen(tokenizer, revision, pattern).locate()
    tok, reference = Tokenizer(source), reference_for(source)
    with terminal.progress(rows, quiet) as report:
        result = first_difference(inputs, tok, reference, options, rows, report)
    if isinstance(result, Difference):
        _show(result, column)
        sys.exit(1)
    if not quiet:
        terminal.show(f"The ids are identical: {terminal.amounts(result)}")


def _show(found: "Difference", column: str) -> None:
    terminal.show(
        f"The ids differ in {str(found.path)!r}, column {column!r}, row {found.row}, "
        f"at token {found.token} (character {found.character})"
    )
    terminal.show(f"  text:       {found.before!r} >>> {found.after!r}")
    for label, tokens in (("arrowtok:  ", found.ours), ("tokenizers:", found.theirs)):
        terminal.show(f"  {label} {'  '.join(f'{id} {token!r}' for id, token in tokens)}")
