"""One tokenizer at work on Arrow columns. Every use calls this; `Tokenizer` is its public face."""

import functools
from typing import Any

from arrowtok.columns import finder, id_lists, results
from arrowtok.columns.layout import Column
from arrowtok.columns.tables import Table
from arrowtok.columns.texts import as_column, few_strings
from arrowtok.engine.compiled import pipeline_for, tables_for
from arrowtok.errors import RowError, TokenizerError
from arrowtok.jobs.runner import Runner
from arrowtok.options import Options
from arrowtok.shaping import encoding, templates
from arrowtok.shaping.encoding import Input
from arrowtok.shaping.shape import resolve, token_id
from arrowtok.sources import Source

# Part of every fingerprint in `datasets`. Raise it whenever the same tokenizer and options come to
# give other columns, so that no cache serves the old ones.
OUTPUT_VERSION = 3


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

    def count(self, texts: Any, options: Options) -> Column:
        shape = self.shape(options, False)
        if shape.is_framed and (few := few_strings(texts)):
            return encoding.count_few(self.pipeline, shape, few)
        column = as_column(texts)
        return results.like(column, encoding.count(self.runner, shape, Input(column)))

    def eos_id(self, options: Options) -> int:
        """What `append_eos` appends."""
        return token_id(
            self.source, self.pipeline, "eos_token", options.eos_token, self.pipeline.eos_id
        )

    def encode_columns(self, texts: Any, pairs: Any, options: Options) -> dict[str, Column]:
        """Only the new columns. Each is an Array, unless it has more than 2^31 items."""
        inputs = [_input(texts, options.column)]
        if pairs is not None:
            inputs.append(_input(pairs, options.pair_column))
        return encoding.encode(self.runner, self.shape(options, pairs is not None), inputs)

    def encode_table(self, table: Table, options: Options) -> dict[str, Column]:
        texts, pairs = finder.text_column(table, options.column, "column"), None
        if options.pair_column is not None:
            pairs = finder.text_column(table, options.pair_column, "pair_column")
        return self.encode_columns(texts, pairs, options)

    def decode(self, ids: Any, skip_special_tokens: bool = False) -> Column:
        from arrowtok.engine.decoding import Decoder

        column = id_lists.as_column(ids)
        decoder = tables_for(self.source, Decoder)
        pieces = []
        for block in id_lists.blocks(column, self.pipeline.vocab_size):
            try:
                texts = decoder.decode(block.ids, block.offsets, skip_special_tokens)
                pieces.append(results.strings(texts, block.valid))
            except RowError as error:
                raise error.moved(block.first_row) from None
        return results.joined_strings(column, pieces)


def _input(texts: Any, name: str | None) -> Input:
    try:
        return Input(as_column(texts), name)
    except RowError as error:
        raise error.moved(place=f"column {name!r}") from None
