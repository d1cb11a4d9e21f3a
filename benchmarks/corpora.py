"""Time and peak memory of `arrowtok encode` on a small corpus and a large one."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click
import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import inputs
from benchmarks.report import print_row
from benchmarks.scenarios import corpus_option, tokenizer_option
from benchmarks.worker import ROOT

LAYOUTS = {
    "parquet": "in.parquet",
    "one-row-group": "in.parquet",
    "jsonl": "in.jsonl",
    "jsonl.gz": "in.jsonl.gz",
}
SOURCE_MEGABYTES = 64
POLL_SECONDS = 0.05


def repeated(texts: pa.StringArray, size: float) -> Iterator[pa.StringArray]:
    """The same buffers again and again, so that a large file needs little memory to write."""
    yield from itertools.repeat(texts, int(size // texts.nbytes))
    yield inputs.first_megabytes(texts, size % texts.nbytes / 1e6)


def write_corpus(file: Path, layout: str, texts: pa.StringArray, size: float) -> None:
    if file.suffix == ".parquet":
        table = pa.table({"text": pa.chunked_array(repeated(texts, size))})
        rows = len(table) if layout == "one-row-group" else len(texts)
        pq.write_table(table, file, row_group_size=rows, use_dictionary=False)
        return
    with pa.output_stream(file) as stream:  # compressed if its name says so
        for piece in repeated(texts, size):
            stream.write(msgspec.json.Encoder().encode_lines(pa.table({"text": piece}).to_pylist()))


def peaks(pid: int) -> dict[int, float]:
    """The most memory that the process and each of its children has held, in MiB."""
    found = {}
    with suppress(OSError, IndexError):  # it has just ended
        found[pid] = (
            int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
        )
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                found |= peaks(int(child))
    return found


def measure(file: Path, flags: list[str]) -> list[float]:
    """Seconds from start to exit, MB of text a second, and the peak of the largest process."""
    output = file.with_name("out")
    arguments = [sys.executable, "-m", "arrowtok", "encode", file, "-o", output, "-q", "--json"]
    started, memory = time.perf_counter(), {}
    with subprocess.Popen([*arguments, *flags], stdout=subprocess.PIPE, cwd=ROOT) as process:
        while process.poll() is None:
            memory |= peaks(process.pid)
            time.sleep(POLL_SECONDS)
        seconds, summary = time.perf_counter() - started, process.communicate()[0]
    if process.returncode:
        raise click.ClickException(f"arrowtok encode ended with status {process.returncode}")
    shutil.rmtree(output)
    return [seconds, json.loads(summary)["text_bytes"] / 1e6 / seconds, max(memory.values())]


@click.command("corpora")
@tokenizer_option
@corpus_option
@click.option("--gigabytes", "sizes", type=float, multiple=True, default=[0.5, 5], help="Of text.")
@click.option("--layout", "layouts", type=click.Choice(list(LAYOUTS)), multiple=True)
@click.option("-j", "--jobs", type=int, multiple=True, default=[1, 2])
@click.option("--backend", default="auto")
@click.option("--folder", type=click.Path(exists=True), help="For the files, which are removed.")
def command(
    tokenizer: Path,
    corpus: Path | None,
    sizes: tuple[float, ...],
    layouts: tuple[str, ...],
    jobs: tuple[int, ...],
    backend: str,
    folder: str | None,
) -> None:
    """Time and peak memory of `arrowtok encode` into a folder, by the corpus's size. Needs Linux.

    The text repeats every 64 MB, so the speeds show how the command scales, not a fresh text's.
    """
    texts = inputs.read_texts(inputs.main_fixture(corpus), SOURCE_MEGABYTES)
    flags = ["-t", str(tokenizer), "--backend", backend]
    print_row(["layout", "GB, workers"], ["seconds", "MB/s", "peak MiB"])
    with tempfile.TemporaryDirectory(dir=folder or inputs.cache()) as scratch:
        for layout in layouts or LAYOUTS:
            file = Path(scratch, LAYOUTS[layout]).absolute()
            write_corpus(file, layout, texts, 1e6)
            measure(file, flags)  # compiles what is not yet on disk
            for size in sizes:
                write_corpus(file, layout, texts, size * 1e9)
                os.sync()  # or the run's own syncs would wait for the input
                for count in jobs:
                    print_row([layout, f"{size:g}, {count}"], measure(file, [*flags, f"-j{count}"]))
            file.unlink()
