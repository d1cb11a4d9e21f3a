"""Tables, JSON and a heat map from the records of the matrix."""

import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import statistics
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.worker import Figures

DIRECTIONS = ("encode", "decode")
COSTS = {
    "import_seconds": "import s",
    "load_seconds": "load s",
    "peak_mb": "peak MB",
    "page_faults": "page faults",
    "arrow_allocations": "Arrow allocs",
}
PACKAGES = ("tokenizers", "gigatoken", "fastokens", "tokie", "tiktoken", "numba", "pyarrow")


class Ratio(NamedTuple):
    value: float
    peer: str
    tokenizer: str
    fixture: str


def ratio(record: Figures, subject: str, direction: str) -> Ratio | None:
    """The subject against the fastest exact peer. None unless the subject and a peer are exact."""
    engines = record["engines"].items()
    exact = {name: own[direction] for name, own in engines if own.get(f"{direction}_exact")}
    if (speed := exact.pop(subject, None)) is None or not exact:
        return None
    peer = max(exact, key=exact.__getitem__)
    return Ratio(speed / exact[peer], peer, record["tokenizer"], record["fixture"])


def ratios(records: list[Figures], subject: str, direction: str) -> list[Ratio]:
    return [found for record in records if (found := ratio(record, subject, direction))]


def print_row(labels: Sequence[object], values: Iterable[object]) -> None:
    shown = [f"{v:.{0 if v >= 100 else 2}f}" if isinstance(v, float) else v for v in values]
    print(*(f"{label:<18}" for label in labels), *(f"{v:>15}" for v in shown), flush=True)


def speeds(figures: Figures) -> str:
    return (
        "/".join(
            "failed"
            if d not in figures
            else f"{figures[d]:.0f}"
            if figures[f"{d}_exact"]
            else "wrong"
            for d in DIRECTIONS
            if "error" not in figures
        )
        or "-"
    )


def print_record(record: Figures, subject: str) -> None:
    found = [ratio(record, subject, direction) for direction in DIRECTIONS]
    print_row(
        [record["tokenizer"], record["fixture"]],
        [
            *map(speeds, record["engines"].values()),
            "/".join(f"{r.value:.2f}" if r else "-" for r in found),
        ],
    )


def print_summary(records: list[Figures], subject: str) -> None:
    print("\nMedians over the cells that each engine ran")
    print_row(["engine"], ["cells", "wrong ids", *COSTS.values()])
    errors = set()
    for engine in records[0]["engines"]:
        cells = [record["engines"][engine] for record in records]
        errors |= {f"{engine}: {cell['error']}" for cell in cells if "error" in cell}
        if ran := [cell for cell in cells if "error" not in cell]:
            medians = [statistics.median(cell[cost] for cell in ran) for cost in COSTS]
            print_row([engine], [len(ran), sum(not cell["encode_exact"] for cell in ran), *medians])
    print("", *sorted(errors), sep="\n")
    for direction in DIRECTIONS:
        if found := ratios(records, subject, direction):
            worst = min(found)
            print(
                f"{direction}, {subject} against the fastest exact peer, {len(found)} of "
                f"{len(records)} cells: geometric mean "
                f"{statistics.geometric_mean(r.value for r in found):.2f}, worst {worst.value:.2f} "
                f"({worst.tokenizer} on {worst.fixture}, {worst.peer})"
            )


def write_json(file: Path, records: list[Figures]) -> None:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    installed = filter(importlib.util.find_spec, PACKAGES)
    content = {
        "arguments": sys.argv[1:],
        "processor": model[1] if model else platform.machine(),
        "cores": os.cpu_count(),
        "versions": {name: importlib.metadata.version(name) for name in installed},
        "records": records,
    }
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(content, indent=1))


def write_heat_map(file: Path, records: list[Figures], subject: str) -> None:
    from matplotlib.colors import LogNorm
    from matplotlib.figure import Figure

    rows = list(dict.fromkeys(record["tokenizer"] for record in records))
    columns = list(dict.fromkeys(record["fixture"] for record in records))
    size = (max(7, 2 + 0.75 * len(columns)), 3 + 0.9 * len(rows))
    figure = Figure(figsize=size, layout="constrained")
    for direction, axes in zip(DIRECTIONS, figure.subplots(2), strict=True):
        grid = np.full((len(rows), len(columns)), np.nan)
        for found in ratios(records, subject, direction):
            row, column = rows.index(found.tokenizer), columns.index(found.fixture)
            grid[row, column] = found.value
            ink = "black" if 1 / 4 < found.value < 4 else "white"
            label = f"{found.value:.1f}×\n{found.peer}"
            axes.text(column, row, label, ha="center", va="center", size=6.5, color=ink)
        axes.imshow(grid, cmap="RdBu", norm=LogNorm(1 / 8, 8), aspect="auto")
        axes.set_title(f"{direction}: {subject} against the fastest exact peer, one core")
        axes.set_xticks(range(len(columns)), columns, rotation=30, ha="right")
        axes.set_yticks(range(len(rows)), rows)
    figure.savefig(file, dpi=120)
