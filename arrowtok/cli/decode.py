"""`arrowtok decode`."""

from typing import TYPE_CHECKING, Any

import click

from arrowtok.cli import flags, input_flags, terminal
from arrowtok.cli.training_flags import stored_dtype

if TYPE_CHECKING:
    from arrowtok.corpus.sifting import OnError


@click.command()
@input_flags.inputs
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
@stored_dtype
@flags.on_error
@flags.as_json
@flags.quiet
def decode(
    paths: tuple[str, ...],
    output: str,
    overwrite: bool,
    remove_columns: tuple[str, ...],
    tokenizer: str | None,
    revision: str | None,
    pattern: str | None,
    column: str,
    output_column: str | None,
    keep_ids: bool,
    skip_special_tokens: bool,
    dtype: str | None,
    on_error: "OnError",
    as_json: bool,
    quiet: bool,
    **keywords: Any,
) -> None:
    """Turn token ids back into text.

    An INPUT is a file or folder that encode wrote, in any format, or any other file of ids.
    """
    from arrowtok.cli.loading import for_decoding
    from arrowtok.corpus.decoding import Decoding, Encoded, decoding_order
    from arrowtok.corpus.delivery import Delivery
    from arrowtok.corpus.order import reading_settings

    terminal.show_notices(quiet)
    delivery, reading = Delivery.of(output, overwrite=overwrite), input_flags.read_options(keywords)
    # A file of ids in the output's place is an input, not the output of an earlier decode.
    excluded = None if delivery.target.is_file else delivery.excluded
    encoded = Encoded.open(paths, column, reading, dtype, excluded, remove_columns)
    delivery.check(encoded.corpus)
    tok, choice = for_decoding(encoded.records, tokenizer, revision, pattern)
    decoding = Decoding(tok, column, output_column or encoded.text_column, skip_special_tokens)
    left_out = [*remove_columns, *([] if keep_ids else [column])]
    settings = reading_settings(reading, on_error) | {"dtype": dtype}
    order = decoding_order(encoded.corpus, decoding, choice, left_out, on_error, settings)
    terminal.show_summary(delivery.write(order, progress=not quiet), as_json, quiet)
