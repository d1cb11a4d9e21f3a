"""Whatever a user may pass as data, as a stream of text columns and the groups of their rows."""

import itertools
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from arrowtok.core.columns import finder, layout, tables, texts
from arrowtok.core.columns.layout import Column
from arrowtok.core.options.groups import Options
from arrowtok.errors import InputError, InputTypeError, RowError

STEP_BYTES = 16 << 20
CONVERTED_ROWS = 1000  # at once, where the size of the rows is not known


class Batch(NamedTuple):
    texts: Column
    groups: Column | None = None
    place: Callable[[int], object] | None = None  # of a row, for messages
    rejected: int = 0  # bad rows that were left out
    input_bytes: int = 0  # of files, for a progress bar
    ids: Column | None = None  # if the texts were stored as these


class Wanted(NamedTuple):
    column: str
    group_by: str | None

    @classmethod
    def of(cls, options: Options) -> "Wanted":
        return cls(options["column"], options["group_by"])

    @property
    def columns(self) -> dict[str, str]:
        return {option: name for option, name in self._asdict().items() if name is not None}

    def among(self, names: Iterable[Any]) -> list[str]:
        """The columns to read."""
        names = list(names)
        keys = (key for o, name in self.columns.items() for key in finder.keys_for(name, o, names))
        return list(dict.fromkeys(keys))

    def batch(self, table: pa.Table | pa.RecordBatch) -> Batch:
        self.among(table.schema.names)
        name = self.group_by
        groups = None if name is None else finder.column_in(table, name, "group_by")
        if not texts.is_text((column := finder.column_in(table, self.column, "column")).type):
            raise finder.not_text(self.column, "column", table.schema)
        return Batch(column, groups)


def batches(data: Any, wanted: Wanted) -> Generator[Batch, None, None]:
    if isinstance(data, Mapping) and data and all(map(_is_dataset, data.values())):
        yield from _of_splits(data, wanted)
        return
    for part in _parts(data, wanted):
        if isinstance(part, pa.Table | pa.RecordBatch):
            yield wanted.batch(part)
        elif pa.types.is_struct(part.type):
            yield wanted.batch(pa.table(part.flatten(), [field.name for field in part.type]))
        elif wanted.group_by is None:
            yield Batch(part)
        else:
            raise InputTypeError("group_by needs a table, a dataset or files, not texts alone")


def _of_splits(splits: Mapping[str, Any], wanted: Wanted) -> Iterator[Batch]:
    """Unless the user groups by a column, each split is a group."""
    for name, split in splits.items():
        for batch in batches(split, wanted):
            if batch.groups is None:
                batch = batch._replace(groups=pa.repeat(str(name), len(batch.texts)))
            yield batch


def _is(data: Any, module: str, *classes: str) -> bool:
    """Without importing the module: if nobody has, the data is none of its objects."""
    loaded = sys.modules.get(module)  # which may be the user's own datasets.py
    return any(isinstance(data, getattr(loaded, name, ())) for name in classes)


def _is_dataset(data: Any) -> bool:
    return _is(data, "datasets", "Dataset", "IterableDataset")


def _parts(data: Any, wanted: Wanted) -> Iterable[Any]:
    """Arrow tables or columns."""
    if isinstance(data, pa.Table | pa.RecordBatch | pa.Array | pa.ChunkedArray):
        return [data]
    if isinstance(data, pa.RecordBatchReader):
        wanted.among(data.schema.names)
        return data
    if _is_dataset(data):
        return _of_dataset(data, wanted)
    if _is(data, "pyarrow.dataset", "Dataset"):
        return _of_arrow_dataset(data, wanted)
    if _is(data, "pandas", "DataFrame", "Series"):
        return _of_pandas(data, wanted)
    if _is(data, "polars", "DataFrame", "LazyFrame"):
        return _of_polars(data, wanted)
    if hasattr(data, "__arrow_c_stream__"):
        try:
            return pa.RecordBatchReader.from_stream(data)
        except pa.ArrowInvalid:  # it is one column
            return [layout.imported(data)]
    if (column := layout.imported(data)) is not None:
        return [column]
    if isinstance(data, Mapping):
        return [_table({name: data[name] for name in wanted.among(data)})]
    if isinstance(data, Iterable) and not isinstance(data, bytes):
        return _of_objects(iter(data), wanted)
    raise InputTypeError(
        f"expected texts, a table, a dataset or the path of files, not {type(data).__name__}"
    )


def _of_dataset(dataset: Any, wanted: Wanted) -> Iterator[pa.Table]:
    if dataset.features is None:  # a stream whose rows need not have a common Arrow type
        yield from _of_objects(iter(dataset.with_format(None)), wanted)
        return
    rows = CONVERTED_ROWS
    if _is(dataset, "datasets", "Dataset"):
        rows = max(1, STEP_BYTES * dataset.data.num_rows // max(1, dataset.data.nbytes))
    chosen = dataset.with_format("arrow").select_columns(wanted.among(dataset.features))
    labels = getattr(dataset.features.get(wanted.group_by), "names", None)
    for table in chosen.iter(rows):
        if labels:  # a ClassLabel, for which -1 means none
            places = pc.index_in(table[wanted.group_by], pa.array(range(len(labels))))
            table = tables.with_columns(table, {str(wanted.group_by): pc.take(labels, places)})
        yield table


def _of_arrow_dataset(dataset: Any, wanted: Wanted) -> Iterator[pa.RecordBatch]:
    """A row group at a time: one scan of it all reads ahead without limit, even without threads."""
    scan = {
        "columns": wanted.among(dataset.schema.names),
        "batch_size": 16 * CONVERTED_ROWS,
        "use_threads": False,
    }
    try:
        files = dataset.get_fragments()
    except ValueError:  # it has a filter, which only its own scan applies
        yield from dataset.to_batches(**scan)
        return
    for file in files:
        for part in file.split_by_row_group() if hasattr(file, "row_groups") else [file]:
            yield from part.to_batches(schema=dataset.schema, **scan)


def _of_pandas(frame: Any, wanted: Wanted) -> Iterator[Any]:
    is_table = hasattr(frame, "columns")
    names = wanted.among(frame.columns) if is_table else []
    step = 16 * CONVERTED_ROWS
    for first in range(0, len(frame), step):
        rows = frame.iloc[first : first + step]
        table = _table({name: rows[name] for name in names} if is_table else {"text": rows})
        yield table if is_table else table["text"]


def _of_polars(frame: Any, wanted: Wanted) -> Iterator[pa.Table]:
    chosen = frame.select(wanted.among(frame.collect_schema().names()))
    parts = chosen.collect_batches() if hasattr(chosen, "collect") else [chosen]
    return (table for part in parts for table in pa.RecordBatchReader.from_stream(part))


def _of_objects(items: Iterator[Any], wanted: Wanted) -> Iterator[Any]:
    """Texts, dicts that are rows, or whole tables and frames."""
    rows = 0
    for first in items:
        if hasattr(first, "__arrow_c_stream__") or hasattr(first, "__arrow_c_array__"):
            yield from _parts(first, wanted)
            continue
        some = _a_step_of(itertools.chain([first], items), wanted.column)
        if all(isinstance(item, Mapping) for item in some):
            names = wanted.among(dict.fromkeys(itertools.chain.from_iterable(some)))
            yield _table({name: [item.get(name) for item in some] for name in names})
        else:
            try:
                yield texts.as_column(some)
            except RowError as error:
                raise error.moved(rows) from None
            except InputTypeError as error:
                raise InputTypeError(f"counting from row {rows}, {error}") from None
        rows += len(some)


def _a_step_of(items: Iterator[Any], column: str) -> list[Any]:
    some, size = [], 0
    for item in itertools.islice(items, 16 * CONVERTED_ROWS):
        some.append(item)
        text = item.get(column) if isinstance(item, dict) else item
        size += len(text) if isinstance(text, str) else STEP_BYTES // CONVERTED_ROWS
        if size >= STEP_BYTES:
            break
    return some


def _table(columns: dict[str, Any]) -> pa.Table:
    if any(isinstance(values, str | bytes) for values in columns.values()):
        raise InputTypeError("expected a dict of columns, not one row: put it in a list, [row]")
    try:
        return pa.table(columns)
    except (*layout.BAD_DATA, UnicodeError, TypeError, OverflowError) as error:
        listed = " and ".join(map(repr, columns))
        raise InputError(f"Arrow cannot hold the values of {listed}: {str(error)!r:.300}") from None
