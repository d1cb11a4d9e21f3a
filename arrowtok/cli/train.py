"""`arrowtok train`."""

from typing import Any

import click

from arrowtok.cli import flags, terminal
from arrowtok.core.options.groups import TrainOptions
from arrowtok.errors import StorageError


@flags.command(TrainOptions)
@flags.inputs
@click.option(
    "-o", "--output", required=True, metavar="FOLDER", help="Where to save the tokenizer."
)
@click.option(
    "--vocab-size", type=int, required=True, metavar="N", help="The number of ids in all."
)
@click.option("--like", metavar="TOKENIZER", help="Take its pipeline and special tokens.")
@click.option("--extend", metavar="TOKENIZER", help="Keep all its ids, and add tokens after them.")
@click.option("--overwrite", is_flag=True, help="Replace the tokenizer in an existing folder.")
@flags.as_json
@flags.quiet
def train(
    paths: tuple[str, ...],
    output: str,
    vocab_size: int,
    like: str | None,
    extend: str | None,
    overwrite: bool,
    as_json: bool,
    quiet: bool,
    **keywords: Any,
) -> None:
    """Train a byte-level BPE tokenizer, or extend one.

    \b
        arrowtok train 'data/*.parquet' -o tokenizer --vocab-size 32768

    The folder loads in arrowtok and in transformers.
    """
    from arrowtok.io.filesystem.atomic import already_exists_error
    from arrowtok.io.filesystem.errors import storage_errors
    from arrowtok.pipeline.encode import locate_output
    from arrowtok.tokenizer import saving, training

    name, folder = locate_output(output)
    with storage_errors(f"write to {name!r}"):
        if folder.exists() and folder.info().kind != "folder":
            raise StorageError(f"{name!r} exists and is not a folder; choose another name")
        if folder.children() and not overwrite:
            raise already_exists_error(name)
    source, summary = training.train_source(
        paths, None, vocab_size, like, extend, not quiet, keywords
    )
    saving.save(source, output)
    if as_json:
        terminal.print_json(summary)
    elif not quiet:
        totals = terminal.format_totals(summary.rows, summary.text_bytes, summary.tokens_after)
        terminal.print_line(
            f"{totals} in {summary.seconds:.2f} s -> {name} (vocabulary of {summary.vocab_size:,})"
        )
