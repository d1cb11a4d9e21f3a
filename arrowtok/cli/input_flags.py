"""The inputs of a command, and the flags that say how to read them."""

import re
from typing import TYPE_CHECKING, Any

import click

from arrowtok.cli.flags import together

if TYPE_CHECKING:
    from arrowtok.corpus.inputs import ReadOptions

_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "f": "\f", "0": "\0", "\\": "\\"}
_UNITS = {"": 0, "k": 10, "m": 20, "g": 30, "t": 40}


def _unescaped(context: click.Context, flag: click.Parameter, text: str | None) -> str | None:
    return text and re.sub(r"\\([ntrf0\\])", lambda match: _ESCAPES[match[1]], text)


def _names(context: click.Context, flag: click.Parameter, text: str | None) -> Any:
    return None if text is None else tuple(name.strip() for name in text.split(","))


def size_in_bytes(context: click.Context, flag: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    size = re.fullmatch(r"([0-9]{1,18}) ?([kmgt]?)(i?b)?", text.lower())
    if size is None:
        raise click.BadParameter(f"{text!r} is not a size such as 5000, 64K or 2GiB")
    return int(size[1]) << _UNITS[size[2]]


# The inputs stay strings, because Path would fold the two slashes of a URL.
inputs = together(
    click.argument("paths", metavar="INPUT...", nargs=-1, required=True),
    click.option(
        "--input-format",
        type=click.Choice(["parquet", "arrow", "jsonl", "json", "csv", "tsv", "text"]),
        help="Read every input as this.  [default: by content and name]",
    ),
    click.option(
        "--encoding",
        metavar="NAME",
        help="The encoding of text files that have no byte-order mark.  [default: utf-8]",
    ),
    click.option(
        "--delimiter",
        metavar="CHAR",
        callback=_unescaped,
        help="What divides the fields of a CSV.  [default: as in its header]",
    ),
    click.option(
        "--no-quoting", is_flag=True, help="Treat quotes in a CSV or TSV as ordinary characters."
    ),
    click.option("--header-line", metavar="N", type=int, help="The line of a CSV's header."),
    click.option(
        "--column-names",
        metavar="A,B",
        callback=_names,
        help="The columns of a CSV that has no header.",
    ),
    click.option(
        "--document-per",
        type=click.Choice(["line", "paragraph", "file"]),
        help="How plain text divides into documents.  [default: line]",
    ),
    click.option(
        "--separator",
        metavar="TEXT",
        callback=_unescaped,
        help="Divide plain text into documents at this; \\n is a line break.",
    ),
    click.option(
        "--max-row-bytes",
        metavar="SIZE",
        callback=size_in_bytes,
        help="Refuse a longer row.  [default: 128MiB]",
    ),
    click.option(
        "--max-expansion",
        metavar="N",
        type=int,
        help="Refuse a large input that decompresses to over N times its size.  [default: 200]",
    ),
    click.option(
        "--scan-bytes",
        metavar="SIZE",
        callback=size_in_bytes,
        help="Scan up to this much JSON first, to give every key a column.  [default: 128MiB]",
    ),
)


def read_options(keywords: dict[str, Any]) -> "ReadOptions":
    """Takes the reading flags out of a command's keywords."""
    from arrowtok.corpus.inputs import ReadOptions

    keywords["quoting"] = not keywords.pop("no_quoting")
    given = {name: keywords.pop(name) for name in ReadOptions.__struct_fields__}
    return ReadOptions(**{name: value for name, value in given.items() if value is not None})
