"""Encodes a table of conversations, or of prompts and completions, as `input_ids` and `labels`."""

import functools
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowtok.core.columns import layout, results
from arrowtok.core.columns.layout import Column, Mask
from arrowtok.core.columns.tables import Table, take_rows, with_columns
from arrowtok.core.columns.texts import is_text
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.groups import ChatOptions, ConversationOptions, Options
from arrowtok.core.postprocess.shape import Shape
from arrowtok.core.postprocess.special_tokens import find_role
from arrowtok.errors import InputError, InputTypeError, RowError
from arrowtok.kernels.arrays import Int64s
from arrowtok.transforms.chat import values
from arrowtok.transforms.chat.loss_mask import LabeledRows, encode_with_labels
from arrowtok.transforms.chat.options import TemplateSettings
from arrowtok.transforms.chat.rendering import RenderedBatch, Renderer, render_batches
from arrowtok.transforms.chat.template_choice import build_renderer
from arrowtok.util.logging import warn_once
from arrowtok.util.messages import option

BATCH_BYTES = 512 << 10  # of conversations: small, so that workers can share a small table
TEXT_BATCH_BYTES = 8 << 20


class Encoded(NamedTuple):
    """The new columns of a table, and the figures for its summary."""

    columns: dict[str, Column]
    kept: Int64s | None  # the input rows that the columns have; None if all
    unlabeled: int  # rows with nothing to train on, kept or not
    tokens: int
    tokens_learned: int  # in the loss mask; the summary stores the count under this name
    text_bytes: int
    counts: Counter[str]

    def append_to(self, table: Table) -> Table:
        """Appends the new columns to the input table, and leaves out the rows that were dropped."""
        if self.kept is not None:
            kept = [take_rows(column, pa.array(self.kept)) for column in table.columns]
            table = type(table).from_arrays(kept, schema=table.schema)
        return with_columns(table, self.columns)


def encode(encoder: Encoder, columns: dict[str, Any], options: Options) -> Encoded:
    """Renders, encodes, labels, truncates and pads. `columns` are keyed by their options' names."""
    table = _as_table(columns)
    shape = encoder.shape(_without_special_tokens(options), False)
    batches, rows_done, text_bytes, counts = [], 0, 0, Counter[str]()
    try:
        for rows, rendered in _label_batches(encoder, table, options):
            batches.append(rows.truncate(shape.truncating) if shape.truncating else rows)
            counts.update(rendered.counts)
            text_bytes += pc.sum(pc.binary_length(rendered.texts)).as_py() or 0
            rows_done += len(rows.lengths)
    except RowError as error:
        raise error.moved(rows_done) from None
    rows, kept = LabeledRows.concat(batches), None

    trained = rows.count_trained()
    is_unlabeled = rows.valid & (trained == 0) & (not options["add_generation_prompt"])
    if is_unlabeled.any() and options["unlabeled"] == "error":
        within = (
            f" within {option('max_length', shape.truncating.room)}" if shape.truncating else ""
        )
        raise RowError(
            int(is_unlabeled.argmax()),
            "there is nothing to train on: no turn with the role 'assistant', or "
            f"completion{within}; to go on, pass {option('unlabeled', 'drop')}",
        )
    if is_unlabeled.any() and options["unlabeled"] == "drop":
        rows, kept = rows.filter(~is_unlabeled), np.flatnonzero(~is_unlabeled)
    figures = int(is_unlabeled.sum()), len(rows.ids), int(trained.sum()), text_bytes
    return Encoded(_to_columns(rows, shape), kept, *figures, counts)


def encode_and_warn(encoder: Encoder, columns: dict[str, Any], options: Options) -> Encoded:
    """Encodes for a caller that gets no summary, and so warns of rows with nothing to train on."""
    encoded = encode(encoder, columns, options)
    if encoded.unlabeled:
        warn_once("some rows have nothing to train on")
    return encoded


def encode_conversation(
    encoder: Encoder, messages: Any, options: Options
) -> tuple[str, Options, Mask]:
    """Returns a single conversation's text, the options that encode it, and its loss mask."""
    table, text_options = (
        _as_table({"messages_column": [messages]}),
        _without_special_tokens(options),
    )
    [(rows, rendered)] = _label_batches(encoder, table, options)
    shape = encoder.shape(text_options, False)
    rows = rows.truncate(shape.truncating) if shape.truncating else rows
    rows = rows.pad(shape.padding)[0] if shape.padding else rows
    return rendered.texts[0].as_py(), text_options, rows.labels >= 0


def get_renderer(encoder: Encoder, options: ConversationOptions) -> Renderer:
    """Returns the cached renderer for a tokenizer and a call's options."""
    return build_renderer(encoder.source, encoder.source.chat, TemplateSettings.of(options))


def is_plain_text(schema: pa.Schema, options: ChatOptions) -> bool:
    """Whether prompts and completions are joined as text, with no chat template.

    The fields of `schema` are named for their options.
    """
    if options["chat"]:
        return False
    types = [schema.field(name).type for name in ("prompt_column", "completion_column")]
    return all(is_text(type) and not hasattr(type, "storage_type") for type in types)


def _as_table(columns: dict[str, Any]) -> pa.Table:
    arrays = {name: values.as_column(column) for name, column in columns.items()}
    if len(sizes := {len(array) for array in arrays.values()}) > 1:
        raise InputError(f"the columns must have as many rows, not {sorted(sizes)}")
    for name, array in arrays.items():
        if pa.types.is_primitive(array.type) and not pa.types.is_null(array.type):
            raise InputTypeError(
                f"{option(name)} names a column of {array.type}; choose one of lists or text"
            )
    return pa.table(arrays)


@functools.lru_cache(16)
def _without_special_tokens(options: Options) -> Options:
    """Options for rendered text, in which the template has written the special tokens."""
    return options | {
        "add_special_tokens": False,
        "append_eos": False,
        "split_special_tokens": False,
    }


@functools.lru_cache(16)
def _without_length_limits(options: Options) -> Options:
    """Options for whole rows, which are truncated and padded only after they are labeled."""
    return options | {
        "truncation": False,
        "max_length": None,
        "padding": False,
        "return_attention_mask": False,
    }


def _label_batches(
    encoder: Encoder, table: pa.Table, options: Options
) -> Iterator[tuple[LabeledRows, RenderedBatch]]:
    """Yields the ids and labels of each batch, untruncated, with the text that they came from."""
    batches: Iterator[RenderedBatch]
    if is_plain := is_plain_text(table.schema, options):
        if options["add_generation_prompt"]:
            raise InputError(
                f"{option('add_generation_prompt', True)} needs a chat template; "
                f"pass {option('chat', True)} with it"
            )
        shape = encoder.shape(_without_length_limits(options), False)
        bos = _added_bos(encoder, shape)
        batches = (_join_completions(batch, bos) for batch in _split(table, TEXT_BATCH_BYTES))
    else:
        if options["split_special_tokens"]:
            raise InputError(
                f"{option('split_special_tokens', True)} would split the template's own special "
                "tokens; leave it out"
            )
        shape = encoder.shape(_without_length_limits(_without_special_tokens(options)), False)
        # Rendering evicts the engine's tables from cache, so a large table takes turns less often.
        size = min(max(layout.size_in_bytes(table) // 8, BATCH_BYTES), 4 * BATCH_BYTES)
        batches = render_batches(get_renderer(encoder, options), _split(table, size), options)
    for rendered in batches:
        rows = encode_with_labels(encoder.runner, shape, rendered)
        if options["train_on"] == "all":
            rows = rows._replace(labels=rows.ids) if is_plain else rows.invert_mask()
        yield rows, rendered


def _split(table: pa.Table, batch_bytes: int) -> list[pa.RecordBatch]:
    """Splits a table into at least one batch, so that a table of no rows gives columns too."""
    if not len(table):
        schema = pa.schema((name, pa.string()) for name in table.schema.names)
        return [pa.RecordBatch.from_pylist([], schema)]
    rows = max(batch_bytes * len(table) // max(layout.size_in_bytes(table), 1), 1)
    return [batch for batch in table.to_batches(rows) if len(batch)]


def _added_bos(encoder: Encoder, shape: Shape) -> str:
    """The BOS, if the tokenizer both adds it and would match it in the text; otherwise ""."""
    bos, operation = find_role(encoder.source, "bos"), shape.operation
    if bos and bos.id in operation.before and not operation.split_special_tokens:
        return bos.token
    return ""


def _join_completions(batch: pa.RecordBatch, bos: str) -> RenderedBatch:
    """Joins each prompt with its completion, which is trained on. Takes `bos` off the prompt."""
    prompts = _as_strings(batch["prompt_column"])
    completions = _as_strings(batch["completion_column"])
    if bos:
        rest = pc.utf8_slice_codeunits(prompts, len(bos))
        prompts = pc.if_else(pc.starts_with(prompts, bos), rest, prompts)
    texts = pc.binary_join_element_wise(prompts, completions, pa.scalar("", pa.large_string()))
    starts, ends = (pc.utf8_length(text).fill_null(0).to_numpy() for text in (prompts, texts))
    has_completion = ends > starts
    spans = np.stack([starts, ends], 1)[has_completion]
    return RenderedBatch(texts, spans, layout.lengths_to_offsets(has_completion), Counter())


def _as_strings(array: pa.Array) -> pa.Array:
    if array.type not in (pa.string(), pa.large_string()):
        return values.string_array(values.to_python(array))
    layout.check(array, full=True)
    return array.cast(pa.large_string())


def _to_columns(rows: LabeledRows, shape: Shape) -> dict[str, Column]:
    is_real = None
    if shape.padding:
        rows, is_real = rows.pad(shape.padding)
    flat = {"input_ids": results.int32_array(rows.ids), "labels": results.int32_array(rows.labels)}
    if "attention_mask" in shape.columns:
        mask = np.ones(len(rows.ids), np.int8) if is_real is None else is_real.view(np.int8)
        flat["attention_mask"] = pa.array(mask)
    valid = None if rows.valid.all() else rows.valid
    return {name: results.list_column(items, rows.lengths, valid) for name, items in flat.items()}
