"""Encodes whatever `datasets.map` hands to a function, and answers in a form that it accepts."""

from collections.abc import Container, Mapping
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import finder
from arrowtok.core.columns.tables import SOURCE_ROW, Table, take_rows, with_columns
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.groups import Options
from arrowtok.core.options.values import has_labels, required_columns
from arrowtok.errors import InputError, RowError
from arrowtok.integrations.datasets import fingerprints, undocumented
from arrowtok.integrations.datasets.undocumented import MapCall
from arrowtok.transforms.chat.options import chosen_columns, columns_among
from arrowtok.util.logging import warn_once

_ONE_TEXT = str, bytes, type(None)
_PLAIN = list, *_ONE_TEXT
_LEADING = "column", "messages_column", "prompt_column"  # one of these is always read


def encode_mapped(
    encoder: Encoder, batch: Any, options: Options, *more: Any, is_default: bool = False
) -> Any:
    """`more` is what `map` passes after the batch: further input columns, indices or a rank."""
    fingerprints.require_fingerprinted(encoder, options, batch, is_default)
    try:
        if isinstance(batch, Mapping):
            return _encode_mapping(encoder, batch, options)
        if isinstance(batch, pa.Table | pa.RecordBatch):
            table, new = encode_arrow(encoder, batch, options)
            return table.drop_columns(_to_remove(batch, table.column_names, new))
        if type(batch).__name__ == "DataFrame":
            return _encode_frame(encoder, batch, options)
        values = [batch, *(value for value in more if not _is_position(value))]
        return _encode_values(encoder, values, options)
    except RowError as error:
        call = _call_that_gave(batch)
        raise error.moved(call.first_row if call else 0) from None


def _call_that_gave(batch: Any) -> MapCall | None:
    """What a wrapper passes on need not be what `map` gave it."""
    call = undocumented.running_map()
    return call if call and call.given is batch else None


def encode_arrow(encoder: Encoder, table: Table, options: Options) -> tuple[Table, list[str]]:
    """The table with the new columns, and their names."""
    if not has_labels(options):
        columns = encoder.encode_table(table, options)
        return with_columns(table, columns), list(columns)
    from arrowtok.transforms.chat import encoding  # Jinja is slow to import

    done = encoding.encode(encoder, chosen_columns(table, options), options).reported()
    return done.appended_to(table), list(done.columns)


def _encode_values(encoder: Encoder, values: list[Any], options: Options) -> Any:
    """With input_columns, the values come bare: the texts, and perhaps their pairs."""
    roles = _roles(len(values), options)
    # In a table format one row looks like a batch, and a table is the answer to both.
    if hasattr(values[0], "__arrow_c_stream__"):
        return pa.table(_encode(encoder, dict(zip(roles, values, strict=True)), options, False)[0])
    call = _call_that_gave(values[0])
    is_row = not call.batched if call else _is_one(values[0], options)
    names = call.input_columns if call and call.input_columns else []
    values = [
        _as_column(call, name, value, is_row)
        for value, name in zip_longest(values, names[: len(values)])
    ]
    columns, _ = _encode(encoder, dict(zip(roles, values, strict=True)), options, is_row)
    return undocumented.Columns(columns, is_row)


def _roles(count: int, options: Options) -> list[str]:
    """The option that each of `count` input columns stands for."""
    if has_labels(options):
        first = (
            ["messages_column"]
            if "messages_column" in required_columns(options)
            else ["prompt_column", "completion_column"]
        )
        if count - len(first) not in (0, 1):
            raise InputError(
                f"input_columns names {count} columns; name the messages, or the prompt and the "
                "completion, and then perhaps the tools"
            )
        return [*first, "tools_column"][:count]
    if options["target_column"] is not None:
        roles: list[str] = [
            role
            for role in ("column", "pair_column", "target_column")
            if role in required_columns(options)
        ]
        if count != len(roles):
            raise InputError(f"input_columns must name {len(roles)} columns, with the target last")
        return roles
    if count > 2:
        raise InputError(f"input_columns names {count} columns; name one, or two for pairs")
    if options["pair_column"] is not None and count == 1:
        raise InputError(f"add the pair column {options['pair_column']!r:.80} to input_columns")
    return ["column", "pair_column"][:count]


def _encode_mapping(encoder: Encoder, batch: Mapping[str, Any], options: Options) -> Any:
    names = columns_among(batch, options)
    keys = [key for option, name in names.items() for key in finder.keys_for(name, option, batch)]
    found: dict[str, Any] = {key: undocumented.arrow_column(batch, key) for key in keys}
    is_row, wants_dict = undocumented.is_lazy_row(batch), False
    if any(column is None for column in found.values()):
        call = undocumented.running_map()
        first = next(finder.column_in(batch, names[o], o) for o in _LEADING if o in names)
        if call and call.given is batch:
            is_row, wants_dict = not call.batched, call.is_stream
        else:
            is_row, wants_dict = is_row or _is_one(first, options), True
        wants_dict = wants_dict and type(batch) is dict and type(first) in _PLAIN
        found = {key: _as_column(call, key, batch[key], is_row) for key in keys}
    inputs = {option: finder.column_in(found, name, option) for option, name in names.items()}
    columns, rows = _encode(encoder, inputs, options, is_row, batch)
    if rows is not None:
        columns = _repeated(batch, rows, columns) | columns
    result = undocumented.Columns(columns, is_row)
    return dict(result) if wants_dict else result


def _encode_frame(encoder: Encoder, frame: Any, options: Options) -> Any:
    """A pandas or Polars DataFrame gives one of the same kind."""
    columns, rows = _encode(encoder, chosen_columns(frame, options), options, False)
    if hasattr(frame, "with_columns"):
        import polars as pl

        result = frame if rows is None else frame[rows]
        result = result.with_columns(pl.Series(name, column) for name, column in columns.items())
        return result.drop(_to_remove(frame, result.columns, columns))
    from arrowtok.integrations.datasets.frames import StorableArray

    result = frame if rows is None else frame.iloc[rows].reset_index(drop=True)
    result = result.assign(**{name: StorableArray(new) for name, new in columns.items()})
    return result.drop(columns=_to_remove(frame, list(result.columns), columns))


def _encode(
    encoder: Encoder, inputs: dict[str, Any], options: Options, is_row: bool, present: Any = ()
) -> tuple[dict[str, Any], np.ndarray | None]:
    """The new columns, and the input row of each of their rows if those may differ."""
    if is_row:
        if options["return_overflowing_tokens"]:
            raise InputError("return_overflowing_tokens turns one row into many; use batched=True")
        if options["unlabeled"] == "drop":
            raise InputError('unlabeled="drop" leaves rows out; use batched=True')
        warn_once("map is many times faster with batched=True")
    if not has_labels(options):
        columns = encoder.encode_found(inputs, options, present)
        return columns, np.asarray(columns[SOURCE_ROW]) if SOURCE_ROW in columns else None
    from arrowtok.transforms.chat import encoding

    done = encoding.encode(encoder, inputs, options).reported()
    if (
        done.kept is None and options["unlabeled"] == "drop"
    ):  # every batch must give the same columns
        return done.columns, np.arange(len(done.columns["labels"]))
    return done.columns, done.kept


def _is_one(value: Any, options: Options) -> bool:
    """Whether this is one row's text or conversation, rather than a batch's."""
    if isinstance(value, list) and value:
        return isinstance(value[0], str if options["is_split_into_words"] else Mapping)
    return isinstance(value, _ONE_TEXT)


def _is_position(value: Any) -> bool:
    return isinstance(value[0] if isinstance(value, list) and value else value, int)


def _as_column(call: MapCall | None, name: str, value: Any, is_row: bool) -> Any:
    """The stored column if `value` is only its formatted form, or else `value` as a column."""
    if call and call.batched != is_row and (stored := call.unformatted(name, value)) is not None:
        return stored
    return [value] if is_row else value


def _repeated(batch: Mapping[str, Any], rows: np.ndarray, new: Container[str]) -> dict[str, Any]:
    """The other columns at these rows, even those that the format hides: `map` keeps them too."""
    call = undocumented.running_map()
    stored = call.stored if call and call.given is batch else None
    repeated = {}
    for name in dict.fromkeys([*(() if stored is None else stored.column_names), *batch]):
        if name in new or (call and name in call.removed):
            continue
        if stored is not None and name not in batch:
            column = stored[name]
        elif (column := undocumented.arrow_column(batch, name)) is None:
            column = _as_column(call, name, batch[name], is_row=False)
        repeated[name] = _take(column, rows)
    return repeated


def _take(column: Any, rows: np.ndarray) -> Any:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return take_rows(column, pa.array(rows))
    return column[rows] if isinstance(column, np.ndarray) else [column[i] for i in rows.tolist()]


def _to_remove(batch: Any, returned: list[str], new: Container[str]) -> list[str]:
    """`Dataset.map` leaves a returned table as it is, so `remove_columns` is up to us."""
    call = _call_that_gave(batch)
    removed = [name for name in returned if call and name in call.removed and name not in new]
    return [] if call and removed and call.remove_later(returned, removed) else removed
