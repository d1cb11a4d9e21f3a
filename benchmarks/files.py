"""The headline: files to ids on every core, from start to exit, beside a script around a peer."""

import importlib.util
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xxhash

import arrowtok
from benchmarks import inputs, layouts, scripts
from benchmarks.matrix import checkout
from benchmarks.report import print_row
from benchmarks.scenarios import corpus_option, repeats_option
from benchmarks.worker import ROOT

POLL_SECONDS = 0.05
# The layout of the input, and the format of the output. The first four make the headline.
JOBS = {
    "parquet": ("parquet", "bin"),
    "jsonl": ("jsonl", "bin"),
    "text": ("text", "bin"),
    "parquet to parquet": ("parquet", "parquet"),
    "jsonl.gz": ("jsonl.gz", "bin"),
    "jsonl.zst": ("jsonl.zst", "bin"),
    "wide parquet": ("wide parquet", "parquet"),  # only arrowtok writes the other columns too
    "nested jsonl.gz": ("nested jsonl.gz", "bin"),
    "nested jsonl.zst": ("nested jsonl.zst", "bin"),
    "one jsonl": ("one jsonl", "bin"),
}
SHAPES = {name: (name, "bin") for name in ("short parquet", "short csv", "tiny jsonl")}
HEADLINE = list(JOBS)[:4]


class Measured(NamedTuple):
    seconds: float
    peak: float  # in MiB: the sum of the peaks of all its processes
    digest: str  # of the ids


class Job(NamedTuple):
    files: list[Path]
    tokenizer: Path
    format: str
    output: Path

    @property
    def dtype(self) -> str:
        return "uint16" if arrowtok.load(self.tokenizer).vocab_size <= 1 << 16 else "int32"

    def ours(self, package: Path, *flags: str) -> Measured:
        folder = self.files[0].parent
        names = [folder] if len(self.files) == len(list(folder.iterdir())) else self.files
        flags += ("-o", self.output, "-t", self.tokenizer, "--format", self.format, "-q")
        flags += ("--separator", scripts.SEPARATOR) * (self.files[0].suffix == ".txt")
        return self._run(
            ["-m", "arrowtok", "encode", *names, "--no-special-tokens", *flags], package
        )

    def script(self, name: str) -> Measured:
        settings = self.tokenizer, self.dtype, self.format, self.output
        return self._run(["-P", scripts.__file__, name, *settings, *self.files], ROOT)

    def _run(self, arguments: list, folder: Path) -> Measured:
        for file in self.files:  # some systems drop idle pages, which only the first run would miss
            with file.open("rb") as content:
                while content.read(1 << 20):
                    pass
        seconds, peak = run_process(arguments, folder)
        digest = self._digest()
        shutil.rmtree(self.output, ignore_errors=True)
        return Measured(seconds, peak, digest)

    def _digest(self) -> str:
        digest = xxhash.xxh3_128()
        for file in sorted(self.output.glob(f"*.{self.format}")):
            if self.format == "bin":
                digest.update(np.fromfile(file, np.uint8))
                continue
            for batch in pq.ParquetFile(file).iter_batches(4096, columns=["input_ids"]):
                digest.update(pc.list_flatten(batch[0]).to_numpy())
        return digest.hexdigest()


def run_process(arguments: list, folder: Path) -> tuple[float, float]:
    """Runs Python to its exit. Returns the seconds, and the peak MiB of all its processes."""
    os.sync()  # or its own syncs would wait for earlier writes
    started, memory = time.perf_counter(), {}
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        while not has_ended(process):
            memory |= _peaks(process.pid)
        seconds = time.perf_counter() - started
    if process.returncode:
        raise click.ClickException(f"{arguments[:3]} ended with status {process.returncode}")
    return seconds, sum(memory.values())


def has_ended(process: subprocess.Popen) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(POLL_SECONDS)
    return process.returncode is not None


def _peaks(pid: int) -> dict[int, float]:
    """The most memory that the process and each of its children has held, in MiB."""
    found = {}
    with suppress(OSError, IndexError):  # it has just ended
        status = Path(f"/proc/{pid}/status").read_text()
        found[pid] = int(status.split("VmHWM:")[1].split()[0]) / 1024
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                found |= _peaks(int(child))
    return found


def in_turn(repeats: int, runs: dict[str, Callable[[], Measured]]) -> dict[str, Measured]:
    """The median of each. All but the floor must give the same ids."""
    rounds = [{name: run() for name, run in runs.items()} for _ in range(repeats)]
    if len({own.digest for each in rounds for name, own in each.items() if name != "floor"}) > 1:
        raise click.ClickException(f"the ids differ: {rounds}")
    return {name: statistics.median_low(each[name] for each in rounds) for name in runs}


@click.command("files")
@click.option("-t", "--tokenizer", "tokenizers", multiple=True, default=["gpt2", "llama-3"])
@corpus_option
@repeats_option
@click.option("--gigabytes", "sizes", type=float, multiple=True, default=[1], help="Of grown text.")
@click.option("--job", "jobs", type=click.Choice([*JOBS, *SHAPES]), multiple=True, default=[*JOBS])
@click.option(
    "--script", "others", type=click.Choice(["gigatoken", "floor", "none"]), multiple=True
)
@click.option("--against", metavar="REVISION", help="Also time arrowtok as it was then.")
@click.option("--backend", "backends", multiple=True, help="Also time arrowtok with this one.")
def command(
    tokenizers: tuple[str, ...],
    corpus: Path | None,
    repeats: int,
    sizes: tuple[float, ...],
    jobs: tuple[str, ...],
    others: tuple[str, ...],
    against: str | None,
    backends: tuple[str, ...],
) -> None:
    """Files to synced ids, from start to exit. Each ratio is another's time over arrowtok's."""
    packages = {"arrowtok": ROOT} | ({against: checkout(against)} if against else {})
    peers = [name for name in others or ("gigatoken", "floor") if name != "none"]
    columns = [*packages, *backends, *peers][1:]
    print_row(["", ""], ["seconds", "peak MiB", *columns])
    ratios = []
    with tempfile.TemporaryDirectory(dir=inputs.cache()) as scratch:
        for size, name in ((size, name) for size in sizes for name in tokenizers):
            files, tokenizer = layouts.corpus(corpus, size), inputs.tokenizer_file(name)
            for title in jobs:
                layout, format = (JOBS | SHAPES)[title]
                job = Job(layouts.converted(files, layout), tokenizer, format, Path(scratch, "ids"))
                runs = {own: partial(job.ours, package) for own, package in packages.items()}
                runs |= {own: partial(job.ours, ROOT, "--backend", own) for own in backends}
                runs |= {own: partial(job.script, own) for own in peers if title in JOBS}
                for package in packages.values():  # so that nothing is left to compile
                    job._replace(files=job.files[:1]).ours(package, "--dry-run")
                found = in_turn(repeats, runs)
                seconds, peak, _ = found.pop("arrowtok")
                theirs = {own: measured.seconds / seconds for own, measured in found.items()}
                print_row([f"{name}, {size:g} GB", title], [seconds, peak, *theirs.values()])
                ratios += (
                    [theirs["gigatoken"]] if title in HEADLINE and "gigatoken" in theirs else []
                )
            if not others and importlib.util.find_spec("datatrove"):
                _beside_datatrove(Job(files, tokenizer, "bin", Path(scratch, "ids")), name)
    if ratios:
        mean = statistics.geometric_mean(ratios)
        click.echo(
            f"headline against gigatoken: geometric mean {mean:.2f}, worst {min(ratios):.2f}"
        )


def _beside_datatrove(job: Job, name: str) -> None:
    """It takes minutes for a gigabyte, so both get one file for each core, and one turn."""
    job = job._replace(files=job.files[: len(os.sched_getaffinity(0))])
    runs = {"ours": partial(job.ours, ROOT), "datatrove": partial(job.script, "datatrove")}
    ours, theirs = in_turn(1, runs).values()
    title = f"{len(job.files)} files, datatrove"
    print_row([name, title], [ours.seconds, ours.peak, theirs.seconds / ours.seconds])
