"""Every error that a user can cause. Each message names the place and the way out."""

import re

# How Python, Arrow and the codecs say it, in errors of many types.
_NO_THREAD = re.compile("can't start new thread|Failed to launch worker thread")
_NO_MEMORY = re.compile("bad_alloc|not enough memory|[mM]alloc of size|failed to map segment")


class ArrowtokError(Exception):
    """The base of every error that bad input, options or surroundings can cause."""


class InputError(ArrowtokError, ValueError):
    """The data or an option has a value that cannot be used."""


class InputTypeError(ArrowtokError, TypeError):
    """The data or an option is of the wrong kind."""


class TokenizerError(ArrowtokError, ValueError):
    """The tokenizer is malformed, or has a component that cannot be run exactly."""


class StorageError(ArrowtokError, OSError):
    """A file, a folder or the Hub could not be read or written."""


class AlreadyExistsError(StorageError):
    """The output is there, and may not be replaced."""


class WorkerError(ArrowtokError, RuntimeError):
    """Workers could not be started, or one died and so did its replacement."""


class InstallError(ArrowtokError, RuntimeError):
    """The kernels' machine code is missing, or cannot be built or loaded."""


class RowError(InputError):
    """One row cannot be processed.

    Inner layers see only a slice of the user's data. Each layer on the way out calls `moved`,
    so that the message counts rows as the user does.
    """

    def __init__(self, row: int, problem: str, place: str = "") -> None:
        super().__init__(row, problem, place)
        self.row, self.problem, self.place = row, problem, place

    def moved(self, rows: int = 0, place: str = "") -> "RowError":
        """The same error, `rows` further on and inside `place` (a file or a column)."""
        return RowError(self.row + rows, self.problem, ", ".join(filter(None, [place, self.place])))

    def __str__(self) -> str:
        return f"{self.place}{', ' if self.place else ''}row {self.row}: {self.problem}"


def exhausted(error: BaseException) -> Exception | None:
    """What to raise in its place, if the machine ran out of something. The data is not at fault."""
    if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
        return MemoryError(str(error))
    if _NO_THREAD.search(str(error)):
        return WorkerError(
            "the system gives no more threads; try a lower n_jobs=..., or raise its limit"
        )
    return None
