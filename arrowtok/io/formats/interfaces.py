"""The interfaces of readers and writers, and the batches of rows that readers return.

Every row of a file has a position, and positions rise: a row number in Parquet, a byte offset
elsewhere. A task owns the rows whose positions lie in its range, so no row is lost or doubled
however a file is divided.
"""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, BinaryIO, ClassVar, NamedTuple, Self

import msgspec
import pyarrow as pa

from arrowtok.core.columns.layout import (
    flatten_chunks,
    has_dictionary,
    measure_dictionary_strings,
    size_in_bytes,
)
from arrowtok.core.options.groups import ShardOptions, TrainerOptions
from arrowtok.io.filesystem.errors import quoted
from arrowtok.io.filesystem.listing import FileEntry
from arrowtok.io.formats.column_selection import ColumnSelection
from arrowtok.kernels.arrays import Int64s
from arrowtok.util.messages import option

Names = Collection[str]
SpellOption = Callable[..., str]  # `messages.option`, or `BaseReader.bad_row_option`

BATCH_BYTES = 4 << 20
DEFAULT_MAX_ROW_BYTES = 128 << 20


class WriterOptions(ShardOptions, TrainerOptions):
    """The options that a writer's settings come from."""


class Place(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where a row is in its file, for messages and for the list of rejected rows."""

    file: str
    row: int | None = None  # from 0, in a file that is not read by lines
    line: int | None = None  # from 1, where the row begins

    @property
    def position(self) -> str:
        numbers = [("line", self.line), ("row", self.row)]
        return ", ".join(f"{unit} {number}" for unit, number in numbers if number is not None)

    def __str__(self) -> str:
        return f"{quoted(self.file)}, {self.position}"


class Rejection(msgspec.Struct, frozen=True):
    """A bad row: where it is, and what is wrong with it."""

    place: Place
    problem: str
    row: pa.Table | None = None  # what could be read of it, if on_error="null" is to keep that

    def __str__(self) -> str:
        return f"{self.place}: {self.problem}"


class Batch(NamedTuple):
    """Parsed rows, with their places and the bad rows among them."""

    table: pa.Table
    place: Callable[[int], Place]  # of a row of the table
    # Rows that could not be parsed, each with the row of the table that it stood before.
    unreadable: Sequence[tuple[int, Rejection]] = ()
    input_bytes: int = 0
    counts: Mapping[str, int] = MappingProxyType({})  # for the summary
    # Each input's number and its rows here. A reader numbers its own file 0.
    file_rows: Sequence[tuple[int, int]] = ()


class InferredSchema(NamedTuple):
    """The columns of one file, as it declares them or as they were inferred from its rows."""

    schema: pa.Schema  # the selected columns, under the names that tables will have
    columns: tuple[tuple[str, str], ...]  # the name and type of everything there is
    rows: int | None = None
    is_typed: bool = True  # False where types are only inferred, and may give way to text
    is_complete: bool = True  # False if later rows may hold other columns
    has_keys: bool = False  # its rows name their values, which can be kept without a column
    advice: str = ""  # for when a wanted column is not there


class Extent(NamedTuple):
    """A range of positions in a file, at whose start reading can begin."""

    start: int
    stop: int  # may be an estimate in a file's last extent
    size: int  # as stored
    is_seekable: bool = False  # reading can also begin anywhere within it


class Chunk(NamedTuple):
    """A few MiB of rows that have been found, but perhaps not yet parsed."""

    positions: Int64s
    stop: int  # no later row has a lower position
    size: int  # as stored
    load: Callable[[int, int], Batch]  # parses the rows from one index to another


class BaseReader(ABC):
    """Reads the selected columns of one open file. `format` is its name in the registry."""

    damaged = "it is cut off or damaged"  # what an error from a library probably means

    def __init__(
        self, entry: FileEntry, file: pa.NativeFile, selection: ColumnSelection, format: str | None
    ) -> None:
        self.entry, self.file, self.selection, self.format = entry, file, selection, format
        self.options = selection.options
        self.row_limit = self.options["max_row_bytes"] or DEFAULT_MAX_ROW_BYTES

    @abstractmethod
    def infer_schema(self, budget: int) -> InferredSchema:
        """Finds the file's columns, reading about `budget` bytes if it does not declare them."""

    def extents(self) -> list[Extent]:
        """Returns ranges that cover the file, in order. A file with none is never divided."""
        return []

    @abstractmethod
    def chunks(self, origin: int, until: int | None = None) -> Iterator[Chunk]:
        """Yields the rows from `origin`, where reading can begin, to the end of the file.

        `until` is a hint that the caller needs no row from that position on.
        """

    def describe_long_row(self, spell: SpellOption = option) -> str:
        """Returns the end of a message about a row that exceeds the size limit."""
        return f"longer than the limit of {self.row_limit:,} bytes; raise {spell('max_row_bytes')}"

    def bad_row_option(self, name: str, value: Any = ...) -> str:
        """Spells an option within the problem of a bad row.

        A skipped row is stored with its problem. Runs that share a folder must store the same
        bytes, whether Python or the command line started them, so that text has one spelling.
        """
        if self.options["on_error"] == "fail":
            return option(name, value)
        return f"{name}=" if value is ... else f"{name}={value}"


@dataclasses.dataclass(frozen=True)
class BaseWriter(ABC):
    """Writes a shard. Its fields are the options that decide the bytes; a manifest stores them."""

    id_types: ClassVar[tuple[str, ...]] = ()  # narrowest first, if it holds nothing but ids
    indexes_documents: ClassVar[bool] = False  # trainers take boundaries from its index

    @classmethod
    def of(cls, options: WriterOptions, vocab_size: int) -> Self:
        """Makes the writer, taking each field from the option of the same name."""
        values: Mapping[str, Any] = options
        return cls(**{field.name: values[field.name] for field in dataclasses.fields(cls)})

    @abstractmethod
    def write(
        self, tables: Iterable[pa.Table], sinks: Sequence[BinaryIO], schema: pa.Schema, added: Names
    ) -> None:
        """Writes the tables to `sinks`: an empty, seekable file for each suffix of the format.

        `added` names the columns that encoding added. The same tables must give the same bytes.
        """


def table_bytes(table: pa.Table | pa.RecordBatch) -> int:
    """Returns the size that a table would have with its dictionaries decoded."""
    size = 0
    for column in table.columns:
        if not has_dictionary(column.type):
            size += size_in_bytes(column)
            continue
        size += sum(
            int(measure_dictionary_strings(c).sum()) + 4 * len(c) for c in flatten_chunks([column])
        )
        if not pa.types.is_dictionary(column.type):  # its other fields, and its dictionaries once
            size += size_in_bytes(column)
    return size
