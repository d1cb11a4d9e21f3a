"""Conversations: arrowtok beside `map` with transformers' apply_chat_template."""

import itertools
import random
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click
import joblib

from benchmarks import inputs, scenarios

MODELS = ("smollm2", "llama-3", "qwen3", "gemma-3")
OURS = "arrowtok.tokenize"
ROW_MEGABYTES = 0.003  # more than a conversation takes


def conversations(paragraphs: Iterator[str], count: int, seed: int) -> list[list[dict[str, str]]]:
    """One to four exchanges, and in a third of them a system message."""
    chance, rows = random.Random(seed), []
    for _ in range(count):
        roles = ["system"] * (chance.random() < 1 / 3)
        roles += ["user", "assistant"] * chance.randint(1, 4)
        rows.append([{"role": role, "content": next(paragraphs)} for role in roles])
    return rows


def routes(source: str, jobs: int) -> dict[str, Callable[[Any], Any]]:
    """The peer makes no labels, which stock templates do not let it; arrowtok does."""
    from transformers import AutoTokenizer

    import arrowtok

    theirs = AutoTokenizer.from_pretrained(source)
    ours = arrowtok.load(theirs)  # AutoTokenizer may give other ids than tokenizer.json does

    def apply(batch: Any) -> dict[str, Any]:
        return {"input_ids": theirs.apply_chat_template(batch["messages"], return_dict=False)}

    # A given fingerprint spares the peer the hashing of its tokenizer.
    peer = {"remove_columns": "messages", "new_fingerprint": "peer"}
    return {
        OURS: lambda data: arrowtok.tokenize(data, ours, chat=True, remove_columns="messages"),
        "arrowtok map batched": lambda data: data.map(
            ours.encode_chat, batched=True, remove_columns="messages"
        ),
        "transformers map": lambda data: data.map(apply, **peer),
        "transformers map batched": lambda data: data.map(apply, batched=True, **peer),
        f"transformers map batched, {jobs} processes": lambda data: data.map(
            apply, batched=True, num_proc=jobs, **peer
        ),
    }


@click.command("chat")
@click.option("-t", "--tokenizer", "tokenizers", multiple=True, help="A name, folder or Hub id.")
@scenarios.corpus_option
@click.option("--rows", default=10_000, type=click.IntRange(1), help="In each round.")
@click.option("--repeats", default=3, type=click.IntRange(1), help="The median is reported.")
def command(tokenizers: tuple[str, ...], corpus: Path | None, rows: int, repeats: int) -> None:
    """Time conversations on every core, interleaved, with new text in each round."""
    import datasets

    datasets.disable_progress_bars()
    texts = inputs.read_texts(
        inputs.main_fixture(corpus), (repeats + 1) * rows * ROW_MEGABYTES
    ).to_pylist()
    lines = [line for text in texts for line in text.splitlines() if line]
    for name in tokenizers or (MODELS if inputs.SHARED.is_dir() else MODELS[:1]):
        folder = inputs.SHARED / "tokenizers" / name
        source = str(folder) if folder.is_dir() else inputs.HUB.get(name, name)
        runs, paragraphs = routes(source, joblib.cpu_count()), itertools.cycle(lines)
        seconds: dict[str, list[float]] = {route: [] for route in runs}
        for round in range(repeats + 1):
            messages = conversations(paragraphs, rows if round else 50, round)
            data = datasets.Dataset.from_dict({"messages": messages})
            ids = []
            for route, run in runs.items():
                started = time.perf_counter()
                result = run(data)
                if round:  # the first loads kernels and compiles templates
                    seconds[route].append(time.perf_counter() - started)
                ids.append(result.data.column("input_ids"))
            if not all(column.equals(ids[0]) for column in ids):
                raise click.ClickException(f"the routes give different ids for {name}")
        click.echo(f"{name}: {rows:,} conversations of {data.data.nbytes // rows:,} bytes")
        medians = {route: statistics.median(times) for route, times in seconds.items()}
        for route, median in medians.items():
            ratio = median / medians[OURS]
            click.echo(f"  {route:40}{rows / median:10,.0f} rows/s{ratio:7.1f} times the time")
