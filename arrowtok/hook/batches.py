"""Encodes whatever `datasets.map` hands to a function, and answers in a form that it accepts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from arrowtok.columns.tables import SOURCE_ROW, take_rising
from arrowtok.columns.texts import is_text
from arrowtok.errors import InputError, InputTypeError, RowError
from arrowtok.hook import undocumented
from arrowtok.hook.undocumented import MapCall
from arrowtok.notices import say_once
from arrowtok.options import Options
from arrowtok.tokenizer import Tokenizer, encode_columns, encode_table

_ONE_TEXT = str, bytes, type(None)
_PLAIN = list, *_ONE_TEXT


def encode_mapped(tokenizer: Tokenizer, batch: Any, options: Options, *more: Any) -> Any:
    """`more` is what `map` passes after the batch: further input columns, indices or a rank."""
    try:
        if isinstance(batch, Mapping):
            return _encode_mapping(tokenizer, batch, options)
        if isinstance(batch, pa.Table | pa.RecordBatch):
            table = encode_table(tokenizer, batch, options)
            return table.drop_columns(_to_remove(batch.column_names))
        if type(batch).__name__ == "DataFrame":
            return _encode_frame(tokenizer, batch, options)
        values = [batch, *(value for value in more if not _is_position(value))]
        return _encode_values(tokenizer, values, options)
    except RowError as error:
        call = _direct_call()
        raise error.moved(call.first_row if call else 0) from None


def _direct_call() -> MapCall | None:
    """What a wrapper passes on need not be what `map` gave it."""
    call = undocumented.running_map()
    return call if call and call.is_direct else None


def _encode_values(tokenizer: Tokenizer, values: list[Any], options: Options) -> Any:
    """With input_columns, the values come bare: the texts, and perhaps their pairs."""
    if len(values) > 2:
        raise InputError(f"input_columns names {len(values)} columns; name one, or two for pairs")
    if options.pair_column is not None and len(values) == 1:
        raise InputError(f"add the pair column {options.pair_column!r:.80} to input_columns")
    # In a table format one row looks like a batch, and a table is the answer to both.
    if hasattr(values[0], "__arrow_c_stream__"):
        return pa.table(_encode(tokenizer, values, options, is_row=False))
    call = _direct_call()
    is_row = not call.batched if call else isinstance(values[0], _ONE_TEXT)
    if call and call.stored is not None and call.input_columns:
        values = [call.stored[name] for name in call.input_columns]
    elif is_row:
        values = [[value] for value in values]
    return undocumented.Columns(_encode(tokenizer, values, options, is_row), is_row)


def _encode_mapping(tokenizer: Tokenizer, batch: Mapping[str, Any], options: Options) -> Any:
    names = _text_columns(batch, options)
    texts: list[Any] = [undocumented.arrow_column(batch, name) for name in names]
    is_row, wants_dict = undocumented.is_lazy_row(batch), False
    if any(column is None for column in texts):
        call = _direct_call()
        is_row = not call.batched if call else is_row or isinstance(batch[names[0]], _ONE_TEXT)
        if call and call.stored is not None:
            # NumPy's and PyTorch's formats lose trailing NULs, nulls and the width of floats.
            batch = dict(zip(call.stored.column_names, call.stored.columns, strict=True))
            texts = [batch[name] for name in names]
        else:
            texts = [[batch[name]] if is_row else batch[name] for name in names]
        wants_dict = not call and type(batch) is dict and type(batch[names[0]]) in _PLAIN
    for name, column in zip(names, texts, strict=True):
        if isinstance(column, pa.ChunkedArray) and not is_text(column.type):
            raise InputTypeError(
                f"column {name!r:.80} is not text; choose another from {list(batch)!r:.400}"
            )
    columns = _encode(tokenizer, texts, options, is_row)
    if options.return_overflowing_tokens:
        call = undocumented.running_map()
        rows, skipped = _source_rows(columns), {*columns, *(call.removed if call else ())}
        repeated = {name: _repeated(batch, name, rows) for name in batch if name not in skipped}
        columns = repeated | columns
    result = undocumented.Columns(columns, is_row)
    return dict(result) if wants_dict else result


def _encode_frame(tokenizer: Tokenizer, frame: Any, options: Options) -> Any:
    """A pandas or Polars DataFrame gives one of the same kind."""
    names = _text_columns(frame.columns, options)
    columns = _encode(tokenizer, [frame[name] for name in names], options, False)
    rows = _source_rows(columns) if options.return_overflowing_tokens else None
    removed = _to_remove([name for name in frame.columns if name not in columns])
    if hasattr(frame, "with_columns"):
        import polars as pl

        frame = (frame if rows is None else frame[rows]).drop(removed)
        return frame.with_columns(pl.Series(name, column) for name, column in columns.items())
    from pandas.arrays import ArrowExtensionArray

    frame = frame if rows is None else frame.iloc[rows].reset_index(drop=True)
    new = {name: ArrowExtensionArray(column) for name, column in columns.items()}
    return frame.drop(columns=removed).assign(**new)


def _encode(
    tokenizer: Tokenizer, texts: list[Any], options: Options, is_row: bool
) -> dict[str, Any]:
    if is_row:
        if options.return_overflowing_tokens:
            raise InputError("return_overflowing_tokens turns one row into many; use batched=True")
        say_once("map is many times faster with batched=True")
    return encode_columns(tokenizer, texts[0], texts[1] if len(texts) == 2 else None, options)


def _text_columns(present: Any, options: Options) -> list[str]:
    names = [options.column, *([] if options.pair_column is None else [options.pair_column])]
    for option, name in zip(("column", "pair_column"), names, strict=False):
        if name not in present:
            raise InputError(
                f"there is no column {name!r:.80}; set {option}= to one of {list(present)!r:.400}"
            )
    return names


def _is_position(value: Any) -> bool:
    return isinstance(value[0] if isinstance(value, list) and value else value, int)


def _source_rows(columns: dict[str, Any]) -> np.ndarray:
    return np.asarray(columns[SOURCE_ROW])


def _repeated(batch: Mapping[str, Any], name: str, rows: np.ndarray) -> Any:
    if (column := undocumented.arrow_column(batch, name)) is None:
        column = batch[name]
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return take_rising(column, pa.array(rows))
    return column[rows] if isinstance(column, np.ndarray) else [column[i] for i in rows.tolist()]


def _to_remove(names: list[str]) -> list[str]:
    """`map` leaves a returned table as it is, so `remove_columns` is up to us."""
    call = _direct_call()
    return [name for name in names if call and name in call.removed]
