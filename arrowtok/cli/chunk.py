"""`arrowtok chunk`."""

from typing import Any

from arrowtok.cli import flags, terminal
from arrowtok.core.options.groups import ChunkFileOptions
from arrowtok.util.logging import DEFAULT_TOKENIZER


@flags.command(ChunkFileOptions)
@flags.inputs
@flags.output
@flags.tokenizer(default=DEFAULT_TOKENIZER)
@flags.as_json
@flags.quiet
def chunk(paths: tuple[str, ...], as_json: bool, quiet: bool, **keywords: Any) -> None:
    """Cut texts into slices of at most --max-tokens, for retrieval.

    \b
        arrowtok chunk docs/ -o chunks.parquet --max-tokens 256 --document-per file

    The output has a row for each chunk: row, start, end, text and tokens, after the other columns.
    """
    from arrowtok.pipeline.encode import chunk_files

    terminal.show_notices(quiet)
    terminal.show_summary(chunk_files(paths, progress=not quiet, **keywords), as_json, quiet)
