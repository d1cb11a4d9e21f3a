"""`arrowtok verify`."""

import sys
from typing import TYPE_CHECKING, Any

import click

from arrowtok.cli import flags, terminal
from arrowtok.core.options.groups import (
    ColumnOptions,
    FileOptions,
    ReadOptions,
    SourceOptions,
    SpecialOptions,
)
from arrowtok.core.options.values import DEFAULT_TOKENIZER, parse_options, required_columns

if TYPE_CHECKING:
    from arrowtok.pipeline.verify import Difference


@flags.command(SourceOptions, ColumnOptions, SpecialOptions, ReadOptions)
@flags.inputs
@flags.tokenizer(default=DEFAULT_TOKENIZER)
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Check only N rows in all.")
@flags.quiet
def verify(
    paths: tuple[str, ...], tokenizer: str | None, limit: int | None, quiet: bool, **keywords: Any
) -> None:
    """Compare our ids with those of Hugging Face tokenizers.

    Shows the first difference, and exits with status 1 if there is one.
    """
    from arrowtok.io.inputs.corpus import TEXT, Inputs
    from arrowtok.pipeline.encode import load_tokenizer
    from arrowtok.pipeline.verify import Difference, find_first_difference
    from arrowtok.shards.summary import progress_bar

    options = parse_options(FileOptions, {"split_special_tokens": False} | keywords)
    inputs = Inputs(
        paths, required_columns(options), options, passthrough=False, trusts_parquet=True
    )
    inputs.require("column", TEXT)
    rows = min((count for count in (inputs.rows, limit) if count is not None), default=None)
    encoder, choice = load_tokenizer(tokenizer, options)
    with progress_bar(rows, inputs.size, not quiet) as report:
        result = find_first_difference(
            inputs, encoder, options, limit or sys.maxsize, report, choice.name
        )
    if isinstance(result, Difference):
        _print_difference(result, options["column"])
        sys.exit(1)
    if not quiet:
        totals = terminal.format_totals(result.rows, result.text_bytes, result.tokens)
        terminal.print_line(f"The ids are identical: {totals}")


def _print_difference(found: "Difference", column: str) -> None:
    terminal.print_line(
        f"The ids differ in {found.place.file!r}, column {column!r}, {found.place.position}, "
        f"at token {found.token} (character {found.character})"
    )
    terminal.print_line(f"  text:       {found.before!r} >>> {found.after!r}")
    for label, tokens in (("arrowtok:  ", found.ours), ("tokenizers:", found.theirs)):
        terminal.print_line(f"  {label} {'  '.join(f'{id} {token!r}' for id, token in tokens)}")
