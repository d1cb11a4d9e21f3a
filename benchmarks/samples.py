"""Shuffled batches of `samples` beside litdata's, through a DataLoader in one process."""

import functools
import os
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
import numpy as np

import arrowtok
from benchmarks import inputs, layouts
from benchmarks.report import print_row
from benchmarks.scenarios import corpus_option, repeats_option
from benchmarks.trials import interleaved

BLOCKS_PER_ITEM, CHUNK_BYTES = 1024, 64 << 20  # the latter is what litdata recommends


def _as_litdata(ids: Path, target: Path, length: int) -> None:
    """The same windows, as 16-bit tokens."""
    from litdata.streaming import Cache, TokensLoader

    cache = Cache(str(target), chunk_bytes=CHUNK_BYTES, item_loader=TokensLoader())
    windows = arrowtok.read(ids).windows(length)
    for item, first in enumerate(range(0, len(windows), BLOCKS_PER_ITEM)):
        own = range(first, min(first + BLOCKS_PER_ITEM, len(windows)))
        cache[item] = np.concatenate([windows[index] for index in own]).astype(np.uint16)
    cache.done()
    cache.merge()


def _speed(loader: Callable[[], Iterable[Any]], clock: Callable[[], float], wanted: int) -> float:
    """Million tokens a second over one epoch, with the opening of the files."""
    started, tokens = clock(), 0
    for batch in loader():
        tokens += (batch["input_ids"] if isinstance(batch, dict) else batch).numel()
    seconds = clock() - started
    if tokens != wanted:
        raise click.ClickException(f"an epoch gave {tokens:,} tokens, and not {wanted:,}")
    return tokens / seconds / 1e6


@click.command("samples")
@corpus_option
@repeats_option
@click.option("--tokens", default="500M", help="The corpus is repeated to make so many.")
@click.option("--length", default=2048, help="Tokens in a sample.")
@click.option("--batch-size", default=32, help="Samples in a batch.")
@click.option("--processor-time", is_flag=True, help="Count that, for a machine that is busy.")
def command(
    corpus: Path | None,
    repeats: int,
    tokens: str,
    length: int,
    batch_size: int,
    processor_time: bool,
) -> None:
    """Shuffled batches from the file cache, beside litdata's. Needs torch and litdata.

    Ours are three int64 tensors: ids, labels and positions. litdata's are one of 16-bit ids.
    """
    os.environ["LITDATA_DISABLE_VERSION_CHECK"] = "1"
    import torch
    from litdata import StreamingDataLoader, StreamingDataset, TokensLoader
    from torch.utils.data import DataLoader

    torch.set_num_threads(1)  # as in a DataLoader's worker
    with tempfile.TemporaryDirectory(dir=inputs.cache()) as scratch:
        once, ids, theirs = (Path(scratch, name) for name in ("once", "ids", "litdata"))
        text, tokenizer = layouts.corpus(corpus, 1), inputs.tokenizer_file("gpt2")
        arrowtok.encode_files(text, once, tokenizer, format="bin")
        made = arrowtok.mix(once, ids, tokens=tokens, format="bin")
        _as_litdata(ids, theirs, length)

        def ours(is_collated: bool) -> DataLoader:
            samples = arrowtok.read(ids).samples(length)
            batches = arrowtok.BatchSampler(len(samples), batch_size)
            if is_collated:
                return DataLoader(samples, batch_sampler=batches)
            return DataLoader(samples, sampler=batches, batch_size=None)

        def litdata(loader: type) -> DataLoader:
            data = StreamingDataset(str(theirs), item_loader=TokensLoader(length), shuffle=True)
            return loader(data, batch_size=batch_size, drop_last=True)

        loaders = {
            "arrowtok, whole batches": functools.partial(ours, False),
            "arrowtok, collated": functools.partial(ours, True),
            "litdata, its loader": functools.partial(litdata, StreamingDataLoader),
            "litdata, DataLoader": functools.partial(litdata, DataLoader),
        }
        clock = time.process_time if processor_time else time.perf_counter
        wanted = made.tokens // (length * batch_size) * length * batch_size
        trials = [functools.partial(_speed, loader, clock, wanted) for loader in loaders.values()]
        speeds = interleaved(repeats, *trials)
    print_row(
        [f"{batch_size} x {length}", f"{made.tokens:,} tokens"], ["M tokens/s", "over litdata"]
    )
    for name, speed in zip(loaders, speeds, strict=True):
        print_row(["", name], [speed, speed / max(speeds[2:])])
