"""Which columns are read from each file, under what names, and with which options."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from arrowtok.core.columns.finder import Children, FieldPath, resolve_field_path
from arrowtok.core.columns.layout import lengths_to_offsets, list_lengths
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.groups import BadRowOptions, ReadOptions, TrainerOptions
from arrowtok.errors import InputError
from arrowtok.io.filesystem.listing import FileEntry
from arrowtok.io.filesystem.location import Location
from arrowtok.util.messages import option

TEXT_OPTIONS = "column", "pair_column", "target_column"  # the others take nested values too
FILTER = "where"  # the option that chose a column to filter by, which keeps its own type
REQUIRED_OPTIONS = *TEXT_OPTIONS, "messages_column", "prompt_column", "completion_column"


class ReaderOptions(ReadOptions, BadRowOptions, TrainerOptions):
    """The options that readers use. Of the trainers' options, that is only `dtype`."""


@dataclass(frozen=True)
class ColumnSelection:
    """The columns that a run reads: those that options name, and the passthrough columns."""

    options: ReaderOptions
    wanted: Mapping[str, str]  # the user's name for a column -> the option that chose it
    removed: Sequence[str] = ()
    passthrough: bool = True  # whether passthrough columns are read too
    trusts_parquet: bool = False  # Parquet is then held only to limits that the user set
    batch_scale: int = 1  # batches are this many times the usual size
    # For files of ids, which need not say what they are, or where their rows end.
    format_of: Callable[[Location], str] | None = None
    encoder: Encoder | None = None
    # `unify_schemas` sets these, from the schemas of all files.
    schema: pa.Schema = field(default_factory=lambda: pa.schema([]))
    spellings: Mapping[str, str] = field(default_factory=dict)  # where files differ in case
    extra: str | None = None  # the column for the JSON that fits no other

    def is_passthrough(self, name: str) -> bool:
        """Whether a column that no option names is read, to be copied to the output."""
        return self.passthrough and name not in self.removed

    def column_paths(self, entry: FileEntry, schema: pa.Schema) -> dict[str, FieldPath]:
        """Finds each selected column in a file's schema. An exact name always wins."""
        if repeated := [name for name, count in Counter(schema.names).items() if count > 1]:
            raise InputError(f"{entry} has two columns named {repeated[0]!r}; rename one")
        columns = {column.name: column.type for column in schema}
        found = {
            name: (name,)
            if name in columns
            else self.find_column(entry, name, columns, _struct_fields)
            for name in self.wanted
        }
        return self.arrange_columns(columns, {name: path for name, path in found.items() if path})

    def arrange_columns(
        self, keys: Collection[str], found: Mapping[str, FieldPath]
    ) -> dict[str, FieldPath]:
        """Merges the wanted columns that were `found` with the passthrough ones, in file order."""
        paths: dict[str, FieldPath] = {}
        for key in keys:
            if (key,) not in found.values() and self.is_passthrough(key):
                paths[self.spellings.get(key, key)] = (key,)
            paths |= {name: path for name, path in found.items() if path[0] == key}
        return paths | dict(found)

    def find_column(
        self, entry: FileEntry, name: str, columns: Mapping[str, Any], children: Children
    ) -> FieldPath | None:
        """Finds a wanted column by a name that may be nested or differ in case."""
        try:
            return resolve_field_path(name, self.wanted[name], columns, children)
        except InputError as error:
            raise InputError(f"{entry}: {error}") from None

    def conform(self, entry: FileEntry, columns: Mapping[str, Any], rows: int) -> pa.Table:
        """Casts a file's columns to the schema of the corpus. Those that it lacks are null."""
        arrays = []
        for target in self.schema:
            column = columns.get(target.name)
            try:
                if column is None or pa.types.is_null(column.type):
                    column = pa.nulls(rows, target.type)
                elif column.type != target.type:
                    column = _cast(column, target.type)
            except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
                raise InputError(
                    f"{entry}: column {target.name!r} cannot become {target.type}, as other "
                    f"inputs need ({error}); leave it out with "
                    + option("remove_columns", target.name)
                ) from None
            arrays.append(column)
        return pa.Table.from_arrays(arrays, schema=self.schema)


def is_list_view(data_type: pa.DataType) -> bool:
    return pa.types.is_list_view(data_type) or pa.types.is_large_list_view(data_type)


def _cast(column: Any, target: pa.DataType) -> Any:
    """Casts a column. That of a text reader needs no slow import of `pyarrow.compute`."""
    if type(column) is pa.LargeStringArray and target == pa.string() and len(column):
        validity, offsets, data = column.buffers()
        wide = np.frombuffer(offsets, np.int64, column.offset + len(column) + 1)
        if wide[-1] < 1 << 31:
            buffers = [validity, pa.py_buffer(wide.astype(np.int32)), data]
            return pa.Array.from_buffers(target, len(column), buffers, offset=column.offset)
    return _make_castable(column, target).cast(target)


def _make_castable(column: Any, target: pa.DataType) -> Any:
    if pa.types.is_dictionary(column.type) and not pa.types.is_dictionary(target):
        return column.cast(column.type.value_type)
    if is_list_view(column.type):  # Arrow's own cast misplaces their values
        views = column.combine_chunks()
        offsets = lengths_to_offsets(list_lengths(views))
        return pa.LargeListArray.from_arrays(offsets, views.flatten(), mask=views.is_null())
    return column


def _struct_fields(data_type: pa.DataType) -> dict[str, pa.DataType]:
    return {child.name: child.type for child in data_type} if pa.types.is_struct(data_type) else {}
