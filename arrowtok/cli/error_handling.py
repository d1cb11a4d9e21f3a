"""Turns an error or a signal into one line on stderr and an exit status, after cleanup."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NoReturn

import click

from arrowtok.cli.flags import all_flags
from arrowtok.cli.terminal import replace_closed_streams
from arrowtok.errors import ArrowtokError, as_resource_error
from arrowtok.util.messages import printable, using_flags

ERROR_STATUS = 2  # as for diff and grep, 1 is kept for an answer: `verify` or `check` found a fault
SIGNAL_STATUS = 128
STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]
OUT_OF_MEMORY = "out of memory; try fewer --jobs, or shorter rows"


class SignalInterrupt(KeyboardInterrupt):
    """Raised for a stop signal, whose number is its argument."""


class ErrorHandlingGroup(click.Group):
    """Runs a command with options named as flags, and reports errors without a traceback."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _escape_usage_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        replace_closed_streams()
        try:
            with using_flags(all_flags()), _raise_on_signals(), _escape_usage_errors():
                return super().invoke(ctx)
        except ArrowtokError as error:
            _exit_with(f"error: {error}", ERROR_STATUS)
        except Exception as error:
            if not (cause := as_resource_error(error)):
                raise
            message = OUT_OF_MEMORY if isinstance(cause, MemoryError) else str(cause)
            _exit_with(f"error: {message}", ERROR_STATUS)
        except KeyboardInterrupt as stop:
            number = stop.args[0] if isinstance(stop, SignalInterrupt) else signal.SIGINT
            _exit_with(f"stopped by {signal.Signals(number).name}", SIGNAL_STATUS + number)


def _exit_with(message: str, status: int) -> NoReturn:
    click.echo(f"arrowtok: {printable(message)}", err=True)
    sys.exit(status)


@contextmanager
def _escape_usage_errors() -> Iterator[None]:
    """Escapes control characters in usage errors, where Click repeats arguments as they were."""
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:  # its message is our own help
        raise
    except click.UsageError as error:
        raise click.UsageError(printable(error.format_message()), error.ctx) from None


@contextmanager
def _raise_on_signals() -> Iterator[None]:
    # A signal that is ignored, as under nohup, stays ignored.
    defaults = signal.SIG_DFL, signal.default_int_handler
    numbers = [number for number in STOP_SIGNALS if signal.getsignal(number) in defaults]
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    handlers = {number: signal.signal(number, _raise_interrupt) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _raise_interrupt(number: int, frame: FrameType | None) -> None:
    raise SignalInterrupt(number)
