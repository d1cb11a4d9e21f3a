"""`arrowtok encode`."""

import re
from typing import TYPE_CHECKING, Any

import click

from arrowtok.cli import flags, input_flags, terminal
from arrowtok.cli.shaping_flags import library_keywords, shaping
from arrowtok.cli.training_flags import training
from arrowtok.notices import DEFAULT_TOKENIZER

if TYPE_CHECKING:
    from arrowtok.corpus.summary import Preview


def _share(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]+)/([0-9]+)", text)
    if not match or int(match[1]) >= int(match[2]):
        raise ValueError(f"{text!r} is not I/N with I from 0 to N - 1, such as 0/4")
    return int(match[1]), int(match[2])


@click.command()
@input_flags.inputs
@flags.output
@flags.tokenizer(default=DEFAULT_TOKENIZER)
@click.option(
    "--format",
    type=click.Choice(["parquet", "arrow", "megatron", "bin"]),
    default="parquet",
    help="What the shards are.",
)
@click.option("--keep-text", is_flag=True, help="Keep the text column in the output.")
@shaping
@training
@click.option(
    "--parquet-encoding",
    type=click.Choice(["fast", "plain"]),
    default="fast",
    help="How ids are stored. Old Parquet readers need plain.",
)
@click.option(
    "--shard-size",
    "shard_bytes",
    metavar="SIZE",
    callback=input_flags.size_in_bytes,
    help="About how much input makes a shard.  [default: 16 to 256 MiB, by the corpus's size]",
)
@click.option(
    "--shard", type=_share, metavar="I/N", help="Do share I of N of the work. I counts from 0."
)
@flags.on_error
@flags.workers
@click.option("--dry-run", is_flag=True, help="Show the plan and the first row. Write nothing.")
@flags.as_json
@flags.quiet
def encode(paths: tuple[str, ...], as_json: bool, quiet: bool, **keywords: Any) -> None:
    """Turn the text in files, folders, globs or URLs into token ids.

    The output has the rows of all inputs in order, with input_ids in place of the text. If a run
    that writes a folder is stopped, the same command finishes it.
    """
    from arrowtok.corpus.api import encode_files
    from arrowtok.corpus.summary import Summary

    terminal.show_notices(quiet)
    result = encode_files(paths, progress=not quiet, **library_keywords(keywords))
    if isinstance(result, Summary):
        terminal.show_summary(result, as_json, quiet)
    elif as_json:
        terminal.show_json(result)
    else:
        _show(result)


def _show(plan: "Preview") -> None:
    rows = "" if plan.rows_in is None else f", {plan.rows_in:,} rows"
    files = terminal.counted(plan.inputs, "file")
    tokens = zip(plan.first_ids, plan.first_tokens, strict=True)
    lines = {
        "inputs": f"{files}, {plan.input_bytes / terminal.MEGABYTE:,.2f} MB{rows}",
        "tasks": f"{plan.tasks:,}, of which {plan.tasks_done:,} are finished",
        "columns": ", ".join(f"{name} ({kind})" for name, kind in plan.columns.items()),
        "first row": "  ".join(f"{id} {token!r}" for id, token in tokens),
        "estimate": f"{plan.estimated_tokens:,} tokens, "
        f"{plan.estimated_bytes / terminal.MEGABYTE:,.2f} MB -> {plan.output}",
    }
    for label, line in lines.items():
        terminal.show(f"{label + ':':11}{line}")
