"""`arrowtok verify`."""

import sys
from typing import TYPE_CHECKING, Any

import click

from arrowtok.cli import flags, input_flags, terminal
from arrowtok.notices import DEFAULT_TOKENIZER

if TYPE_CHECKING:
    from arrowtok.corpus.verifying import Difference


@click.command()
@input_flags.inputs
@flags.tokenizer(default=DEFAULT_TOKENIZER)
@flags.column("text", holding="text")
@flags.special_tokens
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Check only N rows in all.")
@flags.quiet
def verify(
    paths: tuple[str, ...],
    tokenizer: str | None,
    revision: str | None,
    pattern: str | None,
    column: str,
    no_special_tokens: bool,
    split_special_tokens: bool,
    limit: int | None,
    quiet: bool,
    **reading: Any,
) -> None:
    """Compare our ids with those of Hugging Face tokenizers.

    Shows the first difference, and exits with status 1 if there is one.
    """
    from arrowtok.corpus.inputs import TEXT, Corpus
    from arrowtok.corpus.progress import progress_bar
    from arrowtok.corpus.record import chosen
    from arrowtok.corpus.verifying import Difference, first_difference, reference_for
    from arrowtok.options import Options
    from arrowtok.tokenizer import Tokenizer

    terminal.show_notices(quiet)
    options = Options.of(
        column=column,
        add_special_tokens=not no_special_tokens,
        split_special_tokens=split_special_tokens,
    )
    corpus = Corpus.open(
        paths,
        {"column": column},
        input_flags.read_options(reading),
        passing=False,
        trusts_parquet=True,
    )
    corpus.require("column", TEXT)
    rows = min((count for count in (corpus.rows, limit) if count is not None), default=None)

    source = chosen(tokenizer, revision, pattern).locate()
    tok, reference = Tokenizer(source), reference_for(source)
    with progress_bar(rows, corpus.size, not quiet) as report:
        result = first_difference(corpus, tok, reference, options, limit or sys.maxsize, report)
    if isinstance(result, Difference):
        _show(result, column)
        sys.exit(1)
    if not quiet:
        amounts = terminal.amounts(result.rows, result.text_bytes, result.tokens)
        terminal.show(f"The ids are identical: {amounts}")


def _show(found: "Difference", column: str) -> None:
    terminal.show(
        f"The ids differ in {found.place.file!r}, column {column!r}, {found.place.position}, "
        f"at token {found.token} (character {found.character})"
    )
    terminal.show(f"  text:       {found.before!r} >>> {found.after!r}")
    for label, tokens in (("arrowtok:  ", found.ours), ("tokenizers:", found.theirs)):
        terminal.show(f"  {label} {'  '.join(f'{id} {token!r}' for id, token in tokens)}")
