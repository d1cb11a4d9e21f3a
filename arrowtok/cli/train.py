"""`arrowtok train`."""

import os
from pathlib import Path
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

    The folder loads in arrowtok and in transformers. Each line of a text file is a document,
    without its line break; pass --document-per file to train on those too.
    """
    from arrowtok.tokenizer import saving, training

    name = _check_output(output, overwrite, extends=extend is not None)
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


def _check_output(output: str, overwrite: bool, extends: bool) -> str:
    """Refuses, before the work, an output that cannot take the result. Returns its name."""
    from arrowtok.io.filesystem.atomic import already_exists_error
    from arrowtok.io.filesystem.errors import storage_errors
    from arrowtok.pipeline.encode import locate_output

    name, folder = locate_output(output)
    with storage_errors(f"write to {name!r}"):
        if folder.is_local:
            path = Path(folder.path).absolute()
            nearest = next(place for place in (path, *path.parents) if place.exists())
            if not nearest.is_dir() or not os.access(nearest, os.W_OK):
                raise StorageError(
                    f"{str(nearest)!r} is not a folder that you can write to; choose another"
                )
        files = folder.children()
    if files and not overwrite:
        raise already_exists_error(name)
    if "config.json" in files and not extends:
        raise StorageError(
            f"{name!r} has a model's config.json, by which transformers would give other ids; "
            "choose another folder"
        )
    return name
