"""Where arrowtok's time goes, stage by stage."""

import cProfile
import pstats
from pathlib import Path

import click

import arrowtok
from benchmarks import inputs, trials
from benchmarks.report import print_row
from benchmarks.scenarios import corpus_option
from benchmarks.worker import BATCH_ROWS, WARM_UP, megabytes_of

# Kernels by module, or else by name. The rest of them belong to the model.
KERNELS = {
    "validate": "utf8",
    "added tokens": "added_tokens",
    "normalize": "normalizing sentencepiece_rules",
    "split": "automaton_walk bitmaps classes edges markers positions sets split_rules "
    "cut_around_words",
    "cache": "emit piece_cache",
}
STAGES = [*KERNELS, "merge", "Python"]


def stage_of(file: str, function: str) -> str:
    _, is_kernel, module = Path(file).with_suffix("").as_posix().rpartition("arrowtok/kernels/")
    names = {module.partition("/")[0], function}
    found = (stage for stage, kernels in KERNELS.items() if names & set(kernels.split()))
    return next(found, "merge") if is_kernel else "Python"


def stage_times(tokenizer: str, fixture: str, megabytes: float) -> list[float]:
    """Milliseconds for each megabyte. Numba reports calls of kernels to the profiler."""
    encode, texts = arrowtok.load(tokenizer).encode, inputs.read_texts(Path(fixture), megabytes)
    encode(WARM_UP)
    with cProfile.Profile() as profile:
        for first in range(0, len(texts), BATCH_ROWS):
            encode(texts[first : first + BATCH_ROWS], n_jobs=1)
    times = dict.fromkeys(STAGES, 0.0)
    for (file, _, function), (_, _, own_seconds, *_) in pstats.Stats(profile).stats.items():
        times[stage_of(file, function)] += 1000 * own_seconds / megabytes_of(texts)
    return list(times.values())


@click.command()
@click.option("-t", "--tokenizer", "tokenizers", multiple=True, default=["gpt2"])
@click.option("-f", "--fixture", "fixtures", multiple=True, help="Default: every one.")
@corpus_option
@click.option("--megabytes", default=16.0)
def stages(
    tokenizers: tuple[str, ...], fixtures: tuple[str, ...], corpus: Path | None, megabytes: float
) -> None:
    """arrowtok's time for each stage, on one core and unseen text."""
    files = inputs.fixture_files(corpus)
    if unknown := set(fixtures) - files.keys():
        raise click.UsageError(f"no fixture {', '.join(unknown)}; there are {', '.join(files)}")
    print_row(["ms/MB", ""], STAGES)
    for name in tokenizers:
        for fixture in fixtures or files:
            arguments = inputs.tokenizer_file(name), files[fixture], megabytes
            print_row([name, fixture], trials.fresh(stage_times, *arguments))
