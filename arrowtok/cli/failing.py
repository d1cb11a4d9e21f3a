"""Ends a command that fails or is stopped with one line, after it has cleaned up."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import click

from arrowtok.cli.flags import in_flags
from arrowtok.cli.terminal import tell
from arrowtok.errors import ArrowtokError

ERROR_STATUS = 2  # as for diff and grep, 1 is kept for an answer: `verify` found a difference
SIGNAL_STATUS = 128
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Terminated(KeyboardInterrupt):
    """Unwinds as Ctrl-C does. Its argument is the signal."""


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _signals_raising():
                return super().invoke(ctx)
        except ArrowtokError as error:
            _fail(f"error: {in_flags(str(error))}", ERROR_STATUS)
        except MemoryError:
            _fail("error: out of memory; try fewer --jobs, or shorter rows", ERROR_STATUS)
        except KeyboardInterrupt as stop:
            number = stop.args[0] if isinstance(stop, Terminated) else signal.SIGINT
            _fail(f"stopped by {signal.Signals(number).name}", SIGNAL_STATUS + number)


def _fail(message: str, status: int) -> NoReturn:
    tell(message)
    sys.exit(status)


@contextmanager
def _signals_raising() -> Iterator[None]:
    def terminate(number: int, _frame: object) -> None:
        raise Terminated(number)

    # A signal that is ignored, as under nohup, stays ignored.
    numbers = [number for number in STOP_SIGNALS if signal.getsignal(number) is signal.SIG_DFL]
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    for number in numbers:
        signal.signal(number, terminate)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
