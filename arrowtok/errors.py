"""Every error that a user can cause. Each message names the place and the way out."""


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
    """A worker process died, and so did its replacement."""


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
