"""Reads any in-memory or streamed `data` of a report as batches of texts and their groups."""

import itertools
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from arrowtok.core.columns import finder, layout, tables, texts
from arrowtok.core.columns.layout import Column
from arrowtok.core.options.groups import StatsOptions
from arrowtok.errors import InputError, InputTypeError, RowError
from arrowtok.util.messages import option

STEP_BYTES = 16 << 20
CONVERTED_ROWS = 1000  # at once, where the size of the rows is not known


class TextBatch(NamedTuple):
    """Some rows of the data of a report."""

    texts: Column
    groups: Column | None = None
    place: Callable[[int], object] | None = None  # of a row, for messages
    rejected: int = 0  # bad rows that were skipped
    input_bytes: int = 0  # of files, for a progress bar
    ids: Column | None = None  # if the texts were stored as these


class ColumnNames(NamedTuple):
    """The names of the columns that a report reads."""

    column: str
    group_by: str | None

    @classmethod
    def of(cls, options: StatsOptions) -> "ColumnNames":
        return cls(options["column"], options["group_by"])

    @property
    def by_option(self) -> dict[str, str]:
        return {key: name for key, name in self._asdict().items() if name is not None}

    def select(self, names: Iterable[Any]) -> list[str]:
        """Picks the top-level columns to read from `names`, and raises if one is missing."""
        names = list(names)
        keys = [
            finder.require_root_columns(name, key, names) for key, name in self.by_option.items()
        ]
        return list(dict.fromkeys(itertools.chain(*keys)))

    def to_batch(self, table: pa.Table | pa.RecordBatch) -> TextBatch:
        self.select(table.schema.names)
        name = self.group_by
        groups = None if name is None else finder.find_table_column(table, name, "group_by")
        if not texts.is_text(
            (column := finder.find_table_column(table, self.column, "column")).type
        ):
            raise finder.not_text_error(self.column, "column", table.schema)
        return TextBatch(column, groups)


def read_batches(data: Any, columns: ColumnNames) -> Generator[TextBatch, None, None]:
    """Reads texts, a table, a data frame, a dataset or a stream as batches."""
    if isinstance(data, Mapping) and data and all(map(_is_dataset, data.values())):
        yield from _read_splits(data, columns)
        return
    for chunk in _to_arrow(data, columns):
        if isinstance(chunk, pa.Table | pa.RecordBatch):
            yield columns.to_batch(chunk)
        elif pa.types.is_struct(chunk.type):
            yield columns.to_batch(pa.table(chunk.flatten(), [field.name for field in chunk.type]))
        elif columns.group_by is None:
            yield TextBatch(chunk)
        else:
            raise InputTypeError(
                f"{option('group_by')} needs a table, a dataset or files, not texts alone"
            )


def _read_splits(splits: Mapping[str, Any], columns: ColumnNames) -> Iterator[TextBatch]:
    """Reads a DatasetDict. Each split is a group, unless the user groups by a column."""
    for name, split in splits.items():
        for batch in read_batches(split, columns):
            if batch.groups is None:
                batch = batch._replace(groups=pa.repeat(str(name), len(batch.texts)))
            yield batch


def _is_instance(data: Any, module: str, *classes: str) -> bool:
    """Tests the data's class without importing the module, which such data has loaded already."""
    loaded = sys.modules.get(module)  # which may be the user's own datasets.py
    return any(isinstance(data, getattr(loaded, name, ())) for name in classes)


def _is_dataset(data: Any) -> bool:
    return _is_instance(data, "datasets", "Dataset", "IterableDataset")


def _to_arrow(data: Any, columns: ColumnNames) -> Iterable[Any]:
    """Converts the data to a series of Arrow tables or columns."""
    if isinstance(data, pa.Table | pa.RecordBatch | pa.Array | pa.ChunkedArray):
        return [data]
    if isinstance(data, pa.RecordBatchReader):
        columns.select(data.schema.names)
        return data
    if _is_dataset(data):
        return _read_dataset(data, columns)
    if _is_instance(data, "pyarrow.dataset", "Dataset"):
        return _read_arrow_dataset(data, columns)
    if _is_instance(data, "pandas", "DataFrame", "Series"):
        return _read_pandas(data, columns)
    if _is_instance(data, "polars", "DataFrame", "LazyFrame"):
        return _read_polars(data, columns)
    if hasattr(data, "__arrow_c_stream__"):
        try:
            return pa.RecordBatchReader.from_stream(data)
        except pa.ArrowInvalid:  # it is one column
            return [layout.import_column(data)]
    if (column := layout.import_column(data)) is not None:
        return [column]
    if isinstance(data, Mapping):
        return [_to_table({name: data[name] for name in columns.select(data)})]
    if isinstance(data, Iterable) and not isinstance(data, bytes):
        return _read_objects(iter(data), columns)
    raise InputTypeError(
        f"expected texts, a table, a dataset or the path of files, not {type(data).__name__}"
    )


def _read_dataset(dataset: Any, columns: ColumnNames) -> Iterator[pa.Table]:
    if dataset.features is None:  # a stream whose rows need not have a common Arrow type
        yield from _read_objects(iter(dataset.with_format(None)), columns)
        return
    rows = CONVERTED_ROWS
    if _is_instance(dataset, "datasets", "Dataset"):
        rows = max(1, STEP_BYTES * dataset.data.num_rows // max(1, dataset.data.nbytes))
    selected = dataset.with_format("arrow").select_columns(columns.select(dataset.features))
    labels = getattr(dataset.features.get(columns.group_by), "names", None)
    for table in selected.iter(rows):
        if labels:  # a ClassLabel, for which -1 means none
            indexes = pc.index_in(table[columns.group_by], pa.array(range(len(labels))))
            table = tables.with_columns(table, {str(columns.group_by): pc.take(labels, indexes)})
        yield table


def _read_arrow_dataset(dataset: Any, columns: ColumnNames) -> Iterator[pa.RecordBatch]:
    """Reads a row group at a time, because one scan of a dataset reads ahead without limit."""
    scan = {
        "columns": columns.select(dataset.schema.names),
        "batch_size": 16 * CONVERTED_ROWS,
        "use_threads": False,
    }
    try:
        files = dataset.get_fragments()
    except ValueError:  # it has a filter, which only its own scan applies
        yield from dataset.to_batches(**scan)
        return
    for file in files:
        for chunk in file.split_by_row_group() if hasattr(file, "row_groups") else [file]:
            yield from chunk.to_batches(schema=dataset.schema, **scan)


def _read_pandas(frame: Any, columns: ColumnNames) -> Iterator[Any]:
    is_table = hasattr(frame, "columns")
    names = columns.select(frame.columns) if is_table else []
    step = 16 * CONVERTED_ROWS
    for first in range(0, len(frame), step):
        rows = frame.iloc[first : first + step]
        table = _to_table({name: rows[name] for name in names} if is_table else {"text": rows})
        yield table if is_table else table["text"]


def _read_polars(frame: Any, columns: ColumnNames) -> Iterator[pa.Table]:
    selected = frame.select(columns.select(frame.collect_schema().names()))
    chunks = selected.collect_batches() if hasattr(selected, "collect") else [selected]
    return (table for chunk in chunks for table in pa.RecordBatchReader.from_stream(chunk))


def _read_objects(items: Iterator[Any], columns: ColumnNames) -> Iterator[Any]:
    """Reads an iterator of texts, of dicts that are rows, or of whole tables and frames."""
    first_row = 0
    for first in items:
        if hasattr(first, "__arrow_c_stream__") or hasattr(first, "__arrow_c_array__"):
            yield from _to_arrow(first, columns)
            continue
        rows = _take_rows(itertools.chain([first], items), columns.column)
        if all(isinstance(item, Mapping) for item in rows):
            names = columns.select(dict.fromkeys(itertools.chain.from_iterable(rows)))
            yield _to_table({name: [item.get(name) for item in rows] for name in names})
        else:
            try:
                yield texts.as_column(rows)
            except RowError as error:
                raise error.moved(first_row) from None
            except InputTypeError as error:
                raise InputTypeError(f"counting from row {first_row}, {error}") from None
        first_row += len(rows)


def _take_rows(items: Iterator[Any], column: str) -> list[Any]:
    """Takes rows from the iterator, up to about STEP_BYTES of text."""
    rows, size = [], 0
    for item in itertools.islice(items, 16 * CONVERTED_ROWS):
        rows.append(item)
        text = item.get(column) if isinstance(item, dict) else item
        size += len(text) if isinstance(text, str) else STEP_BYTES // CONVERTED_ROWS
        if size >= STEP_BYTES:
            break
    return rows


def _to_table(columns: dict[str, Any]) -> pa.Table:
    if any(isinstance(values, str | bytes) for values in columns.values()):
        raise InputTypeError("expected a dict of columns, not one row: put it in a list, [row]")
    try:
        return pa.table(columns)
    except (*layout.BAD_DATA_ERRORS, UnicodeError, TypeError, OverflowError) as error:
        listed = " and ".join(map(repr, columns))
        raise InputError(f"Arrow cannot hold the values of {listed}: {str(error)!r:.300}") from None
