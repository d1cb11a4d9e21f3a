"""Subcommands that time whole jobs: datasets.map, workers, files and start-up."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from benchmarks import inputs, trials
from benchmarks.matrix import checkout
from benchmarks.report import print_row
from benchmarks.trials import fresh, interleaved
from benchmarks.worker import ROOT

CALLED = "google-bert/bert-base-uncased", "FacebookAI/roberta-base", "google-t5/t5-small"
SENTENCE = {
    "arrowtok": "import sys, arrowtok; arrowtok.load(sys.argv[1]).encode('One short sentence.')",
    "gigatoken": "import sys, gigatoken; "
    "gigatoken.Tokenizer.from_json(open(sys.argv[1], 'rb').read()).encode('One short sentence.')",
}
# Not `ru_maxrss`, which starts from that of the parent.
PEAK_MEMORY = "; print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
corpus_option = click.option(
    "--corpus",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of Parquet files with a column named text.",
)
tokenizer_option = click.option(
    "-t", "--tokenizer", default="gpt2", callback=lambda _, __, name: inputs.tokenizer_file(name)
)
repeats_option = click.option("--repeats", default=3, type=click.IntRange(1))


@click.command("map")
@tokenizer_option
@corpus_option
@repeats_option
@click.option("--megabytes", default=50.0)
def map_(tokenizer: Path, corpus: Path | None, repeats: int, megabytes: float) -> None:
    """Bare and batched datasets.map, against the same with transformers, on one core."""
    fixture = inputs.main_fixture(corpus)
    print_row(["MB/s"], ["arrowtok", "transformers", "ratio"])
    for batched in False, True:
        trial = partial(fresh, trials.map_speed)
        ours, theirs = interleaved(
            repeats,
            partial(trial, "arrowtok", tokenizer, fixture, megabytes, batched),
            # It is slow, and its speed hardly depends on the amount of text.
            partial(trial, "transformers", tokenizer, fixture, min(megabytes, 10), batched),
        )
        print_row(["batched" if batched else "bare"], [ours, theirs, ours / theirs])


@click.command()
@click.option(
    "-t", "--tokenizer", "names", multiple=True, default=CALLED, help="A folder or Hub id."
)
@corpus_option
@repeats_option
@click.option("--megabytes", default=20.0)
def call(names: tuple[str, ...], corpus: Path | None, repeats: int, megabytes: float) -> None:
    """map(lambda b: tok(b["text"], truncation=True)), against AutoTokenizer, on one core."""
    print_row(["MB/s"], ["arrowtok", "transformers", "ratio"])
    for name in names:
        given = name, inputs.main_fixture(corpus), megabytes
        trial = partial(fresh, trials.call_speed)
        ours, theirs = interleaved(
            repeats, partial(trial, "arrowtok", *given), partial(trial, "transformers", *given)
        )
        print_row([name.rpartition("/")[2]], [ours, theirs, ours / theirs])


@click.command()
@tokenizer_option
@corpus_option
@repeats_option
@click.option("--row-megabytes", default=50.0)
def scaling(tokenizer: Path, corpus: Path | None, repeats: int, row_megabytes: float) -> None:
    """Two workers against one: batches of 1,000 and 10,000 rows, one long row, and a file."""
    fixture, backends = inputs.main_fixture(corpus), ("auto", "threads", "processes")
    print_row(["MB/s", "two workers on"], ["one worker", "two workers", "ratio"])
    for name, trial in {
        "1,000 rows": partial(fresh, trials.batch_speed, tokenizer, fixture, 1000, 0),
        "10,000 rows": partial(fresh, trials.batch_speed, tokenizer, fixture, 10_000, 0),
        "long row": partial(fresh, trials.batch_speed, tokenizer, fixture, 1, row_megabytes),
        "file": partial(fresh, trials.file_speed, tokenizer, fixture),
    }.items():
        one, *twos = interleaved(
            repeats,
            partial(trial, 1, "auto", cores=1),
            *(partial(trial, 2, backend, cores=2) for backend in backends),
        )
        for backend, two in zip(backends, twos, strict=True):
            print_row([name, backend], [one, two, two / one])


@click.command()
@tokenizer_option
@repeats_option
@click.option("--against", metavar="REVISION", help="Also time arrowtok as it was then.")
def startup(tokenizer: Path, repeats: int, against: str | None) -> None:
    """The first run with an empty cache, later runs, --help, and a process for one sentence."""
    packages = {"now": ROOT} | ({against: checkout(against)} if against else {})
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # pip compiles what it installs

    def sentence(python: Callable[..., str], engine: str) -> list[float]:
        start = time.perf_counter()
        kibibytes = python("-P", "-c", SENTENCE[engine] + PEAK_MEMORY, str(tokenizer))
        return [time.perf_counter() - start, int(kibibytes) / 1024]

    def times(package: Path) -> list[float]:
        with tempfile.TemporaryDirectory() as folder:
            python = partial(
                trials.python, PYTHONPATH=str(package), ARROWTOK_CACHE=f"{folder}/cache"
            )
            command = partial(trials.seconds, python, "-P", "-m", "arrowtok")
            flags = "-o", f"{folder}/ids.parquet", "-t", str(tokenizer), "--overwrite", "-q"
            encode = partial(command, "encode", str(ROOT / "data/sample.parquet"), *flags)
            imports = trials.seconds(python, "-P", "-c", "import numpy, pyarrow.parquet")
            first, later = encode(), statistics.median(encode() for _ in range(3))
            sentence(python, "arrowtok")  # which may need tables that the command does not
            (ours, memory), (theirs, _) = (sentence(python, engine) for engine in SENTENCE)
            return [first, first / imports, later, command("--help"), ours, ours / theirs, memory]

    # In the first round, Python compiles its own code and the files reach the page cache.
    _, *rounds = [[times(package) for package in packages.values()] for _ in range(repeats + 1)]
    heads = ["first run", "/ imports", "later runs", "--help", "sentence", "/ gigatoken", "its MiB"]
    print_row(["seconds"], heads)
    for name, own in zip(packages, zip(*rounds, strict=True), strict=True):
        print_row([name], map(statistics.median, zip(*own, strict=True)))


COMMANDS = [call, map_, scaling, startup]
