"""Implements `tok.pad`, which brings encoded rows to one length for a collator."""

from collections.abc import Mapping
from typing import Any

from arrowtok.core.columns.tables import IDS
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.groups import Options
from arrowtok.core.options.values import padding_strategy
from arrowtok.core.postprocess.shape import PaddingRule
from arrowtok.errors import InputError
from arrowtok.integrations.transformers.batch_encoding import BatchEncoding
from arrowtok.tokenizer.attributes import get_attributes

MASK = "attention_mask"


def pad_rows(encoder: Encoder, rows: Any, options: Options, tensors: Any) -> BatchEncoding:
    """Pads one row, a list of rows, or a mapping of columns. Unknown keys pass through."""
    if not isinstance(rows, Mapping):
        rows = {name: [row[name] for row in rows] for name in rows[0]} if len(rows) else {IDS: []}
    if IDS not in rows:
        raise InputError(f"pad needs {IDS}, but the rows have only {list(rows)!r:.200}")
    columns = dict(rows)
    if not len(columns[IDS]):
        return BatchEncoding(columns)
    if hasattr(first := columns[IDS][0], "tolist"):  # the result has the input's type of tensor
        tensors = tensors or ("pt" if hasattr(first, "device") and hasattr(first, "to") else "np")
    columns = {name: _to_lists(column) for name, column in columns.items()}
    if is_single := not isinstance(columns[IDS][0], list):
        columns = {name: [value] for name, value in columns.items()}
    wants_mask = options["return_attention_mask"]
    if wants_mask is None:
        wants_mask = MASK in get_attributes(encoder.source).input_names
    if wants_mask:
        columns.setdefault(MASK, [[1] * len(ids) for ids in columns[IDS]])
    if rule := _resolve_padding(encoder, options):
        lengths = [len(ids) for ids in columns[IDS]]
        length = max(lengths) if rule.length is None else rule.length
        length += -length % rule.multiple
        fills = {IDS: rule.id, MASK: 0, "token_type_ids": 0, "special_tokens_mask": 1}
        for name in fills.keys() & columns.keys():
            gaps = ([fills[name]] * (length - row_length) for row_length in lengths)
            pairs = zip(columns[name], gaps, strict=True)
            columns[name] = [gap + row if rule.side == "left" else row + gap for row, gap in pairs]
    if is_single:
        columns = {name: column[0] for name, column in columns.items()}
    return BatchEncoding(columns).convert_to_tensors(tensors)


def _resolve_padding(encoder: Encoder, options: Options) -> PaddingRule | None:
    has_length = options["max_length"] is not None or encoder.engine.settings.model_max_length
    if padding_strategy(options) == "max_length" and not has_length:
        return None
    pad = get_attributes(encoder.source).ids.get("pad")
    return encoder.shape(options | {"truncation": False, "pad_token": pad}, False).padding


def _to_lists(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, list | tuple) and value and not isinstance(value[0], int):
        return [_to_lists(item) for item in value]
    return list(value) if isinstance(value, tuple) else value
