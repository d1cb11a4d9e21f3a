"""How long each engine takes to load a tokenizer and give its first ids."""

import json
import statistics
import subprocess
import sys

import click

from benchmarks import inputs, worker
from benchmarks.engines import ENGINES, OURS, TOKENIZERS_1
from benchmarks.report import print_row
from benchmarks.scenarios import repeats_option


def milliseconds(python: str, engine: str, tokenizer: str) -> list[float] | None:
    """The first load in a new process, and a second one. None if the engine refuses."""
    script = f"from benchmarks.worker import load_twice; load_twice({engine!r}, {tokenizer!r})"
    done = subprocess.run([python, "-c", script], cwd=worker.ROOT, capture_output=True)
    return None if done.returncode else [1000 * taken for taken in json.loads(done.stdout)]


@click.command()
@click.option("-t", "--tokenizer", "tokenizers", multiple=True, help="Name, path or Hub id.")
@click.option("--tokenizers-1-python", help="The Python of an environment with tokenizers 1.0.")
@repeats_option
def load(tokenizers: tuple[str, ...], tokenizers_1_python: str | None, repeats: int) -> None:
    """Load time after `import`: the first in a process, and a later one, from disk again."""
    pythons = dict.fromkeys(ENGINES, sys.executable) | {TOKENIZERS_1: tokenizers_1_python}
    engines = {engine: python for engine, python in pythons.items() if python}
    print_row(["ms, first/later"], engines)
    for name in tokenizers or inputs.default_tokenizers():
        file = str(inputs.tokenizer_file(name))
        milliseconds(sys.executable, OURS, file)  # fills the table cache
        rounds = [[milliseconds(p, e, file) for e, p in engines.items()] for _ in range(repeats)]
        medians = (
            "/".join(f"{statistics.median(both):.0f}" for both in zip(*runs, strict=True))
            if all(runs)
            else "-"
            for runs in zip(*rounds, strict=True)
        )
        print_row([name], medians)
