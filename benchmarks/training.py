"""Training a vocabulary on every core, from start to exit, beside gigabpe."""

import json
import tempfile
from functools import partial
from pathlib import Path

import click
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from benchmarks import inputs, layouts
from benchmarks.files import Measured, in_turn, run_process
from benchmarks.report import print_row
from benchmarks.scenarios import corpus_option, repeats_option
from benchmarks.worker import ROOT

PEER = """
import gigabpe, json, sys
output, size, *files = sys.argv[1:]
vocab, merges = gigabpe.train_bpe(files, vocab_size=int(size), pretokenizer="bytelevel")
json.dump({"model": {"vocab": vocab, "merges": merges}}, open(output, "w"))
"""


def write_lines(files: list[Path], folder: Path) -> None:
    """gigabpe reads only text, a line at a time. arrowtok gets the same lines as Parquet rows."""
    for number, file in enumerate(files):
        texts = pq.read_table(file, columns=["text"])["text"].drop_null().to_pylist()
        lines = [
            f"{line}\n" for text in texts for line in text.replace("<|endoftext|>", "").split("\n")
        ]
        (folder / f"{number}.txt").write_bytes("".join(lines).encode())
        pq.write_table(pa.table({"text": lines}), folder / f"{number}.parquet")


def measure(arguments: list, result: Path, vocab_size: int) -> Measured:
    """gigabpe leaves unseen bytes out of its alphabet, and so makes a few more merges."""
    seconds, peak = run_process(arguments, ROOT)
    merges = json.loads(result.read_bytes())["model"]["merges"][: vocab_size - 256]
    return Measured(seconds, peak, xxhash.xxh3_64_hexdigest(json.dumps(merges).encode()))


@click.command("train")
@corpus_option
@repeats_option
@click.option("--gigabytes", "sizes", type=float, multiple=True, default=[1], help="Of grown text.")
@click.option("--vocab-size", default=32768)
@click.option("--peer/--no-peer", default=True)
def command(
    corpus: Path | None, repeats: int, sizes: tuple[float, ...], vocab_size: int, peer: bool
) -> None:
    """GPT-2's pattern, on the fixtures and on grown English. The merges must equal gigabpe's."""
    corpora = {"fixtures": [*inputs.fixture_files(corpus).values()]}
    corpora |= {} if corpus else {f"{size:g} GB": layouts.corpus(None, size) for size in sizes}
    print_row([""], ["seconds", "peak MiB", "gigabpe MiB", "speedup"])
    for name, files in corpora.items():
        if peer:
            files = layouts.kept(layouts.name_for(files, "lines"), partial(write_lines, files))
        with tempfile.TemporaryDirectory() as folder:
            ours = ["-m", "arrowtok", "train", *(f for f in files if f.suffix == ".parquet"), "-q"]
            ours += ["-o", folder, "--overwrite", "--like", inputs.tokenizer_file("gpt2")]
            ours += ["--vocab-size", str(vocab_size + 1)]  # with its one special token
            runs = {"ours": partial(measure, ours, Path(folder, "tokenizer.json"), vocab_size)}
            if peer:
                result, texts = Path(folder, "peer.json"), [f for f in files if f.suffix == ".txt"]
                runs["peer"] = partial(
                    measure, ["-c", PEER, result, str(vocab_size), *texts], result, vocab_size
                )
            found = in_turn(repeats, runs)
        seconds, peak, _ = found["ours"]
        theirs = [found["peer"].peak, found["peer"].seconds / seconds] if peer else []
        print_row([name], [seconds, peak, *theirs])
