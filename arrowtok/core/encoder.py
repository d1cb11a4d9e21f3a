"""One tokenizer at work on Arrow columns. Every use calls this; `Tokenizer` is its public face."""

import functools
from typing import Any

import numpy as np

from arrowtok.core.columns import finder, id_lists, results
from arrowtok.core.columns.id_buffer import IdBuffer
from arrowtok.core.columns.layout import Column
from arrowtok.core.columns.tables import IDS, LABELS, SOURCE_ROW, Table, take_rows
from arrowtok.core.columns.texts import as_column, few_strings, is_text
from arrowtok.core.jobs.runner import Runner
from arrowtok.core.options.groups import EncodeOptions, Options
from arrowtok.core.options.values import (
    DEFAULTS,
    required_columns,
    select,
    truncation_strategy,
    updated,
)
from arrowtok.core.postprocess import encoding, pretokenized, templates
from arrowtok.core.postprocess.encoding import Input
from arrowtok.core.postprocess.shape import require_one_template, resolve, token_id
from arrowtok.engine.table_cache import pipeline_for, tables_for
from arrowtok.errors import InputError, RowError, TokenizerError
from arrowtok.loading import Source

# Part of every fingerprint in `datasets`. Raise it whenever the same tokenizer and options come to
# give other columns, so that no cache serves the old ones.
OUTPUT_VERSION = 5


class Encoder:
    """Safe to share among threads and across a fork. Its pickle is its source."""

    def __init__(self, source: Source) -> None:
        self.source, self.pipeline = source, pipeline_for(source)
        try:
            templates.check(self.pipeline.post_processor)
        except TokenizerError as error:
            raise TokenizerError(f"{source.name}: {error}") from None
        self.runner = Runner(source, self.pipeline)
        self.shape = functools.lru_cache(32)(functools.partial(resolve, source, self.pipeline))

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self.source,)

    def encode(self, texts: Any, options: Options) -> Column:
        shape = self.shape(options, False)
        if shape.is_framed and (few := few_strings(texts)):
            return encoding.encode_few(self.pipeline, shape, few)
        column = as_column(texts)
        columns = encoding.encode(self.runner, shape, [Input(column)])
        return results.like(column, columns["input_ids"])

    def encode_one(self, text: str, options: Options) -> list[int]:
        shape = self.shape(options, False)
        if shape.is_framed and (few := few_strings([text])):
            self.pipeline.run(shape.operation, few, out := IdBuffer(len(few.data), 0))
            return out.array[: out.used].tolist()
        ids = self.encode([text], options).values  # its `to_numpy` would import pandas
        return np.frombuffer(ids.buffers()[1] or b"", np.int32, len(ids), 4 * ids.offset).tolist()

    def count(self, texts: Any, options: Options) -> Column:
        shape = self.shape(options, False)
        if shape.is_framed and (few := few_strings(texts)):
            return encoding.count_few(self.pipeline, shape, few)
        column = as_column(texts)
        return results.like(column, encoding.count(self.runner, shape, Input(column)))

    def eos_id(self, options: Options) -> int:
        """What `append_eos` appends."""
        return token_id(self.source, self.pipeline, "eos", options["eos_token"])

    def encode_columns(
        self, texts: Any, pairs: Any, options: Options, targets: Any = None
    ) -> dict[str, Column]:
        """Only the new columns. Each is an Array, unless it has more than 2^31 items."""
        inputs = [_input(texts, options["column"], options)]
        if pairs is not None:
            inputs.append(_input(pairs, options["pair_column"], options))
        columns = encoding.encode(self.runner, self.shape(options, pairs is not None), inputs)
        if targets is not None:
            labels = self._labels(targets, options)
            columns[LABELS] = (
                take_rows(labels, columns[SOURCE_ROW]) if SOURCE_ROW in columns else labels
            )
        if options["output_column"] in (None, IDS):
            return columns
        if options["output_column"] in columns:
            raise InputError(f"output_column={options['output_column']!r} is taken; choose another")
        return {options["output_column"]: columns.pop(IDS), **columns}

    def _labels(self, targets: Any, options: Options) -> Column:
        require_one_template(self.source)
        own = updated(DEFAULTS, select(options, EncodeOptions))
        if truncation_strategy(options) != "do_not_truncate":
            own = own | {"truncation": True}
        if options["max_target_length"] is not None:
            own = own | {"max_length": options["max_target_length"]}
        inputs = [_input(targets, options["target_column"], own)]
        return encoding.encode(self.runner, self.shape(own, False).for_labels(), inputs)[IDS]

    def encode_table(self, table: Table, options: Options) -> dict[str, Column]:
        found = {
            option: finder.column_in(table, name, option)
            for option, name in required_columns(options).items()
        }
        return self.encode_found(found, options, table.schema)

    def encode_found(
        self, found: dict[str, Any], options: Options, present: Any = ()
    ) -> dict[str, Column]:
        """`found` has the columns by the options that name them. An error lists those `present`."""
        for option, column in found.items() if present else ():
            wants_words = options["is_split_into_words"] and option != "target_column"
            if isinstance(column, Column) and not wants_words and not is_text(column.type):
                raise finder.not_text(required_columns(options)[option], option, present)
        return self.encode_columns(
            found["column"], found.get("pair_column"), options, found.get("target_column")
        )

    def decode(
        self, ids: Any, skip_special_tokens: bool = False, skip_unknown: bool = False
    ) -> Column:
        from arrowtok.engine.decoders import Decoder

        column = id_lists.as_column(ids)
        decoder = tables_for(self.source, Decoder)
        pieces = []
        known = decoder.known if skip_unknown else None
        for block in id_lists.blocks(column, self.pipeline.vocab_size, known):
            try:
                texts = decoder.decode(block.ids, block.offsets, skip_special_tokens)
                pieces.append(results.strings(texts, block.valid))
            except RowError as error:
                raise error.moved(block.first_row) from None
        return results.joined_strings(column, pieces)


def _input(texts: Any, name: str | None, options: Options) -> Input:
    try:
        return Input(
            (pretokenized.as_column if options["is_split_into_words"] else as_column)(texts), name
        )
    except RowError as error:
        raise error.moved(place=f"column {name!r}") from None
