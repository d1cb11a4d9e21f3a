"""Encodes whatever `datasets.map` hands to a function, and returns a form that it accepts."""

from collections.abc import Container, Mapping
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import finder
from arrowtok.core.columns.tables import SOURCE_ROW, Table, take_rows, with_columns
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.groups import BatchOptions, Options
from arrowtok.core.options.values import has_labels, required_columns
from arrowtok.errors import InputError, RowError
from arrowtok.integrations.datasets import fingerprints, private_api
from arrowtok.integrations.datasets.private_api import MapCall
from arrowtok.transforms.chat.options import choose_column_names, take_input_columns
from arrowtok.util.logging import warn_once
from arrowtok.util.messages import plural

_ONE_TEXT = str, bytes, type(None)
_PLAIN = list, *_ONE_TEXT
_MAIN_COLUMNS = "column", "messages_column", "prompt_column"  # one of these is always read


def encode_mapped(
    encoder: Encoder, batch: Any, options: Options, *more: Any, is_default: bool = False
) -> Any:
    """Encodes a row or a batch in any format of `datasets`.

    `more` is what `map` passes after the batch: further input columns, indices or a rank.
    """
    fingerprints.check_fingerprinted(encoder, options, batch, is_default)
    try:
        if isinstance(batch, Mapping):
            return _encode_mapping(encoder, batch, options)
        if isinstance(batch, pa.Table | pa.RecordBatch):
            table, new = encode_arrow(encoder, batch, options)
            return table.drop_columns(_columns_to_drop(batch, table.column_names, new))
        if type(batch).__name__ == "DataFrame":
            return _encode_frame(encoder, batch, options)
        values = [batch, *(value for value in more if not _is_index(value))]
        return _encode_values(encoder, values, options)
    except RowError as error:
        call = _map_call_for(batch)
        raise error.moved(call.first_row if call else 0) from None


def _map_call_for(batch: Any) -> MapCall | None:
    """The running call of `map`, unless a wrapper has passed on something other than its batch."""
    call = private_api.running_map()
    return call if call and call.batch is batch else None


def encode_arrow(encoder: Encoder, table: Table, options: Options) -> tuple[Table, list[str]]:
    """Returns a table with the new columns appended, and their names."""
    if not has_labels(options):
        columns = encoder.encode_table(table, options)
        return with_columns(table, columns), list(columns)
    from arrowtok.transforms.chat import encoding  # Jinja is slow to import

    encoded = encoding.encode_and_warn(encoder, take_input_columns(table, options), options)
    return encoded.append_to(table), list(encoded.columns)


def _encode_values(encoder: Encoder, values: list[Any], options: Options) -> Any:
    """Encodes the bare values that `map` passes for its input_columns."""
    keys = _options_for_inputs(len(values), options)
    # In a table format one row looks like a batch, and a table is the answer to both.
    if hasattr(values[0], "__arrow_c_stream__"):
        return pa.table(_encode(encoder, dict(zip(keys, values, strict=True)), options, False)[0])
    call = _map_call_for(values[0])
    is_row = not call.batched if call else _is_single_row(values[0], options)
    names = call.input_columns if call and call.input_columns else []
    values = [
        _as_column(call, name, value, is_row)
        for value, name in zip_longest(values, names[: len(values)])
    ]
    columns, _ = _encode(encoder, dict(zip(keys, values, strict=True)), options, is_row)
    return private_api.LazyColumns(columns, is_row)


def _options_for_inputs(count: int, options: BatchOptions) -> list[str]:
    """The option that each of `count` input columns stands for."""
    required = required_columns(options)
    if has_labels(options):
        has_messages = "messages_column" in required
        first = ["messages_column"] if has_messages else ["prompt_column", "completion_column"]
        if count - len(first) not in (0, 1):
            raise InputError(
                f"input_columns names {plural(count, 'column')}; name the messages, or the prompt "
                "and the completion, and then perhaps the tools"
            )
        return [*first, "tools_column"][:count]
    if options["target_column"] is not None:
        keys: list[str] = [
            key for key in ("column", "pair_column", "target_column") if key in required
        ]
        if count != len(keys):
            raise InputError(f"input_columns must name {len(keys)} columns, with the target last")
        return keys
    if count > 2:
        raise InputError(f"input_columns names {count} columns; name one, or two for pairs")
    if options["pair_column"] is not None and count == 1:
        raise InputError(f"add the pair column {options['pair_column']!r:.80} to input_columns")
    return ["column", "pair_column"][:count]


def _encode_mapping(encoder: Encoder, batch: Mapping[str, Any], options: Options) -> Any:
    """Encodes a dict, or a lazy row or batch, whose Arrow columns are read without converting."""
    names = choose_column_names(batch, options)
    keys = [
        key
        for option, name in names.items()
        for key in finder.require_root_columns(name, option, batch)
    ]
    found: dict[str, Any] = {key: private_api.arrow_column(batch, key) for key in keys}
    is_row, wants_dict = private_api.is_lazy_row(batch), False
    if any(column is None for column in found.values()):
        call = private_api.running_map()
        first = next(
            finder.find_table_column(batch, names[o], o) for o in _MAIN_COLUMNS if o in names
        )
        if call and call.batch is batch:
            is_row, wants_dict = not call.batched, call.is_stream
        else:
            is_row, wants_dict = is_row or _is_single_row(first, options), True
        wants_dict = wants_dict and type(batch) is dict and type(first) in _PLAIN
        found = {key: _as_column(call, key, batch[key], is_row) for key in keys}
    inputs = {
        option: finder.find_table_column(found, name, option) for option, name in names.items()
    }
    columns, rows = _encode(encoder, inputs, options, is_row, batch)
    if rows is not None:
        columns = _repeat_other_columns(batch, rows, columns) | columns
    result = private_api.LazyColumns(columns, is_row)
    return dict(result) if wants_dict else result


def _encode_frame(encoder: Encoder, frame: Any, options: Options) -> Any:
    """Encodes a pandas or Polars DataFrame, and returns one of the same library."""
    columns, rows = _encode(encoder, take_input_columns(frame, options), options, False)
    if hasattr(frame, "with_columns"):
        import polars as pl

        result = frame if rows is None else frame[rows]
        result = result.with_columns(pl.Series(name, column) for name, column in columns.items())
        return result.drop(_columns_to_drop(frame, result.columns, columns))
    from arrowtok.integrations.datasets.pandas_arrays import StorableArray

    result = frame if rows is None else frame.iloc[rows].reset_index(drop=True)
    result = result.assign(**{name: StorableArray(new) for name, new in columns.items()})
    return result.drop(columns=_columns_to_drop(frame, list(result.columns), columns))


def _encode(
    encoder: Encoder, inputs: dict[str, Any], options: Options, is_row: bool, present: Any = ()
) -> tuple[dict[str, Any], np.ndarray | None]:
    """Returns the new columns and, if rows may be added or dropped, the input row of each."""
    if is_row:
        if options["return_overflowing_tokens"]:
            raise InputError("return_overflowing_tokens turns one row into many; use batched=True")
        if options["unlabeled"] == "drop":
            raise InputError("unlabeled='drop' leaves rows out; use batched=True")
        warn_once("map is many times faster with batched=True")
    if not has_labels(options):
        columns = encoder.encode_inputs(inputs, options, present)
        return columns, np.asarray(columns[SOURCE_ROW]) if SOURCE_ROW in columns else None
    from arrowtok.transforms.chat import encoding

    encoded = encoding.encode_and_warn(encoder, inputs, options)
    # Every batch must give the same columns, whether it drops rows or not.
    if encoded.kept is None and options["unlabeled"] == "drop":
        return encoded.columns, np.arange(len(encoded.columns["labels"]))
    return encoded.columns, encoded.kept


def _is_single_row(value: Any, options: BatchOptions) -> bool:
    """Whether a value is one row's text or conversation, rather than a batch's."""
    if isinstance(value, list) and value:
        return isinstance(value[0], str if options["is_split_into_words"] else Mapping)
    return isinstance(value, _ONE_TEXT)


def _is_index(value: Any) -> bool:
    return isinstance(value[0] if isinstance(value, list) and value else value, int)


def _as_column(call: MapCall | None, name: str, value: Any, is_row: bool) -> Any:
    """The stored column if `value` is only its formatted form, or else `value` as a column."""
    if call and call.batched != is_row and (stored := call.stored_column(name, value)) is not None:
        return stored
    return [value] if is_row else value


def _repeat_other_columns(
    batch: Mapping[str, Any], rows: np.ndarray, new: Container[str]
) -> dict[str, Any]:
    """Takes `rows` of the passthrough columns, even of hidden ones, which `map` keeps too."""
    call = private_api.running_map()
    stored = call.stored if call and call.batch is batch else None
    repeated = {}
    for name in dict.fromkeys([*(() if stored is None else stored.column_names), *batch]):
        if name in new or (call and name in call.removed):
            continue
        if stored is not None and name not in batch:
            column = stored[name]
        elif (column := private_api.arrow_column(batch, name)) is None:
            column = _as_column(call, name, batch[name], is_row=False)
        repeated[name] = _take(column, rows)
    return repeated


def _take(column: Any, rows: np.ndarray) -> Any:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return take_rows(column, pa.array(rows))
    return column[rows] if isinstance(column, np.ndarray) else [column[i] for i in rows.tolist()]


def _columns_to_drop(batch: Any, returned: list[str], new: Container[str]) -> list[str]:
    """The `remove_columns` to drop now, since `Dataset.map` leaves a returned table as it is."""
    call = _map_call_for(batch)
    removed = [name for name in returned if call and name in call.removed and name not in new]
    return [] if call and removed and call.remove_later(returned, removed) else removed
