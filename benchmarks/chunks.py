"""`tok.chunk` beside the chunkers that people use, on one core."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import pyarrow as pa

import arrowtok
from benchmarks import inputs, trials
from benchmarks.report import print_row
from benchmarks.scenarios import corpus_option, repeats_option
from benchmarks.worker import megabytes_of

PEERS = "semchunk", "semantic-text-splitter", "chonkie"
LENGTHS = 1, 4, 16  # MB in one document
WARM_UP = ["Zebras don't quiz 12 jackdaws. ζέβρα 얼룩말.\n\n" * 200]


def _chunker(engine: str, file: str, limit: int) -> Callable[[list[str]], Any]:
    """Each peer counts with `tokenizers`, by the route that its own documentation gives."""
    if engine == "arrowtok":
        return partial(arrowtok.load(file).chunk, max_tokens=limit)
    import tokenizers

    reference = tokenizers.Tokenizer.from_file(file)
    reference.no_truncation()
    if engine == "semchunk":
        import semchunk

        return semchunk.chunkerify(reference, limit)
    if engine == "chonkie":
        import chonkie

        chunker = chonkie.RecursiveChunker(reference, limit)
        return lambda texts: [[each.text for each in chunker.chunk(text)] for text in texts]
    import semantic_text_splitter

    splitter = semantic_text_splitter.TextSplitter.from_huggingface_tokenizer(reference, limit)
    return splitter.chunk_all


def measured(engine: str, file: str, fixture: str, megabytes: float, limit: int) -> list[float]:
    """MB/s, how full the chunks are, and the share that is over the limit."""
    chunk, texts = _chunker(engine, file, limit), inputs.read_texts(Path(fixture), megabytes)
    rows, results = texts.to_pylist(), []
    chunk(WARM_UP)
    seconds = trials.seconds(lambda: results.append(chunk(rows)))
    [found] = results
    chunks = found["text"] if engine == "arrowtok" else [each for row in found for each in row]
    tokens = np.asarray(arrowtok.load(file).count(chunks))
    return [megabytes_of(texts) / seconds, tokens.mean() / limit, float((tokens > limit).mean())]


def one_document(file: str, fixture: str, megabytes: float, limit: int) -> float:
    """MB/s."""
    chunk, texts = _chunker("arrowtok", file, limit), inputs.read_texts(Path(fixture), megabytes)
    document = pa.array(["\n\n".join(texts.to_pylist())])
    chunk(WARM_UP)
    return megabytes_of(document) / trials.seconds(chunk, document)


@click.command("chunks")
@click.option("-t", "--tokenizer", "names", multiple=True, default=["gpt2", "bert-base-uncased"])
@click.option("-f", "--fixture", "fixtures", multiple=True, help="Default: the English one.")
@corpus_option
@repeats_option
@click.option("--megabytes", default=3.0)
@click.option("--max-tokens", "limit", default=256)
def command(
    names: tuple[str, ...],
    fixtures: tuple[str, ...],
    corpus: Path | None,
    repeats: int,
    megabytes: float,
    limit: int,
) -> None:
    """Speed and fill of chunks beside three peers, and speed on ever longer documents."""
    files = [inputs.fixture_files(corpus)[name] for name in fixtures] or [
        inputs.main_fixture(corpus)
    ]
    for name, fixture in ((name, fixture) for name in names for fixture in files):
        given, engines = (inputs.tokenizer_file(name), fixture), ["arrowtok", *PEERS]
        trials.fresh(measured, "arrowtok", *given, megabytes, limit)  # so that nothing compiles
        rounds = [
            [trials.fresh(measured, engine, *given, megabytes, limit) for engine in engines]
            for _ in range(repeats)
        ]
        found = np.median(rounds, axis=0)
        print_row([name, fixture.stem], ["MB/s", "fill", "over the limit", "ours over it"])
        for engine, figures in zip(engines, found.tolist(), strict=True):
            print_row(["", engine], [*figures, found[0, 0] / figures[0]])
        runs = (partial(trials.fresh, one_document, *given, length, limit) for length in LENGTHS)
        print_row(["", f"one of {LENGTHS} MB"], trials.interleaved(repeats, *runs))
