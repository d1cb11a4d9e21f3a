"""Packs a table or a dataset, a batch of rows at a time."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from arrowtok.errors import InputError, RowError
from arrowtok.hook.undocumented import streaming_format
from arrowtok.kernels.arrays import Int64s
from arrowtok.notices import say_once
from arrowtok.training.packing.report import PackReport, labels_lost, warn_of_other_columns
from arrowtok.training.packing.tables import IDS, Packing, token_counts

BATCH_TOKENS = 32 << 20
# One batch has to fit in memory anyway, and is packed faster than a cache file is written.
MEMORY_TOKENS = BATCH_TOKENS
STREAM_BATCH_ROWS = 1000  # that of `map`, and so of TRL
OUTPUT_VERSION = 1  # raise it when the same rows come to be packed otherwise, to pass by old caches


@dataclass(frozen=True)
class _Step:
    """A function for `map`, which makes its fingerprint from these fields."""

    packing: Packing
    output_version: int = OUTPUT_VERSION

    def __call__(self, batch: pa.Table, rows: list[int] | range) -> pa.Table:
        try:
            packed = self.packing.apply(batch)
        except RowError as error:
            raise error.moved(rows[0]) from None
        if labels_lost(batch, self.packing)[1]:
            say_once(
                f"cut to {self.packing.length:,} tokens, some rows have no label left to learn; "
                "filter out the long rows, or pack to a greater length"
            )
        return packed

    def on_stream(self, batch: pa.Table, rows: list[int]) -> pa.Table:
        """A stream has no end at which to report, so its first loss is announced."""
        packed = self(batch, rows)
        if others := [name for name in batch.column_names if name not in packed.column_names]:
            say_once(f"packing leaves out the columns that are not lists: {others!r}")
        if token_counts(batch).sum() > token_counts(packed).sum():
            say_once(
                f"packing drops the tokens beyond {self.packing.length:,} in long rows; "
                'strategy="bfd_split" keeps them'
            )
        return packed

    def on_objects(self, batch: dict[str, list[Any]], rows: list[int]) -> dict[str, list[Any]]:
        """For a stream without features, whose rows `datasets` cannot always join as tables."""
        table = pa.table({name: _as_array(name, values) for name, values in batch.items()})
        if IDS in table.column_names and pa.types.is_null(table[IDS].type):
            return {IDS: []}
        return self.on_stream(table, rows).to_pydict()

    def over(self, read: Callable[[slice], pa.Table], rows: int, batch_rows: int) -> pa.Table:
        firsts = range(0, max(rows, 1), batch_rows)
        spans = [range(first, first + batch_rows) for first in firsts]
        return pa.concat_tables(self(read(slice(span.start, span.stop)), span) for span in spans)


def pack_table(
    table: pa.Table, packing: Packing, batch_size: int | None
) -> tuple[pa.Table, PackReport]:
    packed = _Step(packing).over(table.__getitem__, len(table), batch_size or len(table) or 1)
    warn_of_other_columns(table.schema)
    return packed, _report(packing, token_counts(table), packed)


def pack_stored(dataset: Any, packing: Packing, batch_size: int | None) -> tuple[Any, PackReport]:
    from datasets.fingerprint import Hasher

    step, features = _Step(packing), _features(dataset.features, packing)
    lengths = token_counts(dataset.data.table)
    if dataset._indices is not None:  # shuffled or filtered; no public route avoids reading the ids
        lengths = lengths[dataset._indices.column(0).to_numpy()]
    batch_rows = batch_size or _batch_rows(lengths)
    if dataset.cache_files and lengths.sum() > MEMORY_TOKENS:
        settings = {"with_indices": True, "batched": True, "batch_size": batch_rows}
        result = dataset.with_format("arrow").map(
            step, features=features, desc="Packing", **settings
        )
    else:
        source = dataset.data.table if dataset._indices is None else dataset.with_format("arrow")
        table = step.over(source.__getitem__, len(dataset), batch_rows)
        result = type(dataset)(
            table,
            dataclasses.replace(dataset.info, features=features),
            dataset.split,
            fingerprint=Hasher.hash((dataset._fingerprint, repr(step), batch_rows)),
        )
    warn_of_other_columns(dataset.data.schema)
    return _formatted_like(dataset, result), _report(packing, lengths, result.data.table)


def pack_stream(dataset: Any, packing: Packing, batch_size: int | None) -> Any:
    step, batch_rows = _Step(packing), batch_size or STREAM_BATCH_ROWS
    settings = {"with_indices": True, "batched": True, "batch_size": batch_rows}
    if dataset.features:
        features = _features(dataset.features, packing)
        result = dataset.with_format("arrow").map(step.on_stream, features=features, **settings)
    else:
        plain = dataset.with_format(None)
        names = list(next(iter(plain), ()))  # `map` keeps every column that it is not told of
        result = plain.map(step.on_objects, remove_columns=names, **settings)
    return result.with_format(streaming_format(dataset))


def _as_array(name: str, values: list[Any]) -> pa.Array:
    """Values that are not lists will be left out, so they need no common type."""
    if not any(isinstance(value, list | tuple) or hasattr(value, "__array__") for value in values):
        return pa.nulls(len(values))
    try:
        return pa.array([v.tolist() if hasattr(v, "tolist") else v for v in values])
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"column {name!r} has no one type ({error}); cast or drop it") from None


def _report(packing: Packing, before: Int64s, packed: pa.Table) -> PackReport:
    report = PackReport.of(packing.length, before, token_counts(packed))
    report.warn_of_loss()
    return report


def _batch_rows(lengths: Int64s) -> int:
    """Larger batches pack better, so they are as large as bounded memory allows."""
    rows = max(len(lengths), 1)
    while rows > 1:
        if np.add.reduceat(lengths, np.arange(0, len(lengths), rows)).max() <= BATCH_TOKENS:
            break
        rows = (rows + 1) // 2
    return rows


def _features(before: Any, packing: Packing) -> Any:
    """Items keep their features, such as the names of labels."""
    features = type(before).from_arrow_schema(packing.schema(pa.schema(before.type)))
    for name, feature in features.items():
        if hasattr(feature, "feature") and hasattr(before.get(name), "feature"):
            features[name] = dataclasses.replace(feature, feature=before[name].feature)
    return features


def _formatted_like(dataset: Any, result: Any) -> Any:
    shown = dataset.format
    hidden = set(dataset.column_names) - set(shown["columns"])
    columns = [name for name in result.column_names if name not in hidden] if hidden else None
    if shown["type"] is None and not hidden and result.format["type"] is None:
        return result
    return result.with_format(
        shown["type"], columns, shown["output_all_columns"], **shown["format_kwargs"]
    )
