"""`arrowtok encode` and `arrowtok count`."""

from typing import Any

import click

from arrowtok.cli import flags, terminal
from arrowtok.core.options.groups import CountOptions, FileOptions
from arrowtok.util.logging import DEFAULT_TOKENIZER


@flags.command(FileOptions)
@flags.inputs
@flags.output
@flags.tokenizer(default=DEFAULT_TOKENIZER)
@flags.as_json
@flags.quiet
def encode(paths: tuple[str, ...], as_json: bool, quiet: bool, **keywords: Any) -> None:
    """Turn the text in files, folders, globs or URLs into token ids.

    \b
        arrowtok encode 'data/*.parquet' -o ids -t openai-community/gpt2 --append-eos

    The output has the rows of all inputs in order, with input_ids in place of the text. If a run
    that writes a folder is stopped, the same command finishes it.
    """
    from arrowtok.pipeline.encode import encode_files

    terminal.show_notices(quiet)
    terminal.show_result(encode_files(paths, progress=not quiet, **keywords), as_json, quiet)


@flags.command(CountOptions)
@flags.inputs
@flags.tokenizer(default=DEFAULT_TOKENIZER)
@flags.as_json
@click.option("-q", "--quiet", is_flag=True, help="Print only the number of tokens.")
def count(paths: tuple[str, ...], as_json: bool, quiet: bool, **keywords: Any) -> None:
    """Count the tokens that encode would give, and write nothing. It also counts ids."""
    from arrowtok.pipeline.encode import count_files
    from arrowtok.shards.detect import counted

    terminal.show_notices(quiet)
    summary = counted(paths, keywords) or count_files(paths, progress=not quiet, **keywords)
    terminal.show_summary(summary, as_json, quiet)
    if quiet and not as_json:
        terminal.show(str(summary.tokens))
