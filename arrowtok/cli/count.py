"""`arrowtok count`."""

from typing import TYPE_CHECKING, Any

import click

from arrowtok.cli import flags, input_flags, terminal
from arrowtok.cli.shaping_flags import library_keywords, shaping
from arrowtok.notices import DEFAULT_TOKENIZER

if TYPE_CHECKING:
    from arrowtok.corpus.sifting import OnError


@click.command()
@input_flags.inputs
@flags.tokenizer(default=DEFAULT_TOKENIZER)
@shaping
@flags.on_error
@flags.workers
@flags.as_json
@click.option("-q", "--quiet", is_flag=True, help="Print only the number of tokens.")
def count(
    paths: tuple[str, ...],
    tokenizer: str | None,
    on_error: "OnError",
    n_jobs: int | None,
    backend: str,
    as_json: bool,
    quiet: bool,
    **keywords: Any,
) -> None:
    """Count the tokens that encode would give, and write nothing."""
    from arrowtok.corpus.counting import count_tokens
    from arrowtok.corpus.preparing import Request
    from arrowtok.corpus.running import Workers

    terminal.show_notices(quiet)
    workers = Workers.of(n_jobs, backend)
    corpus, job = Request.of(tokenizer, on_error, library_keywords(keywords)).counting(paths)
    summary = count_tokens(corpus, job, workers, progress=not quiet)
    terminal.show_summary(summary, as_json, quiet)
    if quiet and not as_json:
        terminal.show(str(summary.tokens))
