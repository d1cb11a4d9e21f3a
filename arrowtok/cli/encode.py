"""`arrowtok encode`."""

import time
from pathlib import Path
from typing import Any

import click

from arrowtok.cli import flags, terminal
from arrowtok.notices import DEFAULT_TOKENIZER

SIDE = click.Choice(["left", "right"])


def _text_or_id(token: str) -> str | int:
    return int(token) if token.isascii() and token.isdigit() else token


# Each of these flags is the keyword of `Tokenizer.encode_batch` with the same name.
shaping = flags.together(
    click.option("--pair-column", metavar="NAME", help="A second text for each row."),
    click.option("--append-eos", is_flag=True, help="End each row with the end-of-text token."),
    click.option(
        "--eos-token", type=_text_or_id, metavar="TOKEN", help="The text or id for --append-eos."
    ),
    click.option(
        "--max-length",
        type=click.IntRange(min=1),
        metavar="N",
        help="The length to truncate or pad to. Alone, it truncates.",
    ),
    click.option(
        "--truncation",
        type=click.Choice(["longest_first", "only_first", "only_second"]),
        is_flag=False,
        flag_value="longest_first",
        help="Cut long rows to --max-length or the model's limit. The value is optional.",
    ),
    click.option("--truncation-side", type=SIDE, help="The end to cut."),
    click.option(
        "--padding",
        type=click.Choice(["max_length"]),
        is_flag=False,
        flag_value="max_length",
        help="Pad short rows to --max-length, and add attention_mask. The value is optional.",
    ),
    click.option("--padding-side", type=SIDE, help="The end to pad."),
    click.option(
        "--pad-token", type=_text_or_id, metavar="TOKEN", help="The text or id for --padding."
    ),
    click.option(
        "--return-overflowing-tokens", is_flag=True, help="Write what is cut off as further rows."
    ),
    click.option(
        "--stride", type=click.IntRange(min=0), metavar="N", help="Tokens that those rows share."
    ),
    click.option("--return-attention-mask", is_flag=True, help="Add attention_mask."),
    click.option("--return-token-type-ids", is_flag=True, help="Add token_type_ids."),
    click.option("--return-special-tokens-mask", is_flag=True, help="Add special_tokens_mask."),
    click.option("--return-offsets-mapping", is_flag=True, help="Add offset_mapping."),
    click.option("--return-word-ids", is_flag=True, help="Add word_ids."),
)

# Each flag on the left means nothing without the one on the right.
NEEDS = {
    "eos_token": "append_eos",
    "truncation_side": "truncation",
    "return_overflowing_tokens": "truncation",
    "stride": "return_overflowing_tokens",
    "padding": "max_length",
    "padding_side": "padding",
    "pad_token": "padding",
}


@click.command()
@flags.inputs
@flags.output
@flags.tokenizer(default=DEFAULT_TOKENIZER)
@flags.column("text", holding="text")
@click.option("--keep-text", is_flag=True, help="Keep the text column in the output.")
@flags.special_tokens
@shaping
@click.option(
    "--parquet-encoding",
    type=click.Choice(["fast", "plain"]),
    default="fast",
    help="How ids are stored. Old Parquet readers need plain.",
)
@click.option(
    "-j",
    "--jobs",
    "n_jobs",
    type=int,
    metavar="N",
    help="Workers that encode.  [default: one for each core]",
)
@click.option(
    "--backend",
    type=click.Choice(["auto", "threads", "processes"]),
    default="auto",
    help="What the workers are.",
)
@flags.quiet
def encode(
    paths: tuple[Path, ...],
    output: Path,
    overwrite: bool,
    removed: tuple[str, ...],
    tokenizer: str | None,
    revision: str | None,
    pattern: str | None,
    keep_text: bool,
    no_special_tokens: bool,
    parquet_encoding: str,
    quiet: bool,
    **keywords: Any,
) -> None:
    """Turn the text in Parquet files into token ids.

    The output has the rows of all inputs in order, with input_ids in place of the text.
    """
    from arrowtok.cli.loading import chosen
    from arrowtok.corpus.conversion import convert_files
    from arrowtok.corpus.encoding import Encoding, text_columns
    from arrowtok.corpus.passing import passing_schema
    from arrowtok.corpus.reading import Input
    from arrowtok.corpus.writing import Output
    from arrowtok.options import Options
    from arrowtok.tokenizer import Tokenizer

    terminal.show_notices(quiet)
    options = Options.of(add_special_tokens=not no_special_tokens, **_given(keywords))
    inputs = [Input.inspect(path) for path in paths]
    columns = text_columns(inputs, options)
    passing = passing_schema(inputs, removed, [] if keep_text else columns)
    target = Output(output, overwrite, plain=parquet_encoding == "plain")
    target.check(inputs)

    choice = chosen(tokenizer, revision, pattern)
    encoding = Encoding(inputs, Tokenizer(choice.locate()), choice, options)
    started = time.perf_counter()
    with terminal.progress(sum(source.rows for source in inputs), quiet) as report:
        totals = convert_files(inputs, target, encoding, passing, report)
    if not quiet:
        terminal.show_summary(totals, output, started)


def _given(keywords: dict[str, Any]) -> dict[str, Any]:
    given = {k: value for k, value in keywords.items() if value is not None and value is not False}
    if "max_length" in given and "padding" not in given:
        given.setdefault("truncation", "longest_first")
    for keyword, needed in NEEDS.items():
        if keyword in given and needed not in given:
            raise click.UsageError(f"--{keyword} needs --{needed}".replace("_", "-"))
    return given
