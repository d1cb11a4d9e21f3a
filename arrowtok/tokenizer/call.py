"""`tok(text, ...)`: the arguments of `transformers` as options, and columns under its keys."""

import functools
import weakref
from typing import Any

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import results
from arrowtok.core.columns.layout import Column, imported, lengths_of
from arrowtok.core.columns.tables import IDS, LABELS, SOURCE_ROW
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.declaration import declared, refuse_unknown
from arrowtok.core.options.groups import BatchOptions, CallOptions, Options
from arrowtok.core.options.values import (
    padding_strategy,
    parse_options,
    truncation_strategy,
    updated,
)
from arrowtok.core.postprocess.shape import require_one_template
from arrowtok.core.small_batches import RowLayout, are_few
from arrowtok.core.traits import Traits
from arrowtok.core.vocabulary import Vocabulary
from arrowtok.errors import InputError, InputTypeError, RowError
from arrowtok.integrations.transformers.batch_encoding import BatchEncoding

_COLUMN_OPTIONS, _CALL_OPTIONS = declared(BatchOptions).keys(), declared(CallOptions).keys()
KEPT_PLANS = 64
_plans = weakref.WeakKeyDictionary[Encoder, dict[Any, tuple[Options, RowLayout | None]]]()


def call(
    encoder: Encoder, inputs: tuple[Any, Any], targets: tuple[Any, Any], keywords: dict[str, Any]
) -> BatchEncoding:
    """`inputs` and `targets` are each a text and its pair."""
    if inputs[0] is None and targets[0] is None:
        raise InputError("there is nothing to encode; pass text= or text_target=")
    if not keywords.keys() <= _CALL_OPTIONS:
        refuse_unknown(keywords, CallOptions)
    if targets[0] is not None:
        require_one_template(encoder.source)
    target_length = keywords.get("max_target_length")
    if inputs[0] is None:
        return _encoded(encoder, *targets, keywords, target_length)
    encoded = _encoded(encoder, *inputs, keywords, None)
    if targets[0] is not None:
        encoded[LABELS] = _encoded(encoder, *targets, keywords, target_length).unread(IDS)
    return encoded


def _encoded(
    encoder: Encoder, text: Any, pair: Any, keywords: dict[str, Any], length: int | None
) -> BatchEncoding:
    (options, layout), tensors = _plan(encoder, keywords, length), keywords.get("return_tensors")
    if layout and type(text) is str and pair is None and are_few([text]):
        rows = layout.columns(encoder, [text])
        one: dict[str, Any] = {
            name: own[0] if tensors is None else np.array(own, np.int64)
            for name, own in rows.items()
        }
        if keywords.get("return_length"):
            one["length"] = [len(rows[IDS][0])]
        trace = functools.partial(_traced, encoder, [text], None, options)
        return BatchEncoding(one, trace).convert_to_tensors(tensors)
    is_alone = is_one(text, options["is_split_into_words"])
    texts, pairs = ([text], [pair] if pair else None) if is_alone else _batch(text, pair, options)
    found = encoder.encode_columns(texts, pairs, options)
    if found[IDS].null_count:
        row = int(np.argmax(found[IDS].is_null()))
        raise RowError(
            row, "a text is None; leave the row out, or use encode_batch, which keeps it"
        )
    columns = {name: column for name, column in found.items() if name != SOURCE_ROW}
    if keywords.get("return_length"):
        columns["length"] = pa.array(lengths_of(found[IDS]))
    if options["return_overflowing_tokens"]:
        columns[SOURCE_ROW] = found[SOURCE_ROW]
    encoded = BatchEncoding(columns, functools.partial(_traced, encoder, texts, pairs, options))
    if is_alone and tensors is None and not options["return_overflowing_tokens"]:
        for name in columns.keys() - {"length"}:
            encoded[name] = encoded[name][0]
    return encoded.convert_to_tensors(tensors)


def _plan(
    encoder: Encoder, keywords: dict[str, Any], length: int | None
) -> tuple[Options, RowLayout | None]:
    """A loop over sentences passes the same keywords each time, so they are checked once."""
    plans = _plans.get(encoder) or _plans.setdefault(encoder, {})
    key = length, *keywords.items(), *map(type, keywords.values())
    try:
        return plans[key]
    except KeyError:
        if len(plans) >= KEPT_PLANS:
            plans.clear()
    except TypeError:  # a value that cannot be hashed
        return _options(encoder, keywords, length), None
    options = _options(encoder, keywords, length)
    plan = plans[key] = options, RowLayout.of(encoder, options)
    return plan


def _options(encoder: Encoder, keywords: dict[str, Any], length: int | None) -> Options:
    given = {name: v for name, v in keywords.items() if name in _COLUMN_OPTIONS and v is not None}
    options, traits = parse_options(BatchOptions, given), Traits.of(encoder.source)
    truncation, padding = truncation_strategy(options), padding_strategy(options)
    # With no length from either side, `transformers` does neither.
    if options["max_length"] is None and encoder.pipeline.settings.model_max_length is None:
        truncation = "do_not_truncate"
        padding = "do_not_pad" if padding == "max_length" else padding
    wanted = {
        f"return_{name}": name in traits.input_names
        for name in ("token_type_ids", "attention_mask")
    }
    return options | {
        **{name: given.get(name, usual) for name, usual in wanted.items()},
        "truncation": truncation,
        "padding": padding,
        "max_length": options["max_length"] if length is None else options["max_target_length"],
        "pad_token": given.get(
            "pad_token", None if padding == "do_not_pad" else traits.id_of("pad")
        ),
    }


def is_one(text: Any, is_split: bool) -> bool:
    if is_split and isinstance(text, list | tuple):
        return not text or isinstance(text[0], str)
    return isinstance(text, str)


def _batch(texts: Any, pairs: Any, options: Options) -> tuple[Any, Any]:
    """Lists are copied, since they may be encoded again later."""
    if isinstance(pairs, str):
        raise InputTypeError("with a batch of texts, text_pair must be a list of as many")
    texts, pairs = (
        rows if rows is None or imported(rows) is not None else _listed(rows)
        for rows in (texts, pairs)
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


def _listed(rows: Any) -> Any:
    """Whatever is no sequence of rows is left for the encoder to refuse."""
    return list(rows) if isinstance(rows, list | tuple) else rows


def _traced(encoder: Encoder, texts: Any, pairs: Any, options: Options) -> dict[str, Column]:
    wanted = {"return_word_ids": True, "return_sequence_ids": True, "return_offsets_mapping": True}
    columns = encoder.encode_columns(texts, pairs, updated(options, wanted))
    tokens = Vocabulary.of(encoder.source).tokens.take(columns[IDS].flatten())
    return columns | {"tokens": results.lists(tokens, lengths_of(columns[IDS]), None)}
