"""Arguments and flags that several commands share."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import click

Command = Callable[..., Any]

# Quoted text is matched so that it is skipped: a user's path may hold `column=`.
_KEYWORD = re.compile(
    r"""(?<!\w)(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
    r"|(?<![\w/-])(?P<keyword>[a-z_]+)=(?:\.\.\.|True\b|False\b)?(?=(?P<value>[^\s,;:.)])?)"
)


def in_flags(message: str, commands: Iterable[click.Command]) -> str:
    """The library advises in keywords, as in max_length=512. This gives --max-length 512."""
    flags = {
        parameter.name: max(parameter.opts, key=len)
        for command in commands
        for parameter in command.params
        if isinstance(parameter, click.Option)
    }

    def flag(match: re.Match[str]) -> str:
        name = ("no_" if match[0].endswith("=False") else "") + (match["keyword"] or "")
        return flags[name] + (" " if match["value"] else "") if name in flags else match[0]

    return _KEYWORD.sub(flag, message)


def together(*flags: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def add(command: Command) -> Command:
        for flag in reversed(flags):
            command = flag(command)
        return command

    return add


output = together(
    click.option(
        "-o",
        "--output",
        required=True,
        metavar="OUTPUT",
        help="One .parquet file, or else a folder of shards. May be a URL.",
    ),
    click.option("--overwrite", is_flag=True, help="Replace the output, and do not resume it."),
    click.option(
        "--remove-column",
        "remove_columns",
        metavar="NAME",
        multiple=True,
        help="Leave this column of the input out. May be repeated.",
    ),
)

on_error = click.option(
    "--on-error",
    type=click.Choice(["fail", "skip", "null"]),
    default="fail",
    help="What to do with a bad row. With skip and null, each is counted and recorded.",
)

workers = together(
    click.option(
        "-j", "--jobs", "n_jobs", type=int, metavar="N", help="Workers.  [default: one a core]"
    ),
    click.option(
        "--backend",
        type=click.Choice(["auto", "threads", "processes", "ray"]),
        default="auto",
        help="What the workers are.",
    ),
)

as_json = click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")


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
