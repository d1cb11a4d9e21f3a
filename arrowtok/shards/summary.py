"""What a run reports: its totals, its progress, and the results that --json prints."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec

from arrowtok.transforms.packing.stream import packing_figures
from arrowtok.transforms.packing.tables import Packing

LOG_SECONDS = 30  # between updates of the bar when stderr is a file


@dataclass
class Totals:
    """The running counts of some work: a batch, a shard, a task or a whole run."""

    rows: int = 0  # of the input, rejected ones included
    rows_written: int = 0
    text_bytes: int = 0
    tokens: int = 0
    counts: Counter[str] = field(default_factory=Counter)  # figures that only some stages have
    rows_rejected: int = 0
    ids: int = 0  # as written, with padding
    input_bytes: int = 0  # as stored, for progress

    def add(self, other: "Totals") -> None:
        for name, amount in vars(other).items():
            if name != "counts":
                setattr(self, name, getattr(self, name) + amount)
        self.counts.update(other.counts)

    def figures(self, options: Mapping[str, Any]) -> dict[str, int | float]:
        """The counts for a summary or a manifest, with the fill rate if rows were packed."""
        counts = {name: int(number) for name, number in sorted(self.counts.items())}
        if "pack" not in options:
            return {**counts}
        return counts | packing_figures(counts, Packing(options["pack"]))


ProgressCallback = Callable[[Totals], None]  # a progress callback, given each increment


def no_report(done: Totals) -> None:
    """A progress callback that does nothing."""


class Share(msgspec.Struct, frozen=True):
    """What a mixture takes of one source."""

    name: str
    rows: int
    tokens: int
    share: float  # of the mixture's tokens
    epochs: float  # its tokens, with those of earlier stages, over all that could be taken


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """The result of a run, including the shards that earlier runs had finished.

    rows_in = rows_out + rows_rejected + counts["rows_filtered"].
    """

    rows_in: int
    rows_out: int  # rows of the input that were converted
    rows_rejected: int
    rows_written: int  # differs from rows_out with overflow rows, packing or nulled rows
    text_bytes: int
    tokens: int  # before padding and packing
    counts: dict[str, int | float]  # figures that only some runs have, such as null_rows
    seconds: float
    output: str | None = None
    rejected: str | None = None  # where the rejected rows are listed
    shards: int | None = None
    shards_kept: int = 0  # those among them that were finished before
    tasks_left: int = 0  # for other runs with shard=(I, N)
    eos_token_id: int | None = None  # if one was appended
    sources: list[Share] = []  # of a mixture
    holdout: "Summary | None" = None

    @classmethod
    def of(cls, totals: Totals, options: Mapping[str, Any], **fields: Any) -> Self:
        return cls(
            rows_in=totals.rows,
            rows_out=totals.rows - totals.rows_rejected - totals.counts["rows_filtered"],
            rows_rejected=totals.rows_rejected,
            rows_written=totals.rows_written,
            text_bytes=totals.text_bytes,
            tokens=totals.tokens,
            counts=totals.figures(options),
            seconds=0,
            **fields,
        )


class Preview(msgspec.Struct, frozen=True, kw_only=True):
    """What a dry run finds. Estimates are scaled up from samples of all inputs."""

    output: str
    inputs: int
    input_bytes: int
    rows_in: int | None  # if the inputs say
    tasks: int
    tasks_done: int
    columns: dict[str, str]
    first_ids: list[int]
    first_tokens: list[str]
    estimated_tokens: int
    estimated_bytes: int
    sources: list[Share] = []  # of a mixture
    holdout: "Preview | None" = None


@contextmanager
def progress_bar(rows: int | None, size: int, shown: bool) -> Iterator[ProgressCallback]:
    """Yields a callback that draws progress: in rows if their number is known, or else in bytes.

    The bar appears with the first batch, so that an early error stands alone.
    """
    bar, totals = None, Totals()

    def report(done: Totals) -> None:
        nonlocal bar
        totals.add(done)
        position = totals.input_bytes if rows is None else totals.rows
        if bar is None:
            from tqdm import tqdm

            bar = tqdm(
                total=size if rows is None else rows,
                initial=position,
                unit="B" if rows is None else " rows",
                unit_scale=rows is None,
                mininterval=0.1 if sys.stderr.isatty() else LOG_SECONDS,
            )
        counts = {"tokens": totals.tokens, "rejected": totals.rows_rejected}
        postfix = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
        bar.set_postfix_str(postfix, refresh=False)
        bar.update(position - bar.n)

    try:
        yield report if shown else no_report
    finally:
        if bar is not None:
            bar.close()
