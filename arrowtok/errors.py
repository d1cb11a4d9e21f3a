"""Every error that a user can cause. Each message names the place and the way out."""

import re

# Python, Arrow and the codecs report these failures with exceptions of many types.
_NO_THREAD = re.compile("can't start new thread|Failed to launch worker thread")
_NO_MEMORY = re.compile("bad_alloc|not enough memory|[mM]alloc of size|failed to map segment")


class ArrowtokError(Exception):
    """The base of every error that bad input, options or the environment can cause."""


class InputError(ArrowtokError, ValueError):
    """The data or an option has a value that cannot be used."""


class InputTypeError(ArrowtokError, TypeError):
    """The data or an option has the wrong type."""


class TokenizerError(ArrowtokError, ValueError):
    """The tokenizer is malformed, or has a component that cannot be run exactly."""


class StorageError(ArrowtokError, OSError):
    """A file, a folder or the Hub could not be read or written."""


class AlreadyExistsError(StorageError):
    """The output already exists, and may not be replaced."""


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
        """Returns a copy that is `rows` further on, and inside `place` (a file or a column)."""
        return RowError(self.row + rows, self.problem, ", ".join(filter(None, [place, self.place])))

    def __str__(self) -> str:
        return f"{self.place}{', ' if self.place else ''}row {self.row}: {self.problem}"


def as_resource_error(error: BaseException) -> Exception | None:
    """Returns the error to raise instead if `error` means a lack of memory or threads.

    Callers use it to avoid blaming the data for such a failure.
    """
    if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
        return MemoryError(str(error))
    if _NO_THREAD.search(str(error)):
        return WorkerError("cannot start a thread; use fewer workers, or raise the system's limit")
    return None
