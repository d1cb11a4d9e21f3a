"""The Python function behind `arrowtok encode`."""

import os
from collections.abc import Sequence
from typing import Any, Literal

from arrowtok.corpus.delivery import Delivery
from arrowtok.corpus.preparing import Names, Request
from arrowtok.corpus.previewing import preview
from arrowtok.corpus.sifting import OnError
from arrowtok.corpus.summary import Preview, Summary
from arrowtok.options import Backend


def encode_files(
    inputs: Names,
    output: str | os.PathLike[str],
    tokenizer: Any = None,
    *,
    format: Literal["parquet", "arrow", "megatron", "bin"] = "parquet",
    keep_text: bool = False,
    remove_columns: str | Sequence[str] = (),
    on_error: OnError = "fail",
    overwrite: bool = False,
    shard: tuple[int, int] | None = None,
    shard_bytes: int | None = None,
    parquet_encoding: Literal["fast", "plain"] = "fast",
    n_jobs: int | None = None,
    backend: Backend | Literal["ray"] = "auto",
    progress: bool = False,
    dry_run: bool = False,
    **options: Any,
) -> Summary | Preview:
    """Encodes files, folders, globs or URLs into one .parquet file, or into a folder of shards.

    Called again with the same arguments, it finishes a folder that an earlier call began.
    `tokenizer` is anything that `arrowtok.load` takes, and `revision` and `pattern` go with it.
    `options` are also those of `Tokenizer.encode_batch`, of reading (docs/inputs.md) and of packing
    and trainers' files (docs/training.md). With `shard=(I, N)`, this is run I of N that share the
    work, from 0. A dry run writes nothing, and gives a Preview. docs/corpora.md has the rest.
    """
    delivery = Delivery.of(output, format, overwrite, shard, shard_bytes, n_jobs, backend)
    request = Request.of(tokenizer, on_error, options)
    order, tok = request.order(inputs, delivery, keep_text, remove_columns, parquet_encoding)
    return preview(order, delivery, tok) if dry_run else delivery.write(order, progress)
