"""Encodes whatever `datasets.map` hands to a function, and answers in a form that it accepts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from arrowtok.columns.tables import SOURCE_ROW, Table, take_rising
from arrowtok.columns.texts import is_text
from arrowtok.errors import InputError, InputTypeError, RowError
from arrowtok.hook import undocumented
from arrowtok.hook.undocumented import MapCall
from arrowtok.notices import say_once
from arrowtok.options import Options
from arrowtok.tokenizer import Tokenizer, encode_columns, encode_table
from arrowtok.training.chat.options import AnyOptions, ChatOptions

_ONE_TEXT = str, bytes, type(None)
_PLAIN = list, *_ONE_TEXT
_LEADING = "column", "messages_column", "prompt_column"  # one of these is always read


def encode_mapped(tokenizer: Tokenizer, batch: Any, options: AnyOptions, *more: Any) -> Any:
    """`more` is what `map` passes after the batch: further input columns, indices or a rank."""
    try:
        if isinstance(batch, Mapping):
            return _encode_mapping(tokenizer, batch, options)
        if isinstance(batch, pa.Table | pa.RecordBatch):
            table = encode_arrow(tokenizer, batch, options)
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


def encode_arrow(tokenizer: Tokenizer, table: Table, options: AnyOptions) -> Table:
    if isinstance(options, Options):
        return encode_table(tokenizer, table, options)
    from arrowtok.training.chat import encoding  # Jinja is slow to import

    columns = encoding.chosen_columns(table, options)
    return encoding.encode(tokenizer, columns, options).reported().appended_to(table)


def _encode_values(tokenizer: Tokenizer, values: list[Any], options: AnyOptions) -> Any:
    """With input_columns, the values come bare: the texts, and perhaps their pairs."""
    roles = _roles(len(values), options)
    # In a table format one row looks like a batch, and a table is the answer to both.
    if hasattr(values[0], "__arrow_c_stream__"):
        return pa.table(
            _encode(tokenizer, dict(zip(roles, values, strict=True)), options, False)[0]
        )
    call = _direct_call()
    is_row = not call.batched if call else _is_one(values[0])
    if call and call.stored is not None and call.input_columns:
        values = [call.stored[name] for name in call.input_columns]
    elif is_row:
        values = [[value] for value in values]
    columns, _ = _encode(tokenizer, dict(zip(roles, values, strict=True)), options, is_row)
    return undocumented.Columns(columns, is_row)


def _roles(count: int, options: AnyOptions) -> list[str]:
    """The option that each of `count` input columns stands for."""
    if isinstance(options, ChatOptions):
        first = (
            ["messages_column"]
            if "messages_column" in options.columns
            else ["prompt_column", "completion_column"]
        )
        if count - len(first) not in (0, 1):
            raise InputError(
                f"input_columns names {count} columns; name the messages, or the prompt and the "
                "completion, and then perhaps the tools"
            )
        return [*first, "tools_column"][:count]
    if count > 2:
        raise InputError(f"input_columns names {count} columns; name one, or two for pairs")
    if options.pair_column is not None and count == 1:
        raise InputError(f"add the pair column {options.pair_column!r:.80} to input_columns")
    return ["column", "pair_column"][:count]


def _encode_mapping(tokenizer: Tokenizer, batch: Mapping[str, Any], options: AnyOptions) -> Any:
    names = _input_columns(batch, options)
    inputs: dict[str, Any] = {o: undocumented.arrow_column(batch, n) for o, n in names.items()}
    is_row, wants_dict = undocumented.is_lazy_row(batch), False
    if any(column is None for column in inputs.values()):
        call = _direct_call()
        first = next(names[option] for option in _LEADING if option in names)
        is_row = not call.batched if call else is_row or _is_one(batch[first])
        if call and call.stored is not None:
            # NumPy's and PyTorch's formats lose trailing NULs, nulls and the width of floats.
            batch = dict(zip(call.stored.column_names, call.stored.columns, strict=True))
            inputs = {option: batch[name] for option, name in names.items()}
        else:
            inputs = {o: [batch[name]] if is_row else batch[name] for o, name in names.items()}
        wants_dict = not call and type(batch) is dict and type(batch[first]) in _PLAIN
    for option, column in inputs.items() if isinstance(options, Options) else ():
        if isinstance(column, pa.ChunkedArray) and not is_text(column.type):
            raise InputTypeError(
                f"column {names[option]!r:.80} is not text; "
                f"choose another from {list(batch)!r:.400}"
            )
    columns, rows = _encode(tokenizer, inputs, options, is_row)
    if rows is not None:
        call = undocumented.running_map()
        skipped = {*columns, *(call.removed if call else ())}
        repeated = {name: _repeated(batch, name, rows) for name in batch if name not in skipped}
        columns = repeated | columns
    result = undocumented.Columns(columns, is_row)
    return dict(result) if wants_dict else result


def _encode_frame(tokenizer: Tokenizer, frame: Any, options: AnyOptions) -> Any:
    """A pandas or Polars DataFrame gives one of the same kind."""
    names = _input_columns(frame.columns, options)
    columns, rows = _encode(tokenizer, {o: frame[n] for o, n in names.items()}, options, False)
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
    tokenizer: Tokenizer, inputs: dict[str, Any], options: AnyOptions, is_row: bool
) -> tuple[dict[str, Any], np.ndarray | None]:
    """The new columns, and the input row of each of their rows if those may differ."""
    if is_row:
        if getattr(options, "return_overflowing_tokens", False):
            raise InputError("return_overflowing_tokens turns one row into many; use batched=True")
        if getattr(options, "unlabeled", None) == "drop":
            raise InputError('unlabeled="drop" leaves rows out; use batched=True')
        say_once("map is many times faster with batched=True")
    if isinstance(options, Options):
        columns = encode_columns(tokenizer, inputs["column"], inputs.get("pair_column"), options)
        return columns, np.asarray(columns[SOURCE_ROW]) if SOURCE_ROW in columns else None
    from arrowtok.training.chat import encoding

    done = encoding.encode(tokenizer, inputs, options).reported()
    if done.kept is None and options.unlabeled == "drop":  # every batch must give the same columns
        return done.columns, np.arange(len(done.columns["labels"]))
    return done.columns, done.kept


def _input_columns(present: Any, options: AnyOptions) -> dict[str, str]:
    """Their names, by the option that chose each."""
    if isinstance(options, ChatOptions):
        return options.columns_among(present)
    names = {"column": options.column}
    if options.pair_column is not None:
        names["pair_column"] = options.pair_column
    for option, name in names.items():
        if name not in present:
            raise InputError(
                f"there is no column {name!r:.80}; set {option}= to one of {list(present)!r:.400}"
            )
    return names


def _is_one(value: Any) -> bool:
    """Whether this is one row's text or conversation, rather than a batch's."""
    if isinstance(value, list) and value:
        return isinstance(value[0], Mapping)
    return isinstance(value, _ONE_TEXT)


def _is_position(value: Any) -> bool:
    return isinstance(value[0] if isinstance(value, list) and value else value, int)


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
