"""Every engine on every cell, interleaved, with its output checked against the reference's."""

import contextlib
import hashlib
import io
import itertools
import json
import statistics
import subprocess
import sys
import tarfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import click

from benchmarks import inputs, worker
from benchmarks.engines import OURS, REFERENCE, TOKENIZERS_1
from benchmarks.inputs import Cell
from benchmarks.worker import Figures, megabytes_of

REFERENCE_MEGABYTES = 0.1  # it is slow and its speed hardly depends on the amount of text


def checkout(revision: str) -> Path:
    """A folder that holds the package as it was at a git revision."""

    def git(*arguments: str) -> bytes:
        done = subprocess.run(["git", *arguments], cwd=worker.ROOT, capture_output=True)
        if done.returncode:
            raise click.ClickException(done.stderr.decode().strip())
        return done.stdout

    tree = git("rev-parse", f"{revision}:arrowtok").decode().strip()
    with tarfile.open(fileobj=io.BytesIO(git("archive", "--prefix=arrowtok/", tree))) as archive:
        archive.extractall(inputs.cache() / tree, filter="data")
    return inputs.cache() / tree


def expected_digests(tokenizer: Path, fixtures: Sequence[Path]) -> list[Figures]:
    """What the reference gives, worked out once and kept on disk."""
    files = [inputs.cache() / f"{inputs.digest_of(tokenizer)}-{f.stem}.json" for f in fixtures]
    missing = {file: f for file, f in zip(files, fixtures, strict=True) if not file.exists()}
    if missing:
        click.echo(f"running the reference on {len(missing)} fixtures, once", err=True)
        with worker.started(REFERENCE, tokenizer) as ask:
            for file, fixture in missing.items():
                if "error" in (figures := ask(fixture)):
                    raise click.ClickException(f"the reference failed: {figures['error']}")
                file.write_text(json.dumps(figures))
    return [json.loads(file.read_text()) for file in files]


def by_tokenizer_file(cells: Iterable[Cell]) -> Iterator[tuple[Path, list[Cell]]]:
    for file, group in itertools.groupby(cells, lambda cell: cell.tokenizer_file):
        yield file, list(group)


def fill_caches(tokenizer: Path, fixtures: Sequence[Path], folder: Path) -> None:
    """Has arrowtok make, once for each version of its source, all that these fixtures need."""
    files = [tokenizer, *sorted((folder / "arrowtok").rglob("*.py"))]
    key = repr([*map(inputs.digest_of, files), *fixtures])
    record = inputs.cache() / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.compiled"
    if not record.exists():
        with worker.started(OURS, tokenizer, checkout=folder) as ask:
            if all("error" not in ask(fixture) for fixture in fixtures):
                record.touch()


def prepare(cells: Iterable[Cell]) -> None:
    for file, group in by_tokenizer_file(cells):
        fixtures = [inputs.stored(cell.texts) for cell in group]
        expected_digests(file, fixtures)
        fill_caches(file, fixtures, worker.ROOT)


def combined(runs: list[Figures], expected: Figures) -> Figures:
    """The median of each figure. A direction is exact only if it was in every run."""
    if failed := next((run for run in runs if "error" in run), None):
        return failed
    figures: Figures = {}
    for name in runs[0]:
        values = [run.get(name) for run in runs]
        if name.endswith("_digest"):
            figures[name.replace("_digest", "_exact")] = set(values) == {expected.get(name)}
        else:
            figures[name] = statistics.median(value for value in values if value is not None)
    # Each engine decodes its own ids, so wrong ids mean that it had a different task.
    figures["decode_exact"] = figures["encode_exact"] and figures.get("decode_exact", False)
    return figures | {"encode_runs": [run["encode"] for run in runs]}


def run(
    cells: Iterable[Cell],
    engines: Sequence[str],
    repeats: int,
    reload: bool = False,
    tokenizers_1_python: str = sys.executable,
) -> Iterator[Figures]:
    """One record for each cell. An engine named "arrowtok@REVISION" is that git revision."""
    folders = {e: checkout(e.partition("@")[2]) if "@" in e else worker.ROOT for e in engines}
    for file, group in by_tokenizer_file(cells):
        fixtures = [inputs.stored(cell.texts) for cell in group]
        digests = expected_digests(file, fixtures)
        with contextlib.ExitStack() as stack:
            workers = {}
            for engine, folder in folders.items():
                name = engine.partition("@")[0]
                if name == OURS:
                    fill_caches(file, fixtures, folder)
                python = tokenizers_1_python if name == TOKENIZERS_1 else sys.executable
                workers[engine] = stack.enter_context(
                    worker.started(name, file, python, reload, folder)
                )
            for cell, fixture, expected in zip(group, fixtures, digests, strict=True):
                yield measured(cell, fixture, expected, workers, repeats)


def measured(
    cell: Cell,
    fixture: Path,
    expected: Figures,
    workers: dict[str, Callable[[Path], Figures]],
    repeats: int,
) -> Figures:
    start = inputs.stored(inputs.first_megabytes(cell.texts, REFERENCE_MEGABYTES))
    runs: dict[str, list[Figures]] = {engine: [] for engine in workers}
    for _, (engine, ask) in itertools.product(range(repeats), workers.items()):
        runs[engine].append(ask(start if engine == REFERENCE else fixture))
    return {
        "tokenizer": cell.tokenizer,
        "fixture": cell.fixture,
        "megabytes": megabytes_of(cell.texts),
        "engines": {
            engine: combined(own, own[0] if engine == REFERENCE else expected)
            for engine, own in runs.items()
        },
    }
