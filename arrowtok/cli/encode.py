"""The commands that tokenize text: `arrowtok encode`, `count` and `chunk`."""

from typing import Any

import click

from arrowtok.cli import flags, terminal
from arrowtok.core.options.groups import ChunkFileOptions, CountOptions, FileOptions
from arrowtok.core.options.values import DEFAULT_TOKENIZER
from arrowtok.io import formats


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
    that writes a folder is interrupted, the same command resumes it.
    """
    from arrowtok.util import early_checksums

    is_folder = not str(keywords["output"]).lower().endswith(".parquet")  # only its plan needs them
    with early_checksums.begin(paths if is_folder else (), formats.detect_by_name):
        from arrowtok.pipeline.encode import encode_files

        result = encode_files(paths, progress=not quiet, **keywords)
    terminal.print_result(result, as_json, quiet)


@flags.command(CountOptions)
@flags.inputs
@flags.tokenizer(default=DEFAULT_TOKENIZER)
@flags.as_json
@click.option("-q", "--quiet", is_flag=True, help="Print only the number of tokens.")
def count(paths: tuple[str, ...], as_json: bool, quiet: bool, **keywords: Any) -> None:
    """Count the tokens that encode would give, or those of stored ids."""
    from arrowtok.pipeline.encode import count_files
    from arrowtok.shards.detect import count_stored_ids

    summary = count_stored_ids(paths, keywords) or count_files(
        paths, progress=not quiet, **keywords
    )
    terminal.print_result(summary, as_json, quiet)
    if quiet and not as_json:
        terminal.print_line(str(summary.tokens))


@flags.command(ChunkFileOptions)
@flags.inputs
@flags.output
@flags.tokenizer(default=DEFAULT_TOKENIZER)
@flags.as_json
@flags.quiet
def chunk(paths: tuple[str, ...], as_json: bool, quiet: bool, **keywords: Any) -> None:
    """Split texts into chunks of at most --max-tokens, for retrieval.

    \b
        arrowtok chunk docs/ -o chunks.parquet --max-tokens 256 --document-per file

    The output has a row for each chunk: row, start, end, text and tokens, after the other columns.
    """
    from arrowtok.pipeline.encode import chunk_files

    terminal.print_result(chunk_files(paths, progress=not quiet, **keywords), as_json, quiet)
