"""`arrowtok.tokenize`: a whole dataset, through `map` with the settings that suit it best."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, Unpack

import pyarrow as pa
import pyarrow.compute as pc

from arrowtok.core.columns.tables import SOURCE_ROW, make_empty_table
from arrowtok.core.encoder import OUTPUT_VERSION, Encoder
from arrowtok.core.load import load_cached, load_encoder
from arrowtok.core.options.declaration import document_options
from arrowtok.core.options.groups import BatchOptions, LengthOptions, Options
from arrowtok.core.options.values import has_labels, padding_strategy
from arrowtok.errors import InputError, InputTypeError, RowError
from arrowtok.integrations.datasets import private_api
from arrowtok.integrations.datasets.batches import encode_arrow, encode_mapped
from arrowtok.transforms.chat.options import parse_chat_options, with_template_date

BATCH_BYTES = 16 << 20
MAX_BATCH_ROWS = 20_000
PADDED_BATCH_ROWS = 1000  # the default of `map`; a batch is padded to its longest row
TABLE_FORMATS = ("arrow", "pandas", "polars")
AnyDataset = TypeVar("AnyDataset")
ROW_NUMBER = "row of the stream"


@dataclass(frozen=True)
class _Step:
    """The function that `tokenize` maps. `map` makes its fingerprint from the pickle."""

    tokenizer: Encoder
    options: Options
    removed: tuple[str, ...]
    output_version: int = OUTPUT_VERSION

    def __reduce__(self) -> tuple[Any, ...]:
        # The fingerprint is a hash of this, and how the work is divided never changes the result.
        options = self.options | {"n_jobs": None, "backend": "auto"}
        return _Step, (self.tokenizer, options, self.removed, self.output_version)

    def __deepcopy__(self, memo: object) -> "_Step":
        return self

    def __call__(self, batch: pa.Table, rows: list[int]) -> pa.Table:
        first_row = rows[0] if rows else 0
        try:
            table, _ = encode_arrow(self.tokenizer, batch, self.options)
        except RowError as error:
            raise error.moved(first_row) from None
        if self.options["return_overflowing_tokens"]:
            index = table.column_names.index(SOURCE_ROW)
            table = table.set_column(index, SOURCE_ROW, pc.add(table[index], first_row))
        if missing := [name for name in self.removed if name not in table.column_names]:
            raise InputError(f"cannot remove {missing!r}; the columns are {table.column_names!r}")
        return table.drop_columns(list(self.removed))

    def on_objects(self, batch: dict[str, Any]) -> dict[str, Any]:
        """Encodes a batch of a stream without features, whose rows may have no one Arrow type."""
        rows, batch = batch[ROW_NUMBER], {name: batch[name] for name in batch if name != ROW_NUMBER}
        columns = dict(encode_mapped(load_encoder(self.tokenizer), batch, self.options))
        if self.options["return_overflowing_tokens"]:
            columns[SOURCE_ROW] = [rows[row] for row in columns[SOURCE_ROW]]
        return {name: column for name, column in columns.items() if name not in self.removed}

    def features(self, before: Any) -> Any:
        """The features after this step. Passthrough columns keep theirs."""
        from datasets import Features

        return Features.from_arrow_schema(self(make_empty_table(before.arrow_schema), []).schema)


@document_options(BatchOptions)
def tokenize(
    dataset: AnyDataset,
    tokenizer: Any = None,
    *,
    remove_columns: str | Sequence[str] = (),
    **options: Unpack[BatchOptions],
) -> AnyDataset:
    """The dataset with `input_ids` added, in its own format, by the fastest route.

    `dataset` is a Dataset, an IterableDataset or a dict of either. `tokenizer` is anything that
    `arrowtok.load` takes, and `remove_columns` are left out of the result.
    """
    removed = [remove_columns] if isinstance(remove_columns, str) else remove_columns or ()
    checked, encoder = (
        parse_chat_options(BatchOptions, options),
        load_cached(tokenizer, refresh=True),
    )
    # One run prints one date. Without a date to print, fingerprints outlast the day.
    if has_labels(checked) and (
        "strftime_now" in str(checked["chat_template"]) or b"strftime_now" in encoder.source.chat
    ):
        checked = with_template_date(checked)
    return _apply(_Step(encoder, checked, tuple(sorted(set(removed)))), dataset)


def _apply(step: _Step, dataset: Any) -> Any:
    import datasets

    match dataset:
        case datasets.Dataset():
            return _apply_to_stored(step, dataset)
        case datasets.IterableDataset():
            return _apply_to_stream(step, dataset)
        case datasets.DatasetDict() | datasets.IterableDatasetDict():
            return type(dataset)({name: _apply(step, split) for name, split in dataset.items()})
    raise InputTypeError(
        f"tokenize takes a Dataset, a DatasetDict or an IterableDataset, not "
        f"{type(dataset).__name__}; for a table or a dict, use arrowtok.encode_batch"
    )


def with_row_numbers(stream: Any, **settings: Any) -> Any:
    """Adds the column ROW_NUMBER. In `datasets` 2, a step's own indexes count its output rows."""
    return stream.with_format(None).map(_row_numbers, with_indices=True, batched=True, **settings)


def _row_numbers(batch: dict[str, Any], rows: list[int]) -> dict[str, list[int]]:
    return {ROW_NUMBER: rows}


def _apply_to_stream(step: _Step, dataset: Any) -> Any:
    format = private_api.streaming_format(dataset)
    if dataset.features or format in TABLE_FORMATS:
        features = step.features(dataset.features) if dataset.features else None
        tables = dataset.with_format("arrow")
        result = tables.map(step, with_indices=True, batched=True, features=features)
    else:
        removed = [*step.removed, ROW_NUMBER]
        result = with_row_numbers(dataset).map(
            step.on_objects, batched=True, remove_columns=removed
        )
    return result.with_format(format)


def _apply_to_stored(step: _Step, dataset: Any) -> Any:
    features = step.features(dataset.features)
    if len(dataset):
        result = dataset.with_format("arrow").map(
            step,
            with_indices=True,
            batched=True,
            batch_size=_batch_rows(dataset, step.options),
            features=features,
            desc="Tokenizing",
        )
    else:  # `map` would return it without the new columns
        info = dataclasses.replace(dataset.info, features=features)
        result = type(dataset)(make_empty_table(features.arrow_schema), info, dataset.split)
    return copy_format(dataset, result)


def copy_format(dataset: Any, result: Any) -> Any:
    """Gives `result` the format of `dataset`, with its new columns shown."""
    shown = dataset.format
    hidden = set(dataset.column_names) - set(shown["columns"])
    columns = [name for name in result.column_names if name not in hidden] if hidden else None
    if shown["type"] is None and not hidden and result.format["type"] is None:
        return result
    return result.with_format(
        shown["type"], columns, shown["output_all_columns"], **shown["format_kwargs"]
    )


def _batch_rows(dataset: Any, options: LengthOptions) -> int:
    """Chooses enough rows to keep every worker busy, and few enough to bound memory."""
    by_bytes = max(1, BATCH_BYTES * dataset.data.num_rows // max(1, dataset.data.nbytes))
    is_padded = padding_strategy(options) != "do_not_pad"
    return min(by_bytes, PADDED_BATCH_ROWS if is_padded else MAX_BATCH_ROWS)
