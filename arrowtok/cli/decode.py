"""`arrowtok decode`."""

from typing import Any

import click

from arrowtok.cli import flags, terminal
from arrowtok.core.options.declaration import get_declarations
from arrowtok.core.options.groups import (
    BadRowOptions,
    FileOptions,
    OutputOptions,
    ReadOptions,
    SourceOptions,
)
from arrowtok.core.options.values import parse_options


@flags.command(OutputOptions, SourceOptions, ReadOptions, BadRowOptions)
@flags.inputs
@flags.output
@flags.tokenizer(default="the one that the file records")
@click.option("--column", metavar="NAME", default="input_ids", help="The column of ids.")
@click.option(
    "--output-column",
    metavar="NAME",
    help="The column to write.  [default: the one that was encoded, or text]",
)
@click.option("--keep-ids", "keep_text", is_flag=True, help="Keep the column of ids in the output.")
@click.option("--skip-special-tokens", is_flag=True, help="Leave special tokens out of the text.")
@click.option(
    "--dtype",
    type=click.Choice(get_declarations(FileOptions)["dtype"].choices),
    help="The type of ids in a bare flat file.  [default: the narrowest that fits the tokenizer]",
)
@flags.as_json
@flags.quiet
def decode(
    paths: tuple[str, ...],
    output: str,
    tokenizer: str | None,
    output_column: str | None,
    skip_special_tokens: bool,
    as_json: bool,
    quiet: bool,
    **keywords: Any,
) -> None:
    """Turn token ids back into text.

    An INPUT is a file or folder that encode wrote, in any format, or any other file of ids.
    """
    from arrowtok.pipeline.decode import decode_files

    options = parse_options(FileOptions, keywords | {"progress": not quiet})
    summary = decode_files(paths, output, tokenizer, options, output_column, skip_special_tokens)
    terminal.print_result(summary, as_json, quiet)
