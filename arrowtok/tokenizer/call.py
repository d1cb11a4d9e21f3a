"""Implements `tok(text, ...)`, with the arguments, defaults and result of `transformers`."""

import functools
import sys
import weakref
from typing import Any

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import results
from arrowtok.core.columns.layout import Column, list_lengths
from arrowtok.core.columns.tables import IDS, LABELS, SOURCE_ROW
from arrowtok.core.columns.texts import FEW_ROWS
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.declaration import check_known_options, get_declarations
from arrowtok.core.options.groups import BatchOptions, CallOptions, Options, ResultOptions
from arrowtok.core.options.values import padding_strategy, parse_options, truncation_strategy
from arrowtok.core.postprocess.shape import check_supports_targets
from arrowtok.core.small_batches import RowLayout, is_small_batch
from arrowtok.core.vocabulary import Vocabulary
from arrowtok.errors import InputError, InputTypeError, RowError
from arrowtok.integrations.datasets.private_api import running_map
from arrowtok.integrations.transformers.batch_encoding import BatchEncoding
from arrowtok.tokenizer.attributes import get_attributes

_COLUMN_OPTIONS, _CALL_OPTIONS = (
    get_declarations(BatchOptions).keys(),
    get_declarations(CallOptions).keys(),
)
MAX_CACHED_PLANS = 64
_plans = weakref.WeakKeyDictionary[Encoder, dict[Any, tuple[Options, RowLayout | None]]]()


def call(
    encoder: Encoder, inputs: tuple[Any, Any], targets: tuple[Any, Any], keywords: dict[str, Any]
) -> BatchEncoding:
    """Encodes `inputs`, and `targets` as their labels. Each is a text or a batch, and its pair."""
    if inputs[0] is None and targets[0] is None:
        raise InputError("there is nothing to encode; pass text= or text_target=")
    if not keywords.keys() <= _CALL_OPTIONS:
        check_known_options(keywords, CallOptions)
    if targets[0] is not None:
        check_supports_targets(encoder.source)
    target_length = keywords.get("max_target_length")
    if inputs[0] is None:
        return _encode(encoder, *targets, keywords, target_length)
    encoded = _encode(encoder, *inputs, keywords, None)
    if targets[0] is not None:
        encoded[LABELS] = _encode(encoder, *targets, keywords, target_length).raw_column(IDS)
    return encoded


def _encode(
    encoder: Encoder, text: Any, pair: Any, keywords: dict[str, Any], target_length: int | None
) -> BatchEncoding:
    """Encodes one text or a batch. `target_length`, if there is one, replaces max_length."""
    options, layout = _get_plan(encoder, keywords, target_length)
    tensors = keywords.get("return_tensors")
    if layout and pair is None and (few := _as_small_batch(text, tensors)):
        rows = layout.columns(encoder, few)
        is_row = type(text) is str and tensors is None
        lists: dict[str, Any] = {
            name: column[0] if is_row else column if tensors is None else np.array(column, np.int64)
            for name, column in rows.items()
        }
        if keywords.get("return_length"):
            lists["length"] = [*map(len, rows[IDS])]
        details = functools.partial(_encode_details, encoder, few, None, options)
        return BatchEncoding(lists, details).convert_to_tensors(tensors)
    is_single = is_single_text(text, options["is_split_into_words"])
    if is_single:
        texts, pairs = [text], [pair] if pair else None
    else:
        texts, pairs = _split_batch(text, pair, options)
    result = encoder.encode_columns(texts, pairs, options)
    if result[IDS].null_count:
        raise RowError(
            int(np.argmax(result[IDS].is_null())),
            "a text is None; leave the row out, or use encode_batch, which keeps it",
        )
    columns = {name: column for name, column in result.items() if name != SOURCE_ROW}
    if keywords.get("return_length"):
        columns["length"] = pa.array(list_lengths(result[IDS]))
    if options["return_overflowing_tokens"]:
        columns[SOURCE_ROW] = result[SOURCE_ROW]
    encoded = BatchEncoding(
        columns, functools.partial(_encode_details, encoder, texts, pairs, options)
    )
    if is_single and tensors is None and not options["return_overflowing_tokens"]:
        for name in columns.keys() - {"length"}:
            encoded[name] = encoded[name][0]
    return encoded.convert_to_tensors(tensors)


def _as_small_batch(text: Any, tensors: Any) -> list[str] | None:
    """Returns the texts as a new list, if lists are the quicker way to encode them."""
    if type(text) is str:
        return [text] if is_small_batch([text]) else None
    if tensors is not None or type(text) is not list or len(text) > FEW_ROWS:
        return None
    if {*map(type, text)} != {str} or not is_small_batch(text):
        return None
    # `map` gets Arrow columns, whose types do not depend on what its first batch holds.
    return None if "datasets" in sys.modules and running_map() else [*text]


def _get_plan(
    encoder: Encoder, keywords: dict[str, Any], target_length: int | None
) -> tuple[Options, RowLayout | None]:
    """Parses the keywords and picks the fast path, cached because a loop repeats the same ones."""
    plans = _plans.get(encoder) or _plans.setdefault(encoder, {})
    key = target_length, *keywords.items(), *map(type, keywords.values())
    try:
        return plans[key]
    except KeyError:
        if len(plans) >= MAX_CACHED_PLANS:
            plans.clear()
    except TypeError:  # a value that cannot be hashed
        return _parse_call_options(encoder, keywords, target_length), None
    options = _parse_call_options(encoder, keywords, target_length)
    plan = plans[key] = options, RowLayout.of(encoder, options)
    return plan


def _parse_call_options(
    encoder: Encoder, keywords: dict[str, Any], target_length: int | None
) -> Options:
    """Parses the keywords of a call, and fills in the defaults of `transformers`."""
    passed = {name: v for name, v in keywords.items() if name in _COLUMN_OPTIONS and v is not None}
    options, attributes = parse_options(BatchOptions, passed), get_attributes(encoder.source)
    truncation, padding = truncation_strategy(options), padding_strategy(options)
    # Without a length from the caller or the model, `transformers` neither cuts nor pads to one.
    if options["max_length"] is None and encoder.engine.settings.model_max_length is None:
        truncation = "do_not_truncate"
        padding = "do_not_pad" if padding == "max_length" else padding
    inputs, pad_id = attributes.input_names, attributes.ids.get("pad")
    return options | {
        "return_token_type_ids": passed.get("return_token_type_ids", "token_type_ids" in inputs),
        "return_attention_mask": passed.get("return_attention_mask", "attention_mask" in inputs),
        "truncation": truncation,
        "padding": padding,
        "max_length": options["max_length" if target_length is None else "max_target_length"],
        "pad_token": passed.get("pad_token", None if padding == "do_not_pad" else pad_id),
    }


def is_single_text(text: Any, is_split: bool) -> bool:
    """Whether the input is one text, or with `is_split` one list of words, and not a batch."""
    if is_split and isinstance(text, list | tuple):
        return not text or isinstance(text[0], str)
    return isinstance(text, str)


def _split_batch(texts: Any, pairs: Any, options: ResultOptions) -> tuple[Any, Any]:
    """Gives a batch as a column of texts and one of pairs, also if each row holds both."""
    if isinstance(pairs, str):
        raise InputTypeError("with a batch of texts, text_pair must be a list of the same length")
    # A list is copied, because the result encodes it again when `word_ids` or the like is read.
    texts, pairs = (
        list(rows) if isinstance(rows, list | tuple) else rows for rows in (texts, pairs)
    )
    if pairs is None and isinstance(texts, list) and texts and isinstance(texts[0], list | tuple):
        first = texts[0]
        if not options["is_split_into_words"] or (first and isinstance(first[0], list | tuple)):
            if {len(row) if isinstance(row, list | tuple) else 0 for row in texts} != {2}:
                raise InputTypeError(
                    "each row must be a text or a pair of texts; for lists of words, pass "
                    "is_split_into_words=True"
                )
            return [row[0] for row in texts], [row[1] for row in texts]
    return texts, pairs


def _encode_details(
    encoder: Encoder, texts: Any, pairs: Any, options: Options
) -> dict[str, Column]:
    """Encodes again, with the columns behind `word_ids`, `tokens` and their like."""
    options = options | {"return_word_ids": True, "return_sequence_ids": True}
    columns = encoder.encode_columns(texts, pairs, options | {"return_offsets_mapping": True})
    tokens = Vocabulary.of(encoder.source).tokens.take(columns[IDS].flatten())
    return columns | {"tokens": results.list_column(tokens, list_lengths(columns[IDS]), None)}
