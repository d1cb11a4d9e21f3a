"""From a table of conversations, or of prompts and completions, to finished columns."""

import functools
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowtok.core.columns import layout, results
from arrowtok.core.columns.layout import Column, Mask
from arrowtok.core.columns.tables import Table, take_rows, with_columns
from arrowtok.core.columns.texts import is_text
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.groups import Options
from arrowtok.core.postprocess import shape
from arrowtok.core.postprocess.special_tokens import role_of
from arrowtok.core.vocabulary import Vocabulary
from arrowtok.errors import InputError, InputTypeError, RowError, TokenizerError
from arrowtok.kernels.arrays import Int64s
from arrowtok.loading import Source
from arrowtok.transforms.chat import loss_mask, template_choice, values
from arrowtok.transforms.chat.loss_mask import Labeled
from arrowtok.transforms.chat.options import dated
from arrowtok.transforms.chat.rendering import Renderer, Spanned, rendered
from arrowtok.util.logging import warn_once

BATCH_BYTES = 512 << 10  # of conversations, rendered and then encoded while they are in cache
TEXT_BATCH_BYTES = 8 << 20


class Encoded(NamedTuple):
    columns: dict[str, Column]
    kept: Int64s | None  # the rows that the columns have; None if all
    unlabeled: int  # rows with nothing to learn, kept or not
    tokens: int
    tokens_learned: int
    text_bytes: int
    counts: Counter[str]  # for the summary

    def reported(self) -> "Encoded":
        if self.unlabeled:
            warn_once("some rows have nothing to learn")
        return self

    def appended_to(self, table: Table) -> Table:
        if self.kept is not None:
            kept = [take_rows(column, pa.array(self.kept)) for column in table.columns]
            table = type(table).from_arrays(kept, schema=table.schema)
        return with_columns(table, self.columns)


def encode(encoder: Encoder, columns: dict[str, Any], options: Options) -> Encoded:
    table = _table(columns)
    cutting = encoder.shape(_unframed(options), False)
    pieces, rows, text_bytes, counts = [], 0, 0, Counter[str]()
    try:
        for piece, batch in _labeled(encoder, table, options):
            size = pc.sum(pc.binary_length(batch.texts)).as_py() or 0
            counts.update(batch.counts)
            pieces.append(piece.truncated(cutting.truncating) if cutting.truncating else piece)
            rows, text_bytes = rows + len(piece.counts), text_bytes + size
    except RowError as error:
        raise error.moved(rows) from None
    whole = (
        pieces[0] if len(pieces) == 1 else Labeled(*map(np.concatenate, zip(*pieces, strict=True)))
    )

    learned = whole.learned()
    is_unlabeled, kept = whole.valid & (learned == 0) & (not options["add_generation_prompt"]), None
    if is_unlabeled.any() and options["unlabeled"] == "error":
        raise RowError(int(is_unlabeled.argmax()), _nothing_to_learn(cutting))
    if is_unlabeled.any() and options["unlabeled"] == "drop":
        whole, kept = whole.selected(~is_unlabeled), np.flatnonzero(~is_unlabeled)
    figures = int(is_unlabeled.sum()), len(whole.ids), int(learned.sum()), text_bytes
    return Encoded(_columns(whole, cutting), kept, *figures, counts)


def one(encoder: Encoder, messages: Any, options: Options) -> tuple[str, Options, Mask]:
    """A conversation's text, the options that encode it, and which of its tokens are learned."""
    [(labeled, batch)] = _labeled(encoder, _table({"messages_column": [messages]}), options)
    cutting = encoder.shape(_unframed(options), False)
    labeled = labeled.truncated(cutting.truncating) if cutting.truncating else labeled
    labeled = labeled.padded(cutting.padding)[0] if cutting.padding else labeled
    return batch.texts[0].as_py(), _unframed(options), labeled.labels >= 0


def with_fixed_date(encoder: Encoder, options: Options) -> Options:
    """So that one run prints one date. Without a date to print, fingerprints outlast the day."""
    texts = [options["chat_template"] or "", encoder.source.chat.decode(errors="ignore")]
    return dated(options) if any("strftime_now" in text for text in texts) else options


def renderer_of(encoder: Encoder, options: Options) -> Renderer:
    return _renderer(encoder.source, encoder.source.chat, dated(options))


@functools.lru_cache(16)
def _renderer(source: Source, templates: bytes, options: Options) -> Renderer:
    """Sources that differ only in `templates` are equal, so those are part of the key."""
    special_tokens = Vocabulary.of(source).special_tokens
    renderer = template_choice.renderer_for(source, special_tokens, options)
    if not options["append_eos"] or options["add_generation_prompt"] or not renderer.lacks_stops():
        return renderer
    if not (eos := values.from_json(renderer.variables).get("eos_token")):
        raise TokenizerError(
            "the chat template ends turns with no token, and this tokenizer names no EOS, so a "
            "model could not learn to stop; pass eos_token=..., or append_eos=False"
        )
    return msgspec.structs.replace(renderer, last_resort=eos)


def is_plain_text(schema: pa.Schema, options: Options) -> bool:
    """`schema` has the chosen columns, under their options' names."""
    if options["chat"]:
        return False
    kinds = [schema.field(option).type for option in ("prompt_column", "completion_column")]
    return all(is_text(kind) and not hasattr(kind, "storage_type") for kind in kinds)


def _table(columns: dict[str, Any]) -> pa.Table:
    arrays = {option: values.as_column(column) for option, column in columns.items()}
    if len(sizes := {len(array) for array in arrays.values()}) > 1:
        raise InputError(f"the columns must have as many rows, not {sorted(sizes)}")
    for option, array in arrays.items():
        kind = array.type
        if pa.types.is_primitive(kind) and not pa.types.is_null(kind):
            raise InputTypeError(f"{option}= names a column of {kind}; choose one of lists or text")
    return pa.table(arrays)


@functools.lru_cache(16)
def _unframed(options: Options) -> Options:
    """A template writes its own special tokens, and finished rows are cut like any others."""
    return options | {
        "add_special_tokens": False,
        "append_eos": False,
        "split_special_tokens": False,
    }


@functools.lru_cache(16)
def _whole(options: Options) -> Options:
    return options | {
        "truncation": False,
        "max_length": None,
        "padding": False,
        "return_attention_mask": False,
    }


def _labeled(
    encoder: Encoder, table: pa.Table, options: Options
) -> Iterator[tuple[Labeled, Spanned]]:
    spanned: Iterator[Spanned]
    if is_plain := is_plain_text(table.schema, options):
        if options["add_generation_prompt"]:
            raise InputError("add_generation_prompt needs a chat template; pass chat=True with it")
        framing = encoder.shape(_whole(options), False)
        bos = _added_bos(encoder, framing)
        spanned = (_joined(batch, bos) for batch in _batches(table, TEXT_BATCH_BYTES))
    else:
        if options["split_special_tokens"]:
            raise InputError("split_special_tokens would split the template's own; leave it out")
        framing = encoder.shape(_whole(_unframed(options)), False)
        renderer = renderer_of(encoder, options)
        spanned = rendered(
            renderer, _batches(table, BATCH_BYTES), options["n_jobs"], options["backend"]
        )
    for batch in spanned:
        labeled = loss_mask.label(encoder.runner, framing, batch)
        if options["train_on"] == "all":
            labeled = labeled._replace(labels=labeled.ids) if is_plain else labeled.inverted()
        yield labeled, batch


def _batches(table: pa.Table, size: int) -> list[pa.RecordBatch]:
    """At least one, so that a table of no rows gives columns too."""
    if not len(table):
        return [
            pa.RecordBatch.from_pylist([], pa.schema((n, pa.string()) for n in table.schema.names))
        ]
    rows = max(size * len(table) // max(layout.size_of(table), 1), 1)
    return [batch for batch in table.to_batches(rows) if len(batch)]


def _added_bos(encoder: Encoder, framing: shape.Shape) -> str:
    bos, operation = role_of(encoder.source, "bos"), framing.operation
    is_found = bos and bos.id in operation.before and not operation.split_special_tokens
    return bos.token if bos and is_found else ""


def _joined(batch: pa.RecordBatch, bos: str) -> Spanned:
    """Each prompt with its completion. A BOS that is added anyway is taken off the prompt."""
    prompts, completions = (
        _strings(batch[name]) for name in ("prompt_column", "completion_column")
    )
    if bos:
        rest = pc.utf8_slice_codeunits(prompts, len(bos))
        prompts = pc.if_else(pc.starts_with(prompts, bos), rest, prompts)
    texts = pc.binary_join_element_wise(prompts, completions, pa.scalar("", pa.large_string()))
    starts, ends = (pc.utf8_length(text).fill_null(0).to_numpy() for text in (prompts, texts))
    is_filled = ends > starts
    return Spanned(
        texts, np.stack([starts, ends], 1)[is_filled], layout.offsets_of(is_filled), Counter()
    )


def _strings(array: pa.Array) -> pa.Array:
    if array.type not in (pa.string(), pa.large_string()):
        return values.strings(values.rows_of(array))
    layout.check(array, full=True)
    return array.cast(pa.large_string())


def _nothing_to_learn(cutting: shape.Shape) -> str:
    within = f" within max_length={cutting.truncating.room}" if cutting.truncating else ""
    return (
        f"there is nothing to learn: no turn with the role 'assistant', or completion{within}; "
        'to go on, pass unlabeled="drop"'
    )


def _columns(rows: Labeled, cutting: shape.Shape) -> dict[str, Column]:
    is_real = None
    if cutting.padding:
        rows, is_real = rows.padded(cutting.padding)
    flat = {"input_ids": results.int32s(rows.ids), "labels": results.int32s(rows.labels)}
    if "attention_mask" in cutting.columns:
        mask = np.ones(len(rows.ids), np.int8) if is_real is None else is_real.view(np.int8)
        flat["attention_mask"] = pa.array(mask)
    valid = None if rows.valid.all() else rows.valid
    return {name: results.lists(items, rows.counts, valid) for name, items in flat.items()}
