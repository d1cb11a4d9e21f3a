"""What `arrowtok.stats` costs beyond encoding."""

import functools
from pathlib import Path

import click
import numpy as np
import pyarrow as pa

import arrowtok
from benchmarks import inputs, trials
from benchmarks.report import print_row
from benchmarks.scenarios import corpus_option

GROUPS = 20


def seconds_for(task: str, tokenizer: str, fixture: str, megabytes: float) -> float:
    """One pass over text that the tokenizer has not seen."""
    tok, texts = arrowtok.load(tokenizer), inputs.read_texts(Path(fixture), megabytes)
    run = {
        "encode": lambda table: tok.encode(table["text"]),
        "stats": lambda table: arrowtok.stats(table, tok),
        "grouped": lambda table: arrowtok.stats(table, tok, group_by="group"),
    }[task]
    run(_with_groups(trials.POOL_WARM_UP))
    return trials.seconds(run, _with_groups(texts))


def _with_groups(texts: pa.Array) -> pa.Table:
    groups = np.random.default_rng(0).integers(GROUPS, size=len(texts)).astype(str)
    return pa.table({"text": texts, "group": groups})


@click.command("stats")
@click.option("-t", "--tokenizer", "tokenizers", multiple=True, default=["gpt2"])
@click.option("-f", "--fixture", "fixtures", multiple=True, help="Default: the English one.")
@corpus_option
@click.option("--megabytes", default=50.0)
@click.option("--cores", default=1)
@click.option("--repeats", default=3)
def command(
    tokenizers: tuple[str, ...],
    fixtures: tuple[str, ...],
    corpus: Path | None,
    megabytes: float,
    cores: int,
    repeats: int,
) -> None:
    """The time of arrowtok.stats over that of tok.encode, on unseen text."""
    files = inputs.fixture_files(corpus)
    if unknown := set(fixtures) - files.keys():
        raise click.BadParameter(f"{', '.join(unknown)}: choose from {', '.join(files)}")
    print_row(["", ""], ["encode, ms", "stats, times", f"{GROUPS} groups"])
    for name in tokenizers:
        for file in [files[fixture] for fixture in fixtures] or [inputs.main_fixture(corpus)]:
            given = inputs.tokenizer_file(name), file, megabytes
            measurements = [
                functools.partial(trials.fresh, seconds_for, task, *given, cores=cores)
                for task in ("stats", "grouped", "encode")
            ]
            plain, grouped, encode = trials.interleaved(repeats, *measurements)
            print_row([name, file.stem], [1000 * encode, plain / encode, grouped / encode])
