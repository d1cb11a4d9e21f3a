"""Joins rows of tokens into rows of a trainer's length. docs/training.md gives the rules."""

from typing import Any

import pyarrow as pa

from arrowtok.errors import InputError, InputTypeError
from arrowtok.training.packing import batches
from arrowtok.training.packing.tables import Packing, Strategy, checked_count


def pack(
    data: Any,
    length: int,
    strategy: Strategy = "bfd",
    *,
    batch_size: int | None = None,
    return_report: bool = False,
) -> Any:
    """Packs rows of tokens into rows of at most `length`, and returns the kind that it was given.

    `data` is a Table, a RecordBatch, a Dataset, an IterableDataset or a dict of datasets. Every
    list column is packed alike; the others are left out, with a warning. The strategies are TRL's:

    - "bfd" keeps rows whole, drops what a row has beyond `length`, and adds `seq_lengths`.
    - "bfd_split" cuts long rows into pieces instead, and so keeps every token.
    - "wrapped" joins all rows and cuts every `length` tokens.

    Each `batch_size` rows are packed on their own; 1000 gives the rows of TRL's `pack_dataset`.
    With `return_report`, the result is a pair whose second item has `tokens_dropped` and
    `fill_rate`, or is a dict of such reports for a dict of datasets.
    """
    packing = Packing(length, strategy)
    if batch_size is not None:
        batch_size = checked_count("batch_size", batch_size)
    packed, report = _packed(data, packing, batch_size, return_report)
    return (packed, report) if return_report else packed


def _packed(data: Any, packing: Packing, batch_size: int | None, reports: bool) -> tuple[Any, Any]:
    if isinstance(data, pa.Table):
        return batches.pack_table(data, packing, batch_size)
    if isinstance(data, pa.RecordBatch):
        table, report = batches.pack_table(pa.table(data), packing, batch_size)
        return _as_batch(table), report

    import datasets

    match data:
        case datasets.Dataset():
            return batches.pack_stored(data, packing, batch_size)
        case datasets.IterableDataset() if reports:
            raise InputError("a stream is packed as it is read, so drop return_report=True")
        case datasets.IterableDataset():
            return batches.pack_stream(data, packing, batch_size), None
        case datasets.DatasetDict() | datasets.IterableDatasetDict():
            splits = {name: _packed(d, packing, batch_size, reports) for name, d in data.items()}
            packed = type(data)({name: split for name, (split, _) in splits.items()})
            return packed, {name: report for name, (_, report) in splits.items()}
    raise InputTypeError(
        f"pack takes a Table, a RecordBatch or a dataset, not {type(data).__name__}; "
        'for a column of ids, pass pyarrow.table({"input_ids": ids})'
    )


def _as_batch(table: pa.Table) -> pa.RecordBatch:
    whole = table.combine_chunks().to_batches()
    if len(whole) > 1:
        raise InputError("the result is too large for a RecordBatch; pass a Table, or fewer rows")
    return whole[0] if whole else pa.RecordBatch.from_pylist([], table.schema)
