"""`arrowtok mix`."""

from typing import Any

from arrowtok.cli import flags, terminal
from arrowtok.core.options.groups import MixFileOptions


@flags.command(MixFileOptions)
@flags.inputs
@flags.output
@flags.tokenizer(default="the one that the inputs record")
@flags.as_json
@flags.quiet
def mix(paths: tuple[str, ...], as_json: bool, quiet: bool, **keywords: Any) -> None:
    """Shuffle the rows of finished outputs into even shards, by weights.

    \b
        arrowtok mix web code -o train --weights 3,1 --tokens 20B --format megatron

    With no weights it takes every row once, which merges, converts and reshards.
    """
    from arrowtok.pipeline.mix import api

    terminal.print_result(api.mix(paths, progress=not quiet, **keywords), as_json, quiet)
