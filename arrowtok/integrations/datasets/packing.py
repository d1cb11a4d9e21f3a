"""`arrowtok.pack`: hands the batches of a table or a dataset to the packer."""

import dataclasses
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from arrowtok.core.columns.layout import BAD_DATA_ERRORS
from arrowtok.core.columns.tables import IDS
from arrowtok.core.options.groups import Strategy
from arrowtok.errors import InputError, InputTypeError, RowError
from arrowtok.integrations.datasets import private_api
from arrowtok.integrations.datasets.tokenize import ROW_NUMBER, copy_format, with_row_numbers
from arrowtok.kernels.arrays import Int64s
from arrowtok.transforms.packing.report import PackReport
from arrowtok.transforms.packing.tables import (
    Packing,
    check_count,
    pack_batch,
    pack_batches,
    token_counts,
)

BATCH_TOKENS = 32 << 20
# One batch has to fit in memory anyway, and is packed faster than a cache file is written.
MEMORY_TOKENS = BATCH_TOKENS
STREAM_BATCH_ROWS = 1000  # that of `map`, and so of TRL
OUTPUT_VERSION = 1  # raise it when the same rows come to be packed otherwise, to miss old caches
_PACKED = "packed row"


@dataclass(frozen=True)
class _Step:
    """A function for `map`, which makes its fingerprint from these fields."""

    packing: Packing
    output_version: int = OUTPUT_VERSION

    def __call__(self, batch: pa.Table, rows: list[int]) -> pa.Table:
        return pack_batch(batch, self.packing, rows[0] if rows else 0)

    def on_objects(self, batch: dict[str, list[Any]]) -> dict[str, list[Any]]:
        """Packs a batch of Python objects, whose rows `datasets` cannot always join as tables.

        `map` keeps each column that it is not told of, and a stream's are not known beforehand.
        So they are blanked, and the packed rows travel in one more.
        """
        table = pa.table(
            {name: _as_array(name, batch[name]) for name in batch if name != ROW_NUMBER}
        )
        is_empty = IDS in table.column_names and pa.types.is_null(table[IDS].type)
        packed = [] if is_empty else self(table, batch[ROW_NUMBER]).to_pylist()
        return {name: [None] * len(packed) for name in batch} | {_PACKED: packed}


def pack(
    data: Any,
    length: int,
    strategy: Strategy | None = None,
    *,
    batch_size: int | None = None,
    return_report: bool = False,
) -> Any:
    """Packs rows of tokens into rows of at most `length`, and returns the kind that it was given.

    `data` is a Table, a RecordBatch, a Dataset, an IterableDataset or a dict of datasets. Every
    list column is packed alike, and the others are left out.

    By default every token is kept: a text that is too long is divided. A row with labels that is
    too long is an error, and so is a padded row. A strategy that is named does as TRL's does:

    - "bfd" keeps rows whole, drops what a row has beyond `length`, and adds `seq_lengths`.
    - "bfd_split" cuts long rows into segments instead, and so keeps every token.
    - "wrapped" joins all rows and cuts every `length` tokens.

    Each `batch_size` rows are packed on their own; 1000 gives the rows of TRL's `pack_dataset`.
    With `return_report`, the result is a pair whose second item has `tokens_dropped` and
    `fill_rate`, or is a dict of such reports for a dict of datasets.
    """
    packing = Packing(length, strategy)
    if batch_size is not None:
        batch_size = check_count("batch_size", batch_size)
    packed, report = _pack_any(data, packing, batch_size, return_report)
    return (packed, report) if return_report else packed


def _pack_any(
    data: Any, packing: Packing, batch_size: int | None, wants_report: bool
) -> tuple[Any, Any]:
    """Returns the packed data and its report, which is None for a stream."""
    if isinstance(data, pa.Table | pa.RecordBatch):
        table = data if isinstance(data, pa.Table) else pa.table(data)
        result = pack_batches(table, packing, batch_size or len(table) or 1)
        report = PackReport.of(packing.length, token_counts(table), token_counts(result))
        return result if table is data else _as_record_batch(result), report

    import datasets

    match data:
        case datasets.Dataset():
            return _pack_stored(data, packing, batch_size)
        case datasets.IterableDataset() if wants_report:
            raise InputError("a stream is packed as it is read, so drop return_report=True")
        case datasets.IterableDataset():
            return _pack_stream(data, packing, batch_size), None
        case datasets.DatasetDict() | datasets.IterableDatasetDict():
            packed, reports = type(data)(), {}
            for name, split in data.items():
                try:
                    packed[name], reports[name] = _pack_any(
                        split, packing, batch_size, wants_report
                    )
                except RowError as error:
                    raise error.moved(place=f"split {name!r}") from None
            return packed, reports
    raise InputTypeError(
        f"pack takes a Table, a RecordBatch or a dataset, not {type(data).__name__}; "
        'for a column of ids, pass pyarrow.table({"input_ids": ids})'
    )


def _as_record_batch(table: pa.Table) -> pa.RecordBatch:
    whole = table.combine_chunks().to_batches()
    if len(whole) > 1:
        raise InputError("the result is too large for a RecordBatch; pass a Table, or fewer rows")
    return whole[0] if whole else pa.RecordBatch.from_pylist([], table.schema)


def _pack_stored(dataset: Any, packing: Packing, batch_size: int | None) -> tuple[Any, PackReport]:
    from datasets.fingerprint import Hasher

    step, features = _Step(packing), _packed_features(dataset.features, packing)
    stored, order = private_api.stored_rows(dataset)
    lengths = token_counts(stored) if order is None else token_counts(stored)[order]
    batch_rows = batch_size or _batch_rows(lengths)
    if dataset.cache_files and lengths.sum() > MEMORY_TOKENS:
        settings = {"with_indices": True, "batched": True, "batch_size": batch_rows}
        result = dataset.with_format("arrow").map(
            step, features=features, desc="Packing", **settings
        )
    else:
        source = stored if order is None else dataset.with_format("arrow")
        table = pack_batches(source, packing, batch_rows)
        result = type(dataset)(
            table,
            dataclasses.replace(dataset.info, features=features),
            dataset.split,
            fingerprint=Hasher.hash((private_api.fingerprint(dataset), repr(step), batch_rows)),
        )
    report = PackReport.of(packing.length, lengths, token_counts(result.data.table))
    return copy_format(dataset, result), report


def _pack_stream(dataset: Any, packing: Packing, batch_size: int | None) -> Any:
    step, batch_rows = _Step(packing), batch_size or STREAM_BATCH_ROWS
    settings = {"batched": True, "batch_size": batch_rows}
    features = _packed_features(dataset.features, packing) if dataset.features else None
    if features and private_api.streams_tables(dataset):
        tables = dataset.with_format("arrow")
        result = tables.map(step, with_indices=True, features=features, **settings)
    else:
        rows = with_row_numbers(dataset, batch_size=batch_rows)
        nested = rows.map(step.on_objects, **settings).select_columns(_PACKED)
        result = nested.map(itemgetter(_PACKED), remove_columns=_PACKED, features=features)
    return result.with_format(private_api.streaming_format(dataset))


def _as_array(name: str, values: list[Any]) -> pa.Array:
    """Converts a column of lists. Any other will be left out, and so becomes nulls."""
    if not any(isinstance(value, list | tuple) or hasattr(value, "__array__") for value in values):
        return pa.nulls(len(values))
    try:
        return pa.array([v.tolist() if hasattr(v, "tolist") else v for v in values])
    except (*BAD_DATA_ERRORS, OverflowError) as error:
        raise InputError(f"column {name!r} has no one type ({error}); cast or drop it") from None


def _batch_rows(lengths: Int64s) -> int:
    """Chooses the largest batch within BATCH_TOKENS, since larger batches pack better."""
    rows = max(len(lengths), 1)
    while rows > 1:
        if np.add.reduceat(lengths, np.arange(0, len(lengths), rows)).max() <= BATCH_TOKENS:
            break
        rows = (rows + 1) // 2
    return rows


def _packed_features(before: Any, packing: Packing) -> Any:
    """The features after packing. Items keep theirs, such as the names of labels."""
    features = type(before).from_arrow_schema(packing.schema(pa.schema(before.type)))
    for name, feature in features.items():
        if hasattr(feature, "feature") and hasattr(before.get(name), "feature"):
            features[name] = dataclasses.replace(feature, feature=before[name].feature)
    return features
