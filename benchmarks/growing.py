"""Batches in memory over a gigabyte whose vocabulary keeps growing, on one core and on two.

Each contestant is a process. They take turns of TURN_ROWS rows, so drift falls on all alike.
"""

import importlib
import multiprocessing
import os
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from benchmarks import inputs, layouts
from benchmarks.engines import ENGINES, OURS
from benchmarks.matrix import checkout
from benchmarks.report import print_row
from benchmarks.scenarios import corpus_option
from benchmarks.worker import WARM_UP

TURN_ROWS, PEER = 10_000, "gigatoken"

_own: dict = {}


def _start(engine: str | Path, tokenizer: str, file: Path, cores: list[int]) -> None:
    """`engine` is a name, or a folder that holds another revision of arrowtok."""
    os.sched_setaffinity(0, cores)
    if isinstance(engine, Path):
        for name in [name for name in sys.modules if name.partition(".")[0] == "arrowtok"]:
            del sys.modules[name]
        sys.path.insert(0, str(engine))
        engine = OURS
    modules = [importlib.import_module(module) for module in ENGINES[engine].modules]
    _own["encode"] = ENGINES[engine].load(modules[0], tokenizer, len(cores)).encode
    _own["encode"](pa.array(WARM_UP * 300))
    _own["turns"] = pa.ipc.open_file(pa.OSFile(str(file)))


def _read(turn: int) -> None:
    _own["texts"] = _own["turns"].get_batch(turn)[0]


def _encode(rows: int) -> tuple[float, list[int]]:
    """The seconds, and a digest of each batch's ids."""
    texts, seconds, digests = _own["texts"], 0.0, []
    for first in range(0, len(texts), rows):
        started = time.perf_counter()
        ids = _own["encode"](texts[first : first + rows])
        seconds += time.perf_counter() - started
        digest = xxhash.xxh3_64(ids.flatten().to_numpy())
        digest.update(np.diff(ids.offsets.to_numpy()).astype(np.int64))
        digests.append(digest.intdigest())
        del ids
    return seconds, digests


def _in_turns(files: list[Path], folder: Path) -> None:
    column = pa.concat_tables(pq.read_table(file, columns=["text"]) for file in files)["text"]
    with pa.ipc.new_file(folder / "turns.arrow", pa.schema({"text": pa.string()})) as writer:
        for first in range(0, len(column), TURN_ROWS):
            texts = column[first : first + TURN_ROWS].drop_null().cast(pa.string())
            writer.write_table(pa.table({"text": texts.combine_chunks()}))


def _race(tokenizer: Path, file: Path, rows: int, peer: str | Path) -> dict[str, float]:
    """Seconds. Each of the "apart" pair encodes all the text, while the other does."""
    last, other = sorted(os.sched_getaffinity(0), reverse=True)[:2]
    teams = {
        "ours 1": [(OURS, [last])],
        "peer 1": [(peer, [last])],
        "ours 2": [(OURS, [last, other])],
        "peer 2": [(peer, [last, other])],
        "apart": [(OURS, [last]), (OURS, [other])],
    }
    totals, context = dict.fromkeys(teams, 0.0), multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        processes = {
            name: [
                stack.enter_context(
                    ProcessPoolExecutor(1, context, _start, (engine, str(tokenizer), file, cores))
                )
                for engine, cores in members
            ]
            for name, members in teams.items()
        }
        for turn in range(pa.ipc.open_file(file).num_record_batches):
            digests = []
            for name, team in processes.items():
                for process in team:
                    process.submit(_read, turn).result()
                results = [job.result() for job in [each.submit(_encode, rows) for each in team]]
                totals[name] += statistics.mean(seconds for seconds, _ in results) / len(team)
                digests += [own for _, own in results]
            if digests.count(digests[0]) != len(digests):
                raise click.ClickException(f"the ids differ in turn {turn}")
    return totals


@click.command("growing")
@click.option("-t", "--tokenizer", "tokenizers", multiple=True, default=["gpt2", "llama-3"])
@corpus_option
@click.option("--gigabytes", default=1.0, help="Of grown text.")
@click.option(
    "--rows", "sizes", type=int, multiple=True, default=[1000, 10_000], help="In a batch."
)
@click.option("--against", metavar="REVISION", help="The peer is arrowtok as it was then.")
def command(
    tokenizers: tuple[str, ...],
    corpus: Path | None,
    gigabytes: float,
    sizes: tuple[int, ...],
    against: str | None,
) -> None:
    """Batches in memory beside gigatoken, and two workers beside two separate processes."""
    files = layouts.corpus(corpus, gigabytes)
    (file,) = layouts.kept(layouts.name_for(files, "turns"), lambda to: _in_turns(files, to))
    columns = "seconds", "peer, 1 core", "peer, 2 cores", "2 workers", "2 processes"
    print_row(["", "rows"], columns)
    ratios, peer = [], checkout(against) if against else PEER
    for name, rows in ((name, rows) for name in tokenizers for rows in sizes):
        taken = _race(inputs.tokenizer_file(name), file, rows, peer)
        ratios += [taken[f"peer {cores}"] / taken[f"ours {cores}"] for cores in (1, 2)]
        gains = (taken["ours 1"] / taken[two] for two in ("ours 2", "apart"))
        print_row([name, f"{rows:,}"], [taken["ours 1"], *ratios[-2:], *gains])
    mean = statistics.geometric_mean(ratios)
    click.echo(f"against {against or PEER}: geometric mean {mean:.2f}, worst {min(ratios):.2f}")
