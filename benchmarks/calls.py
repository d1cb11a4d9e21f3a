"""Subcommands on what a call costs besides its ids: Python, the GIL, and offsets."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import click
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import arrowtok
from benchmarks import inputs, layouts
from benchmarks.report import print_row
from benchmarks.scenarios import corpus_option, repeats_option, tokenizer_option
from benchmarks.trials import fresh, interleaved, seconds
from benchmarks.worker import BATCH_ROWS, WARM_UP, megabytes_of

SENTENCES, TURN = 20_000, 100
SAMPLES_A_SECOND = 250
tokenizers_option = click.option(
    "-t",
    "--tokenizer",
    "names",
    multiple=True,
    default=["gpt2", "llama-3", "bert-base-uncased", "t5-base"],
)


def sentences_of(fixture: str) -> list[str]:
    text = " ".join(inputs.read_texts(Path(fixture), 5).to_pylist())
    return [each for each in re.split(r"(?<=[.!?])\s+", text) if each][:SENTENCES]


def in_turns(calls: Sequence[Callable[[Any], object]], items: list[Any]) -> list[float]:
    """The microseconds that each call takes for an item."""
    totals = np.zeros(len(calls))
    for first in range(0, len(items), TURN):
        for number, call in enumerate(calls):
            totals[number] += seconds(list, map(call, items[first : first + TURN]))
    return (totals * 1e6 / len(items)).tolist()


def sentence_microseconds(tokenizer: str, fixture: str) -> list[float]:
    import tokenizers

    ours, theirs = arrowtok.load(tokenizer), tokenizers.Tokenizer.from_file(tokenizer)
    sentences = sentences_of(fixture)
    ours.encode(WARM_UP)
    calls = [lambda text: ours.encode([text]), lambda text: ours.count([text]), theirs.encode]
    taken = in_turns(calls, sentences)
    if any(ours.encode([text])[0].as_py() != theirs.encode(text).ids for text in sentences):
        raise click.ClickException("the ids differ")
    return taken


@click.command()
@tokenizers_option
@corpus_option
def sentence(names: tuple[str, ...], corpus: Path | None) -> None:
    """One unseen sentence a call, beside the reference. `count` comes after `encode`."""
    print_row(["µs"], ["encode", "count", "reference", "ratio"])
    for name in names:
        taken = fresh(
            sentence_microseconds, inputs.tokenizer_file(name), inputs.main_fixture(corpus)
        )
        print_row([name], [*taken, taken[2] / taken[0]])


def batches_seconds(tokenizer: str, fixture: str, options: dict[str, bool]) -> float:
    encode = partial(arrowtok.load(tokenizer).encode_batch, n_jobs=1, **options)
    encode(pa.table({"text": WARM_UP}))
    table = pa.table({"text": inputs.read_texts(Path(fixture), 50)})
    return sum(seconds(encode, batch) for batch in table.to_batches(BATCH_ROWS))


@click.command()
@tokenizers_option
@corpus_option
@repeats_option
def offsets(names: tuple[str, ...], corpus: Path | None, repeats: int) -> None:
    """The time with offsets, and with word ids too, over that of ids alone, on one core."""
    with_offsets = {"return_offsets_mapping": True}
    print_row([""], ["ids, seconds", "offsets", "and word ids"])
    for name in names:
        trial = partial(
            fresh, batches_seconds, inputs.tokenizer_file(name), inputs.main_fixture(corpus)
        )
        settings = {}, with_offsets, with_offsets | {"return_word_ids": True}
        ids, *traced = interleaved(repeats, *(partial(trial, options) for options in settings))
        print_row([name], [ids, *(taken / ids for taken in traced)])


def gil_percent(tokenizer: str, files: list[str], job_bytes: int, workers: int) -> float:
    """The samples in which some thread held the GIL, over the processor time of all threads."""
    encode = partial(arrowtok.load(tokenizer).encode, n_jobs=workers)
    texts = pq.read_table(files, columns=["text"])["text"].combine_chunks()
    ends = np.cumsum(pc.binary_length(texts).to_numpy())
    cuts = ends.searchsorted(np.arange(0, megabytes_of(texts) * 1e6, job_bytes * workers))
    first, *batches = (texts[start:stop] for start, stop in pairwise(cuts))
    for _ in range(10):
        encode(first)
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "samples")
        flags = f"--gil --nonblocking --format raw --rate {SAMPLES_A_SECOND} --pid {os.getpid()}"
        command = ["py-spy", "record", *flags.split(), "--output", output]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as spy:
            assert spy.stdout
            spy.stdout.readline()
            started = time.process_time()
            for batch in batches:
                encode(batch)
            busy = time.process_time() - started
            spy.send_signal(signal.SIGINT)
            said = spy.stdout.read().decode()
    # A sample that fails did so because a stack was changing, so the GIL was held.
    held = sum(map(int, re.findall(r"(?:Samples|Errors): (\d+)", said)))
    return 100 * held / SAMPLES_A_SECOND / busy


@click.command()
@tokenizer_option
@corpus_option
def gil(tokenizer: Path, corpus: Path | None) -> None:
    """The share of processor time for which the GIL is held, by py-spy."""
    if not shutil.which("py-spy"):
        raise click.ClickException("it needs py-spy: pip install py-spy")
    files = layouts.corpus(corpus, 1)
    print_row(["text for each worker", "n_jobs"], ["GIL, %"])
    for size, workers in (4 << 20, 1), (80 << 10, 1), (80 << 10, 64):
        share = fresh(gil_percent, tokenizer, files, size, workers, cores=2)
        print_row([f"{size >> 10:,} KiB", str(workers)], [share])


COMMANDS = [sentence, offsets, gil]
