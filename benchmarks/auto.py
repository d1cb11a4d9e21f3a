"""`arrowtok.AutoTokenizer`, and a Tokenizer's own call, against `transformers.AutoTokenizer`."""

import importlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import pyarrow as pa

import arrowtok
from benchmarks import inputs
from benchmarks.calls import in_turns, sentences_of
from benchmarks.report import print_row
from benchmarks.scenarios import CALLED, corpus_option, repeats_option
from benchmarks.trials import POOL_WARM_UP, fresh, interleaved, seconds
from benchmarks.worker import megabytes_of

LIBRARIES = "arrowtok", "transformers"
BATCH_SENTENCES = 32


def loaded(library: str, name: str) -> Any:
    tok = importlib.import_module(library).AutoTokenizer.from_pretrained(name)
    tok.pad_token = tok.pad_token or tok.eos_token
    return tok


def map_speed(library: str, name: str, fixture: str, megabytes: float) -> float:
    """As a script writes it, so the time includes hashing the tokenizer."""
    import datasets

    datasets.disable_progress_bars()
    tok, texts = loaded(library, name), inputs.read_texts(Path(fixture), megabytes)

    def mapped(dataset: Any) -> None:
        dataset.map(lambda batch: tok(batch["text"], truncation=True), batched=True)

    warm_up, dataset = (datasets.Dataset(pa.table({"text": t})) for t in (POOL_WARM_UP, texts))
    mapped(warm_up)
    return megabytes_of(texts) / seconds(mapped, dataset)


def microseconds(name: str, fixture: str) -> dict[str, list[float]]:
    """Ours and theirs, for each use. Every column of a result is read."""
    ours, theirs = (loaded(library, name) for library in LIBRARIES)
    own, sentences = arrowtok.load(name), sentences_of(fixture)
    starts = range(0, len(sentences), BATCH_SENTENCES)
    batches = [sentences[start : start + BATCH_SENTENCES] for start in starts]
    ids = loaded("transformers", name)(sentences, verbose=False)["input_ids"]
    rows = [ids[start : start + BATCH_SENTENCES] for start in starts]

    def compared(tok: Any, use: Callable[[Any, Any], Any], items: list[Any]) -> list[float]:
        calls = partial(use, tok), partial(use, theirs)
        calls[0](items[-1])
        taken = in_turns(calls, items)
        if any(calls[0](item) != calls[1](item) for item in items[::10]):
            raise click.ClickException("the results differ")
        return taken

    def padded(tok: Any, texts: list[str]) -> Any:
        return dict(tok(texts, padding=True, truncation=True))

    # Single sentences come first: a backend remembers words, and only theirs sees the batches.
    return {
        "one sentence": compared(ours, lambda tok, text: dict(tok(text)), sentences),
        "32, padded": compared(ours, padded, batches),
        "batch_decode": compared(ours, lambda tok, rows: tok.batch_decode(rows), rows),
        "Tokenizer: one": compared(own, lambda tok, text: dict(tok(text)), sentences),
        "Tokenizer: decode": compared(own, lambda tok, row: tok.decode(row), ids),
    }


@click.command("auto")
@click.option("-t", "--tokenizer", "names", multiple=True, default=CALLED, help="Folder or Hub id.")
@corpus_option
@repeats_option
@click.option("--megabytes", default=50.0, help="For map.")
def command(names: tuple[str, ...], corpus: Path | None, repeats: int, megabytes: float) -> None:
    """A changed import against transformers, on one core: map in MB/s, and calls in µs."""
    fixture = inputs.main_fixture(corpus)
    print_row(["", ""], [*LIBRARIES, "times as fast"])
    for name in names:
        title = name.rpartition("/")[2]
        trials = (partial(fresh, map_speed, each, name, fixture, megabytes) for each in LIBRARIES)
        ours, theirs = interleaved(repeats, *trials)
        print_row([title, "map"], [ours, theirs, ours / theirs])
        for use, (ours, theirs) in fresh(microseconds, name, fixture).items():
            print_row([title, use], [ours, theirs, theirs / ours])
