"""A progress bar on stderr."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from arrowtok.corpus.conversion import Report, Totals, ignore

LOG_SECONDS = 30  # between updates of the bar when stderr is a file


@contextmanager
def progress_bar(rows: int | None, size: int, shown: bool) -> Iterator[Report]:
    """Counts rows if their number is known, and otherwise the `size` bytes of input.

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
        rejected = f", {totals.rows_rejected:,} rejected" if totals.rows_rejected else ""
        bar.set_postfix_str(f"{totals.tokens:,} tokens{rejected}", refresh=False)
        bar.update(position - bar.n)

    try:
        yield report if shown else ignore
    finally:
        if bar is not None:
            bar.close()
