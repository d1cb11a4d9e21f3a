"""Arguments and flags that several commands share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Command = Callable[..., Any]

# Quoted text is matched so that it is skipped: a user's path may hold `column=`.
_KEYWORD = re.compile(
    r"""(?<!\w)('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
    r"|\b(backend|column|eos_token|max_length|n_jobs|pad_token|padding|pair_column|pattern"
    r"|revision|stride|truncation)=(?:\.\.\.)?(?=(\S)?)"
)


def in_flags(message: str) -> str:
    """The library advises in keywords, as in max_length=512. This gives --max-length 512."""

    def flag(match: re.Match[str]) -> str:
        quoted, keyword, value = match.groups()
        return quoted or f"--{keyword.removeprefix('n_').replace('_', '-')}{' ' if value else ''}"

    return _KEYWORD.sub(flag, message)


def together(*flags: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def add(command: Command) -> Command:
        for flag in reversed(flags):
            command = flag(command)
        return command

    return add


# Paths are checked where they are opened, so that each fault has one message.
PATH = click.Path(path_type=Path, readable=False)

inputs = click.argument("paths", metavar="INPUT...", nargs=-1, required=True, type=PATH)

output = together(
    click.option("-o", "--output", required=True, type=PATH, help="The .parquet file to write."),
    click.option("--overwrite", is_flag=True, help="Replace the output if it exists."),
    click.option(
        "--remove-column",
        "removed",
        metavar="NAME",
        multiple=True,
        help="Leave this column of the input out. May be repeated.",
    ),
)


def tokenizer(default: str) -> Callable[[Command], Command]:
    return together(
        click.option(
            "-t",
            "--tokenizer",
            metavar="NAME",
            help=f"A Hub id, a folder or a file.  [default: {default}]",
        ),
        click.option("--revision", metavar="REF", help="A branch, tag or commit on the Hub."),
        click.option("--pattern", metavar="REGEX", help="The split pattern of a tiktoken file."),
    )


def column(default: str, holding: str) -> Callable[[Command], Command]:
    return click.option(
        "--column", metavar="NAME", default=default, help=f"The column of {holding}."
    )


quiet = click.option("-q", "--quiet", is_flag=True, help="Show no progress, notices or summary.")

special_tokens = together(
    click.option(
        "--no-special-tokens",
        is_flag=True,
        help="Do not add the tokenizer's own opening and closing tokens.",
    ),
    click.option(
        "--split-special-tokens",
        is_flag=True,
        help="Treat special tokens that occur in the text as ordinary text.",
    ),
)
