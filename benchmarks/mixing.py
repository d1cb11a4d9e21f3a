"""`arrowtok mix` beside a plain copy and datatrove's merger, from start to exit, synced."""

import importlib.util
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import click
import numpy as np

import arrowtok
from benchmarks import inputs, layouts
from benchmarks.files import has_ended
from benchmarks.report import print_row
from benchmarks.scenarios import corpus_option, repeats_option
from benchmarks.worker import ROOT

MERGER = """
import os, sys
from datatrove.pipeline.tokens.merger import DocumentTokenizerMerger
DocumentTokenizerMerger(*sys.argv[1:], "all", 100_000_000, seed=0, progress=False).run()
os.sync()
"""


def _measured(command: list, output: Path, ending: str) -> tuple[float, float, int]:
    """Seconds, the peak of memory that is not file cache in MiB, and the sum of the ids."""
    os.sync()
    started, peak = time.perf_counter(), 0
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL) as process:
        while not has_ended(process):
            with suppress(OSError, IndexError):  # it has just ended
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = max(peak, int(status.split("RssAnon:")[1].split()[0]))
        seconds = time.perf_counter() - started
    if process.returncode:
        raise click.ClickException(f"{command[:4]} ended with status {process.returncode}")
    total = sum(int(np.fromfile(file, np.uint16).sum()) for file in output.rglob(f"*{ending}"))
    shutil.rmtree(output)
    return seconds, peak / 1024, total


def _as_datatrove(folder: Path, target: Path) -> None:
    """Its files have the same layout."""
    target.mkdir()
    for file in folder.glob("*.bin"):
        (target / f"{file.stem}.ds").hardlink_to(file)
        (target / f"{file.stem}.ds.index").hardlink_to(file.with_suffix(".ends"))


def _made_distinct(folder: Path, target: Path) -> list[Path]:
    """Each row begins with its number, so that --dedup has no repeats to drop."""
    target.mkdir()
    rows = 0
    for number, file in enumerate(sorted(folder.glob("*.bin"))):
        ids, ends = np.fromfile(file, np.uint16), np.fromfile(file.with_suffix(".ends"), np.int64)
        starts = np.append(0, ends[:-1])[np.diff(ends, prepend=0) > 1]
        ids[starts], ids[starts + 1] = np.divmod(
            np.arange(rows, rows := rows + len(starts)), 50_000
        )
        ids.tofile(target / f"{number}.bin"), ends.tofile(target / f"{number}.ends")
    shutil.rmtree(folder)
    return sorted(target.glob("*.bin"))


@click.command("mix")
@corpus_option
@repeats_option
@click.option("--tokens", default="1B", help="The corpus is repeated to make so many.")
@click.option("--max-length", type=int, help="Cut the documents into rows this short.")
@click.option("--datatrove/--no-datatrove", default=bool(importlib.util.find_spec("datatrove")))
def command(
    corpus: Path | None, repeats: int, tokens: str, max_length: int | None, datatrove: bool
) -> None:
    """Shuffling flat ids of 16 bits into even shards, beside copying them and datatrove."""
    with tempfile.TemporaryDirectory(dir=inputs.cache()) as scratch:
        once, ids, theirs, output = (Path(scratch, n) for n in ("once", "ids", "ds", "output"))
        cut = {"max_length": max_length, "return_overflowing_tokens": True} if max_length else {}
        text, tokenizer = layouts.corpus(corpus, 1), inputs.tokenizer_file("gpt2")
        arrowtok.encode_files(text, once, tokenizer, format="bin", **cut)
        arrowtok.mix(once, ids, tokens=tokens, shuffle=False, format="bin")
        files = _made_distinct(ids, Path(scratch, "distinct"))
        made = arrowtok.mix(files, ids, tokenizer=tokenizer, shuffle=False, format="bin")
        shutil.rmtree(files[0].parent)
        _as_datatrove(ids, theirs)
        ours = "-m", "arrowtok", "mix", ids, "-o", output / "train", "--format", "bin", "-q"
        choosy = "--dedup", "--holdout", "0.01", "--holdout-output", output / "valid"
        runs = {
            "arrowtok": ([sys.executable, *ours], ".bin"),
            "--holdout --dedup": ([sys.executable, *ours, *choosy], ".bin"),
            "copy": (["sh", "-c", 'cp -r --reflink=never "$0" "$1" && sync', ids, output], ".bin"),
        }
        if datatrove:
            runs["datatrove"] = [sys.executable, "-c", MERGER, theirs, output], ".ds"
        rounds = [
            {name: _measured(own, output, ending) for name, (own, ending) in runs.items()}
            for _ in range(repeats)
        ]
    totals = {own[-1] for each in rounds for name, own in each.items() if "dedup" not in name}
    # Only rows of one id are not distinct.
    if len(totals) > 1 or rounds[0]["--holdout --dedup"][-1] < 0.999 * min(totals):
        raise click.ClickException(f"the ids differ: {rounds}")
    found = {name: statistics.median_low(each[name] for each in rounds) for name in runs}
    print_row(
        [f"{made.tokens:,} tokens", f"{made.rows_out:,} rows"], ["seconds", "own MiB", "over ours"]
    )
    for name, (seconds, peak, _) in found.items():
        print_row(["", name], [seconds, peak, seconds / found["arrowtok"][0]])
