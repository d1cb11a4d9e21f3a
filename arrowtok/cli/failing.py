"""Ends a command that fails or is stopped with one line, after it has cleaned up."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NoReturn

import click

from arrowtok.cli.flags import all_flags, in_flags
from arrowtok.cli.terminal import replace_closed_streams, tell
from arrowtok.errors import ArrowtokError, exhausted
from arrowtok.util.messages import printable, using_flags

ERROR_STATUS = 2  # as for diff and grep, 1 is kept for an answer: `verify` or `check` found a fault
SIGNAL_STATUS = 128
STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]
OUT_OF_MEMORY = "out of memory; try fewer --jobs, or shorter rows"


class Stopped(KeyboardInterrupt):
    """Its argument is the signal."""


class Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _printable_usage_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        replace_closed_streams()
        with using_flags(all_flags()):
            return self._invoke(ctx)

    def _invoke(self, ctx: click.Context) -> Any:
        try:
            with _signals_raising(), _printable_usage_errors():
                return super().invoke(ctx)
        except ArrowtokError as error:
            _fail(f"error: {in_flags(str(error), self.commands.values())}", ERROR_STATUS)
        except Exception as error:
            if not (cause := exhausted(error)):
                raise
            said = OUT_OF_MEMORY if isinstance(cause, MemoryError) else str(cause)
            _fail(f"error: {in_flags(said, self.commands.values())}", ERROR_STATUS)
        except KeyboardInterrupt as stop:
            number = stop.args[0] if isinstance(stop, Stopped) else signal.SIGINT
            _fail(f"stopped by {signal.Signals(number).name}", SIGNAL_STATUS + number)


def _fail(message: str, status: int) -> NoReturn:
    tell(message)
    sys.exit(status)


@contextmanager
def _printable_usage_errors() -> Iterator[None]:
    """Click repeats some arguments as they were given."""
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:  # its message is our own help
        raise
    except click.UsageError as error:
        raise click.UsageError(printable(error.format_message()), error.ctx) from None


@contextmanager
def _signals_raising() -> Iterator[None]:
    # A signal that is ignored, as under nohup, stays ignored.
    usual = signal.SIG_DFL, signal.default_int_handler
    numbers = [number for number in STOP_SIGNALS if signal.getsignal(number) in usual]
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    handlers = {number: signal.signal(number, _stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _stop(number: int, frame: FrameType | None) -> None:
    raise Stopped(number)
