"""`arrowtok decode`."""

import time
from pathlib import Path

import click

from arrowtok.cli import flags, terminal


@click.command()
@flags.inputs
@flags.output
@flags.tokenizer(default="the one that the file records")
@flags.column("input_ids", holding="ids")
@click.option(
    "--output-column",
    metavar="NAME",
    help="The column to write.  [default: the one that was encoded, or text]",
)
@click.option("--keep-ids", is_flag=True, help="Keep the column of ids in the output.")
@click.option("--skip-special-tokens", is_flag=True, help="Leave special tokens out of the text.")
@flags.quiet
def decode(
    paths: tuple[Path, ...],
    output: Path,
    overwrite: bool,
    removed: tuple[str, ...],
    tokenizer: str | None,
    revision: str | None,
    pattern: str | None,
    column: str,
    output_column: str | None,
    keep_ids: bool,
    skip_special_tokens: bool,
    quiet: bool,
) -> None:
    """Turn the token ids in Parquet files back into text."""
    from arrowtok.cli.loading import for_decoding
    from arrowtok.corpus.conversion import convert_files
    from arrowtok.corpus.decoding import IDS, Decoding
    from arrowtok.corpus.passing import passing_schema
    from arrowtok.corpus.reading import Input
    from arrowtok.corpus.record import record_of
    from arrowtok.corpus.writing import Output

    terminal.show_notices(quiet)
    inputs = [Input.inspect(path) for path in paths]
    records = {source.path: record for source in inputs if (record := record_of(source))}
    for source in inputs:
        source.require(column, "column", IDS)
    passing = passing_schema(inputs, removed, [] if keep_ids else [column])
    target = Output(output, overwrite)
    target.check(inputs)

    if output_column is None:
        encoded = (str(record.options.get("column", "text")) for record in records.values())
        output_column = next(encoded, "text")
    tok = for_decoding(records, tokenizer, revision, pattern)
    decoding = Decoding(tok, column, output_column, skip_special_tokens)
    started = time.perf_counter()
    with terminal.progress(sum(source.rows for source in inputs), quiet) as report:
        totals = convert_files(inputs, target, decoding, passing, report)
    if not quiet:
        terminal.show_summary(totals, output, started)
