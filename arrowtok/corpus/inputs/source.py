"""What the reader of each format provides.

Every row of a file has a position, and positions rise: a row number in Parquet, a byte offset
elsewhere. A task owns the rows whose positions lie in its range, so no row is lost or doubled
however a file is divided.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowtok.corpus.inputs.batch import Batch
from arrowtok.corpus.inputs.listing import Entry
from arrowtok.corpus.inputs.options import ReadOptions
from arrowtok.corpus.inputs.selection import Selection
from arrowtok.errors import InputError

Positions = NDArray[np.int64]

EXPANSION_FLOOR = 64 << 20  # anything may expand to this much


class Survey(NamedTuple):
    """What a look at one file shows."""

    schema: pa.Schema  # the selected columns, under the names that tables will have
    columns: tuple[tuple[str, str], ...]  # the name and type of everything there is
    rows: int | None = None
    is_typed: bool = True  # False where types are only inferred, and may give way to text
    is_complete: bool = True  # False if later rows may hold other columns
    advice: str = ""  # for when a wanted column is not there


class Span(NamedTuple):
    """A range of positions. Reading can begin at its start."""

    start: int
    stop: int  # may be an estimate in a file's last span
    size: int  # as stored
    is_seekable: bool = False  # reading can also begin anywhere within it


class Chunk(NamedTuple):
    """A few MiB of rows that have been found, but perhaps not yet parsed."""

    positions: Positions
    stop: int  # no later row has a lower position
    size: int  # as stored
    load: Callable[[int, int], Batch]  # a range of the rows


class Source(ABC):
    """One open file."""

    def __init__(
        self, entry: Entry, file: pa.NativeFile, options: ReadOptions, selection: Selection
    ) -> None:
        self.entry, self.file, self.options, self.selection = entry, file, options, selection

    @abstractmethod
    def survey(self, budget: int) -> Survey:
        """A format that does not declare its columns reads about `budget` bytes to find them."""

    @abstractmethod
    def spans(self) -> list[Span]:
        """They cover the file, in order."""

    @abstractmethod
    def chunks(self, origin: int) -> Generator[Chunk, None, None]:
        """From a position at which reading can begin, to the end of the file."""


def check_expansion(
    entry: Entry, stored: int, expanded: int, options: ReadOptions, floor: int = EXPANSION_FLOOR
) -> None:
    if expanded > max(floor, stored * options.expansion_limit):
        raise InputError(
            f"{entry} looks like a decompression bomb: {stored:,} bytes expand to {expanded:,}, "
            f"over {options.expansion_limit} times as many; if it is sound, raise max_expansion="
        )


def too_long(options: ReadOptions) -> str:
    return f"longer than the limit of {options.row_limit:,} bytes; raise max_row_bytes="
