"""The command line: the matrix by default, and one subcommand for each other question."""

import importlib.util
import sys
from pathlib import Path

import click

from benchmarks import (
    auto,
    calls,
    chat,
    chunks,
    features,
    files,
    growing,
    inputs,
    matrix,
    mixing,
    packing,
    report,
    samples,
    scenarios,
    stress,
    training,
    udfs,
)
from benchmarks.engines import ENGINES, OURS, TOKENIZERS_1
from benchmarks.loading import load

FULL_MEGABYTES, QUICK_MEGABYTES = 50, 2
QUICK_FIXTURES = ("eng_Latn", "code_mixed", "rus_Cyrl", "cmn_Hani")
OTHER_COMMANDS = [
    module.command
    for module in (
        auto,
        chat,
        chunks,
        features,
        files,
        growing,
        mixing,
        packing,
        samples,
        training,
        udfs,
    )
]


@click.group(
    invoke_without_command=True,
    commands=[
        *scenarios.COMMANDS,
        *stress.COMMANDS,
        *calls.COMMANDS,
        load,
        *OTHER_COMMANDS,
    ],
    context_settings={"show_default": True},
)
@click.option("-t", "--tokenizer", "tokenizers", multiple=True, help="Name, path or Hub id.")
@click.option("-f", "--fixture", "fixtures", multiple=True, help="A file's name, without .parquet.")
@click.option("-e", "--engine", "engines", multiple=True, type=click.Choice(list(ENGINES)))
@scenarios.corpus_option
@click.option("--megabytes", type=float, help=f"Of each fixture.  [default: {FULL_MEGABYTES}]")
@click.option("--quick", is_flag=True, help=f"{QUICK_MEGABYTES} MB each of four fixtures.")
@click.option("--repeats", default=1, type=click.IntRange(1), help="The median is reported.")
@click.option("--reload", is_flag=True, help="Import and load again for every measurement.")
@click.option("--tokenizers-1-python", help="The Python of an environment with tokenizers 1.0.")
@click.option("--commit", metavar="REVISION", help="Measure this, not the working tree.")
@click.option("--against", metavar="REVISION", help="Compare with this, not with the peers.")
@click.option("--prepare", is_flag=True, help="Only run the reference and fill the caches.")
@click.option("-o", "--output", default="build/matrix", type=Path, help="Gets .json and .png.")
def main(
    tokenizers: tuple[str, ...],
    fixtures: tuple[str, ...],
    engines: tuple[str, ...],
    corpus: Path | None,
    megabytes: float | None,
    quick: bool,
    repeats: int,
    reload: bool,
    tokenizers_1_python: str | None,
    commit: str | None,
    against: str | None,
    prepare: bool,
    output: Path,
) -> None:
    """Time arrowtok beside its peers on one core, for each tokenizer and fixture.

    -t, -f and -e may be repeated. The exit status is 1 if arrowtok fails or is wrong in any cell.
    """
    if click.get_current_context().invoked_subcommand:
        return
    if quick and not fixtures:
        fixtures = tuple(name for name in inputs.fixture_files(corpus) if name in QUICK_FIXTURES)
    megabytes = megabytes or (QUICK_MEGABYTES if quick else FULL_MEGABYTES)
    cells = inputs.cells(tokenizers, fixtures, corpus, megabytes)
    if prepare:
        return matrix.prepare(cells)
    if TOKENIZERS_1 in engines and not tokenizers_1_python:
        raise click.UsageError(f"{TOKENIZERS_1} needs --tokenizers-1-python")
    if not engines and not against:
        engines = tuple(name for name in ENGINES if tokenizers_1_python or name != TOKENIZERS_1)
    subject = f"{OURS}@{commit}" if commit else OURS
    names = [subject, *(name for name in engines if name != OURS)]
    names += [f"{OURS}@{against}"] if against else []

    report.print_row(["encode/decode MB/s", ""], [*names, "ratio"])
    records = []
    for record in matrix.run(cells, names, repeats, reload, tokenizers_1_python or sys.executable):
        report.print_record(record, subject)
        records.append(record)
        report.write_json(output.with_suffix(".json"), records)  # an interrupted run keeps these
    report.print_summary(records, subject)
    if importlib.util.find_spec("matplotlib"):
        report.write_heat_map(output.with_suffix(".png"), records, subject)
    else:
        click.echo('no heat map without matplotlib: pip install ".[bench]"', err=True)
    if not all(record["engines"][subject].get("decode_exact") for record in records):
        raise click.ClickException(f"{subject} failed, or differs from the reference")


if __name__ == "__main__":
    main()
