"""What the commands show: notices and progress on stderr, results on stdout."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

from arrowtok.errors import StorageError
from arrowtok.notices import logger

if TYPE_CHECKING:
    from arrowtok.corpus.conversion import Totals

MEGABYTE = 1e6
LOG_SECONDS = 30  # between updates of the bar when stderr is a file


def printable(text: str) -> str:
    """One line that cannot steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def tell(message: str) -> None:
    click.echo(f"arrowtok: {printable(message)}", err=True)


def show(line: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    try:
        click.echo(printable(line).encode(encoding, "backslashreplace").decode(encoding))
    except OSError as error:
        sys.stdout = _nowhere()  # or Python fails again as it exits
        raise StorageError(f"cannot write to standard output: {error.strerror}") from None


def replace_closed_streams() -> None:
    sys.stdout, sys.stderr = sys.stdout or _nowhere(), sys.stderr or _nowhere()


def _nowhere() -> TextIO:
    return Path(os.devnull).open("w")


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(printable(record.getMessage()), sys.stderr)  # above the bar, if there is one


def show_notices(quiet: bool) -> None:
    """Until the running command ends."""
    handler = logging.NullHandler() if quiet else _Notices()
    logger.addHandler(handler)
    click.get_current_context().call_on_close(lambda: logger.removeHandler(handler))


@contextmanager
def progress(rows: int, quiet: bool) -> Iterator[Callable[["Totals"], None]]:
    """The bar appears with the first batch, so that an early error stands alone."""
    from tqdm import tqdm

    bar = None

    def report(totals: "Totals") -> None:
        nonlocal bar
        if bar is None:
            interval = 0.1 if sys.stderr.isatty() else LOG_SECONDS
            bar = tqdm(
                total=rows, initial=totals.rows, unit=" rows", disable=quiet, mininterval=interval
            )
        bar.set_postfix_str(f"{totals.text_bytes / MEGABYTE:,.0f} MB", refresh=False)
        bar.update(totals.rows - bar.n)

    try:
        yield report
    finally:
        if bar is not None:
            bar.close()


def amounts(totals: "Totals") -> str:
    megabytes = totals.text_bytes / MEGABYTE
    return f"{totals.rows:,} rows, {megabytes:,.2f} MB of text, {totals.tokens:,} tokens"


def show_summary(totals: "Totals", output: Path, started: float) -> None:
    """`started` is a reading of time.perf_counter."""
    seconds = time.perf_counter() - started
    speed = totals.text_bytes / MEGABYTE / seconds
    windows = f" ({totals.rows_written:,} rows)" if totals.rows_written != totals.rows else ""
    show(f"{amounts(totals)} in {seconds:.2f} s ({speed:,.2f} MB/s) -> {output}{windows}")
