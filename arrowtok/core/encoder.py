"""Runs one tokenizer on Arrow columns. Every feature calls this; `Tokenizer` is its public API."""

import functools
from typing import Any

import numpy as np

from arrowtok.core.columns import finder, id_lists, results
from arrowtok.core.columns.id_buffer import IdBuffer
from arrowtok.core.columns.layout import Column
from arrowtok.core.columns.tables import IDS, LABELS, SOURCE_ROW, Table, take_rows
from arrowtok.core.columns.texts import as_column, is_text, read_plain, to_small_batch
from arrowtok.core.jobs.runner import Runner
from arrowtok.core.options.groups import BatchOptions, EncodeOptions, TokenOptions
from arrowtok.core.options.values import (
    DEFAULTS,
    required_columns,
    select,
    truncation_strategy,
    updated,
)
from arrowtok.core.postprocess import encoding, pretokenized, templates
from arrowtok.core.postprocess.encoding import Input
from arrowtok.core.postprocess.shape import (
    ShapeOptions,
    check_supports_targets,
    resolve_shape,
    token_id,
)
from arrowtok.engine.table_cache import load_engine, load_tables
from arrowtok.errors import InputError, RowError, TokenizerError
from arrowtok.loading import Source
from arrowtok.util.messages import option

# Part of every fingerprint in `datasets`. Raise it whenever the same tokenizer and options come to
# give other columns, so that no cache serves the old ones.
OUTPUT_VERSION = 5


class Encoder:
    """Encodes and decodes columns. It is thread-safe and fork-safe, and pickles as its source."""

    def __init__(self, source: Source) -> None:
        self.source, self.engine = source, load_engine(source)
        try:
            templates.check(self.engine.post_processor)
        except TokenizerError as error:
            raise TokenizerError(f"{source.name}: {error}") from None
        self.runner = Runner(source, self.engine)
        self.shape = functools.lru_cache(32)(functools.partial(resolve_shape, source, self.engine))

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self.source,)

    def encode(self, texts: Any, options: EncodeOptions) -> Column:
        shape = self.shape(options, False)
        if shape.is_engine_only and (batch := read_plain(texts)):
            counts, ids = self.runner.encode_plain(batch, shape.operation, options)
            return results.list_column(results.int32_array(ids), counts, None)
        column = as_column(texts)
        columns = encoding.encode(self.runner, shape, [Input(column)])
        return results.chunked_like(column, columns[IDS])

    def encode_one(self, text: str, options: EncodeOptions) -> list[int]:
        shape = self.shape(options, False)
        if shape.is_engine_only and (batch := to_small_batch([text])):
            self.engine.run(shape.operation, batch, out := IdBuffer(len(batch.data), 0))
            return out.array[: out.used].tolist()
        ids = self.encode([text], options).values  # its `to_numpy` would import pandas
        return np.frombuffer(ids.buffers()[1] or b"", np.int32, len(ids), 4 * ids.offset).tolist()

    def count(self, texts: Any, options: EncodeOptions) -> Column:
        shape = self.shape(options, False)
        if shape.is_engine_only and (batch := to_small_batch(texts)):
            return encoding.count_small_batch(self.engine, shape, batch)
        column = as_column(texts)
        return results.chunked_like(column, encoding.count(self.runner, shape, Input(column)))

    def eos_id(self, options: TokenOptions) -> int:
        """Returns the id that `append_eos` appends."""
        return token_id(self.source, self.engine, "eos", options["eos_token"])

    def encode_columns(
        self, texts: Any, pairs: Any, options: BatchOptions, targets: Any = None
    ) -> dict[str, Column]:
        """Encodes texts, and returns only the new columns: Arrays, unless over 2^31 items."""
        inputs = [_to_input(texts, options["column"], options)]
        if pairs is not None:
            inputs.append(_to_input(pairs, options["pair_column"], options))
        columns = encoding.encode(self.runner, self.shape(options, pairs is not None), inputs)
        if targets is not None:
            labels = self._encode_labels(targets, options)
            columns[LABELS] = (
                take_rows(labels, columns[SOURCE_ROW]) if SOURCE_ROW in columns else labels
            )
        if options["output_column"] in (None, IDS):
            return columns
        if options["output_column"] in columns:
            taken = option("output_column", options["output_column"])
            raise InputError(f"{taken} is the name of another output column; choose another")
        return {options["output_column"]: columns.pop(IDS), **columns}

    def _encode_labels(self, targets: Any, options: BatchOptions) -> Column:
        check_supports_targets(self.source)
        target_options = updated(DEFAULTS, select(options, EncodeOptions))
        if truncation_strategy(options) != "do_not_truncate":
            target_options = target_options | {"truncation": True}
        if options["max_target_length"] is not None:
            target_options = target_options | {"max_length": options["max_target_length"]}
        inputs = [_to_input(targets, options["target_column"], target_options)]
        shape = self.shape(target_options, False).for_labels()
        return encoding.encode(self.runner, shape, inputs)[IDS]

    def encode_table(self, table: Table, options: BatchOptions) -> dict[str, Column]:
        """Encodes the columns of a table that the options name, and returns the new columns."""
        inputs = {
            keyword: finder.find_table_column(table, name, keyword)
            for keyword, name in required_columns(options).items()
        }
        return self.encode_inputs(inputs, options, table.schema)

    def encode_inputs(
        self, inputs: dict[str, Any], options: BatchOptions, present: Any = ()
    ) -> dict[str, Column]:
        """Encodes input columns, keyed by the option that names each.

        `present` is the table's schema, which the error for a column that is not text lists.
        """
        for keyword, column in inputs.items() if present else ():
            wants_words = options["is_split_into_words"] and keyword != "target_column"
            if isinstance(column, Column) and not wants_words and not is_text(column.type):
                raise finder.not_text_error(required_columns(options)[keyword], keyword, present)
        return self.encode_columns(
            inputs["column"], inputs.get("pair_column"), options, inputs.get("target_column")
        )

    def decode(
        self, ids: Any, skip_special_tokens: bool = False, skip_unknown: bool = False
    ) -> Column:
        from arrowtok.engine.decoders import Decoder

        column = id_lists.as_column(ids)
        decoder = load_tables(self.source, Decoder)
        decoded = []
        known = decoder.known if skip_unknown else None
        for block in id_lists.blocks(column, self.engine.vocab_size, known):
            try:
                texts = decoder.decode(block.ids, block.offsets, skip_special_tokens)
                decoded.append(results.string_column(texts, block.valid))
            except RowError as error:
                raise error.moved(block.first_row) from None
        return results.concat_strings(column, decoded)


def _to_input(texts: Any, name: str | None, options: ShapeOptions) -> Input:
    convert = pretokenized.as_column if options["is_split_into_words"] else as_column
    try:
        return Input(convert(texts), name)
    except RowError as error:
        raise error.moved(place=f"column {name!r}") from None
