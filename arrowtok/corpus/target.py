"""Where the user wants the output."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from arrowtok.corpus.storage import Location, is_url
from arrowtok.errors import InputError, InputTypeError


@dataclass(frozen=True)
class Target:
    name: str  # for messages: as it was given, but without credentials
    location: Location
    overwrite: bool

    @classmethod
    def of(cls, output: str | os.PathLike[str], overwrite: bool) -> Self:
        if not isinstance(output, str | os.PathLike):
            raise InputTypeError(f"the output must be a path or a URL, not {output!r:.60}")
        if not os.fspath(output):
            raise InputError("the output's name is empty; name a folder or a .parquet file")
        location = Location.of(output)
        return cls(str(location) if is_url(output) else str(Path(output)), location, overwrite)

    @property
    def is_file(self) -> bool:
        return self.location.name.lower().endswith(".parquet")

    def __str__(self) -> str:
        return self.name
