"""The flags that shape rows of ids, which `encode` and `count` share."""

from typing import Any

import click

from arrowtok.cli import flags
from arrowtok.cli.chat_flags import chat, chat_options
from arrowtok.cli.input_flags import read_options

SIDE = click.Choice(["left", "right"])


def _text_or_id(token: str) -> str | int:
    return int(token) if token.isascii() and token.isdigit() else token


# Each of these flags is the keyword of `Tokenizer.encode_batch` with the same name.
shaping = flags.together(
    click.option("--column", metavar="NAME", help="The column of text.  [default: text]"),
    flags.special_tokens,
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
    chat,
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


def library_keywords(keywords: dict[str, Any]) -> dict[str, Any]:
    """From a command's flags to the keywords of `encode_files`. Those not given are left out."""
    import msgspec

    reading = msgspec.structs.asdict(read_options(keywords))
    given = chat_options(keywords)
    if keywords.pop("no_special_tokens"):
        given["add_special_tokens"] = False
    given |= {k: value for k, value in keywords.items() if value is not None and value is not False}
    if "max_length" in given and "padding" not in given:
        given.setdefault("truncation", "longest_first")
    implied = {"append_eos"} if given.keys() & {"chat", "completion_column"} else set()
    for keyword, needed in NEEDS.items():
        if keyword in given and needed not in given.keys() | implied:
            raise click.UsageError(f"--{keyword} needs --{needed}".replace("_", "-"))
    return given | reading
