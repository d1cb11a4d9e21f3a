"""`arrowtok encode` and `arrowtok count`."""

from typing import TYPE_CHECKING, Any

import click

from arrowtok.cli import flags, terminal
from arrowtok.notices import DEFAULT_TOKENIZER, amount
from arrowtok.options import CountOptions, FileOptions

if TYPE_CHECKING:
    from arrowtok.corpus.summary import Preview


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
    from arrowtok.corpus.api import encode_files
    from arrowtok.corpus.summary import Summary

    terminal.show_notices(quiet)
    result = encode_files(paths, progress=not quiet, **keywords)
    if isinstance(result, Summary):
        terminal.show_summary(result, as_json, quiet)
    elif as_json:
        terminal.show_json(result)
    else:
        _show(result)


@flags.command(CountOptions)
@flags.inputs
@flags.tokenizer(default=DEFAULT_TOKENIZER)
@flags.as_json
@click.option("-q", "--quiet", is_flag=True, help="Print only the number of tokens.")
def count(paths: tuple[str, ...], as_json: bool, quiet: bool, **keywords: Any) -> None:
    """Count the tokens that encode would give, and write nothing."""
    from arrowtok.corpus.api import count_files

    terminal.show_notices(quiet)
    summary = count_files(paths, progress=not quiet, **keywords)
    terminal.show_summary(summary, as_json, quiet)
    if quiet and not as_json:
        terminal.show(str(summary.tokens))


def _show(plan: "Preview") -> None:
    rows = "" if plan.rows_in is None else f", {plan.rows_in:,} rows"
    files = amount(plan.inputs, "file")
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
