"""What a format provides, and the rows that reading gives.

Every row of a file has a position, and positions rise: a row number in Parquet, a byte offset
elsewhere. A task owns the rows whose positions lie in its range, so no row is lost or doubled
however a file is divided.
"""

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, BinaryIO, ClassVar, NamedTuple, Self

import msgspec
import pyarrow as pa

from arrowtok.core.columns import compute as pc
from arrowtok.core.columns.finder import Path
from arrowtok.core.columns.layout import chunks_of, has_dictionary, looked_up_bytes, size_of
from arrowtok.core.options.groups import Options
from arrowtok.errors import InputError
from arrowtok.io.filesystem.errors import quoted
from arrowtok.io.filesystem.listing import Entry
from arrowtok.io.filesystem.text_stream import check_expansion
from arrowtok.io.formats.selection import Selection
from arrowtok.kernels.arrays import Int64s

Made = Collection[str]  # the columns that encoding added, as opposed to those of the input

BATCH_BYTES = 4 << 20
USUAL_ROW_BYTES = 128 << 20
# Columns of repeated values compress very well, so they get more room than text does.
EXPANSION_FLOOR = 512 << 20


class Place(msgspec.Struct, frozen=True, omit_defaults=True):
    file: str
    row: int | None = None  # from 0, in a file that is not read by lines
    line: int | None = None  # from 1, where the row begins

    @property
    def position(self) -> str:
        known = [("line", self.line), ("row", self.row)]
        return ", ".join(f"{unit} {number}" for unit, number in known if number is not None)

    def __str__(self) -> str:
        return f"{quoted(self.file)}, {self.position}"


class Rejection(msgspec.Struct, frozen=True):
    place: Place
    problem: str
    row: pa.Table | None = None  # what could be read of it, if on_error="null" is to keep that

    def __str__(self) -> str:
        return f"{self.place}: {self.problem}"


class Batch(NamedTuple):
    table: pa.Table
    place: Callable[[int], Place]  # of a row of the table
    # Rows that could not be parsed, each with the row of the table that it stood before.
    unreadable: Sequence[tuple[int, Rejection]] = ()
    input_bytes: int = 0
    counts: Mapping[str, int] = MappingProxyType({})  # for the summary
    file_rows: Sequence[
        tuple[int, int]
    ] = ()  # inputs, with their rows. A reader counts from its own.


class Survey(NamedTuple):
    """What a look at one file shows."""

    schema: pa.Schema  # the selected columns, under the names that tables will have
    columns: tuple[tuple[str, str], ...]  # the name and type of everything there is
    rows: int | None = None
    is_typed: bool = True  # False where types are only inferred, and may give way to text
    is_complete: bool = True  # False if later rows may hold other columns
    has_keys: bool = False  # its rows name their values, which can be kept without a column
    advice: str = ""  # for when a wanted column is not there


class Extent(NamedTuple):
    """A range of positions. Reading can begin at its start."""

    start: int
    stop: int  # may be an estimate in a file's last span
    size: int  # as stored
    is_seekable: bool = False  # reading can also begin anywhere within it


class Chunk(NamedTuple):
    """A few MiB of rows that have been found, but perhaps not yet parsed."""

    positions: Int64s
    stop: int  # no later row has a lower position
    size: int  # as stored
    load: Callable[[int, int], Batch]  # a range of the rows


class BaseReader(ABC):
    """One open file. `format` is its name in the registry."""

    damaged = "it is cut off or damaged"  # what an error from a library probably means

    def __init__(
        self, entry: Entry, file: pa.NativeFile, selection: Selection, format: str | None
    ) -> None:
        self.entry, self.file, self.selection, self.format = entry, file, selection, format
        self.options = selection.options
        self.row_limit = self.options["max_row_bytes"] or USUAL_ROW_BYTES

    @abstractmethod
    def survey(self, budget: int) -> Survey:
        """A format that does not declare its columns reads about `budget` bytes to find them."""

    def extents(self) -> list[Extent]:
        """They cover the file, in order. With none, it is never divided."""
        return []

    @abstractmethod
    def chunks(self, origin: int) -> Iterator[Chunk]:
        """From a position at which reading can begin, to the end of the file."""

    @property
    def too_long(self) -> str:
        return f"longer than the limit of {self.row_limit:,} bytes; raise max_row_bytes="


def joined(entry: Entry) -> InputError:
    return InputError(
        f"{entry} is several files joined end to end, as by `cat`, which this format does not "
        "allow; pass the files themselves"
    )


class TableReader(BaseReader):
    """For the formats that declare their columns."""

    _looked_up = 0  # bytes that the rows so far take from dictionaries

    def _survey(self, schema: pa.Schema, rows: int | None = None) -> Survey:
        fields = []
        for name, (top, *nested) in self.selection.paths(self.entry, schema).items():
            field = schema.field(top)
            for key in nested:
                field = field.type.field(key).with_nullable(True)
            fields.append(with_dictionaries(field, without_views).with_name(name))
        columns = tuple((field.name, str(field.type)) for field in schema)
        return Survey(pa.schema(fields, schema.metadata), columns, rows)

    def _table_chunk(
        self,
        table: pa.Table,
        paths: Mapping[str, Path],
        positions: Int64s,
        size: int,
        place: Callable[[int], Place],
    ) -> Chunk:
        """`positions` has one more than the rows, for where they end."""

        def load(start: int, stop: int) -> Batch:
            rows = table.slice(start, stop - start)
            columns = {
                name: pc.struct_field(rows[top], nested) if nested else rows[top]
                for name, (top, *nested) in paths.items()
            }
            conformed = self.selection.conformed(self.entry, columns, stop - start)
            return Batch(conformed, lambda row: place(start + row))

        return Chunk(positions[:-1], int(positions[-1]), size, load)

    def _check_dictionaries(self, size: int) -> None:
        """No file declares what they expand to. A constant column is usual, so all of it counts."""
        self._looked_up += size
        most = self.options["max_expansion"]
        check_expansion(self.entry, self.file.size(), self._looked_up, most, EXPANSION_FLOOR)

    def _check_size(
        self, where: str, rows: int, stored: int, size: int, has_defaults: bool = True
    ) -> None:
        """By what the file declares, before any of it is decompressed."""
        if has_defaults or self.options["max_expansion"]:
            check_expansion(
                self.entry, stored, size, self.options["max_expansion"], EXPANSION_FLOOR
            )
        is_long = rows and size > rows * self.row_limit + BATCH_BYTES
        if is_long and (has_defaults or self.options["max_row_bytes"]):
            raise InputError(f"{self.entry}: in {where}, a row is {self.too_long}")


@dataclasses.dataclass(frozen=True)
class BaseWriter(ABC):
    """Its fields are the options that decide its bytes, and a manifest stores them."""

    id_types: ClassVar[tuple[str, ...]] = ()  # narrowest first, if it holds nothing but ids
    indexes_documents: ClassVar[bool] = False  # its trainers take boundaries from its index

    @classmethod
    def of(cls, options: Options, vocab_size: int) -> Self:
        values: Mapping[str, Any] = options
        return cls(**{field.name: values[field.name] for field in dataclasses.fields(cls)})

    @abstractmethod
    def write(
        self, tables: Iterable[pa.Table], sinks: Sequence[BinaryIO], schema: pa.Schema, made: Made
    ) -> None:
        """Fills an empty, seekable file for each ending. The same tables give the same bytes."""


def table_bytes(table: pa.Table | pa.RecordBatch) -> int:
    """With dictionaries spelled out."""
    size = 0
    for column in table.columns:
        if not has_dictionary(column.type):
            size += size_of(column)
            continue
        size += sum(int(looked_up_bytes(c).sum()) + 4 * len(c) for c in chunks_of([column]))
        if not pa.types.is_dictionary(column.type):  # its other fields, and its dictionaries once
            size += size_of(column)
    return size


def with_dictionaries(
    field: pa.Field, change: Callable[[pa.DictionaryType], pa.DataType]
) -> pa.Field:
    """The field with the type of each dictionary in it changed, at any depth."""
    kind = field.type
    inner = functools.partial(with_dictionaries, change=change)
    if not has_dictionary(kind):
        return field
    if pa.types.is_dictionary(kind):
        kind = change(kind)
    elif pa.types.is_struct(kind):
        kind = pa.struct(map(inner, kind))
    elif pa.types.is_map(kind):
        kind = pa.map_(inner(kind.key_field), inner(kind.item_field))
    elif pa.types.is_large_list(kind):
        kind = pa.large_list(inner(kind.value_field))
    elif pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        kind = pa.list_(inner(kind.value_field), getattr(kind, "list_size", -1))
    return field.with_type(kind)


def without_views(kind: pa.DictionaryType) -> pa.DataType:
    """Polars writes dictionaries of views, which Arrow can neither spell out nor store."""
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return pa.dictionary(kind.index_type, plain.get(kind.value_type, kind.value_type), kind.ordered)
