"""The flags of `arrowtok encode` that prepare ids for a trainer."""

import click

from arrowtok.cli import flags

DTYPE = click.Choice(["uint16", "int32", "uint32"])

# Each is the field of `TrainingSettings` with the same name.
training = flags.together(
    click.option(
        "--pack",
        type=click.IntRange(min=1),
        metavar="N",
        help="Join rows into rows of up to N tokens.",
    ),
    click.option(
        "--pack-strategy",
        type=click.Choice(["bfd", "bfd_split", "wrapped"]),
        help="bfd drops what a row has beyond N, bfd_split cuts long rows into pieces, and "
        "wrapped cuts every N tokens.  [default: bfd]",
    ),
    click.option(
        "--dtype",
        type=DTYPE,
        help="The type of ids in megatron and bin files.  [default: the narrowest that fits]",
    ),
    click.option("--llmc-header", is_flag=True, help="Start each bin file with llm.c's header."),
    click.option(
        "--eos-first",
        is_flag=True,
        help="Put the token of --append-eos before each document of a bin file, as llm.c does.",
    ),
    click.option(
        "--ids-only",
        is_flag=True,
        help="Agree that megatron and bin files leave out labels, masks and other columns.",
    ),
)

stored_dtype = click.option(
    "--dtype",
    type=DTYPE,
    help="The type of ids in a bare .bin file.  [default: the narrowest that fits the tokenizer]",
)
