"""Parts of messages: an option in the caller's own syntax, a plural, and untrusted text."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Flags = Mapping[str, tuple[str, ...]]

# Each option's flags while a command runs, and empty for Python callers. Threads share it, and
# the pool and Ray hand it to their workers with each task.
_flags: Flags = {}


def current_flags() -> Flags:
    """Returns each option's flags, to pass to `call_with_flags`. Empty for a Python caller."""
    return _flags


@contextlib.contextmanager
def using_flags(flags: Flags) -> Iterator[None]:
    """Makes `option` write command-line flags in place of keywords."""
    global _flags
    previous, _flags = _flags, flags
    try:
        yield
    finally:
        _flags = previous


def call_with_flags(flags: Flags, work: Callable[[Item], Result], item: Item) -> Result:
    """Runs a task in a worker process, so that its messages suit the process that sent it."""
    with using_flags(flags):
        return work(item)


def option(name: str, value: Any = ...) -> str:
    """Formats an option as the caller would type it: `on_error='skip'`, or `--on-error skip`.

    Call it when the message is made, never at import.
    """
    if name not in _flags:
        return f"{name}=..." if value is ... else f"{name}={value!r:.60}"
    flag = _flags[name][0]
    if value is ...:
        return flag
    if isinstance(value, bool):
        for spelling in _flags[name]:
            if spelling.startswith("--no-") != value:
                return spelling
        return f"no {flag}"
    if isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    is_bare = isinstance(value, str) and value.replace("-", "_").isidentifier()
    return f"{flag} {value:.60}" if is_bare else f"{flag} {value!r:.60}"


def is_available(name: str) -> bool:
    """Whether the caller can pass this keyword. Some have no flag, so a command cannot."""
    return not _flags or name in _flags


def plural(number: int, noun: str) -> str:
    """Formats a count with its noun: "1 row", or "2,000 rows"."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def printable(text: str) -> str:
    """Escapes control characters, so that the text is one line and cannot steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
