"""Text columns to ids."""

import dataclasses
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from arrowtok.columns import texts
from arrowtok.columns.tables import SOURCE_ROW
from arrowtok.corpus.conversion import Converted, Totals
from arrowtok.corpus.reading import TEXT, Input
from arrowtok.corpus.record import Record, TokenizerChoice
from arrowtok.options import Options
from arrowtok.tokenizer import Tokenizer, encode_table

ID_BYTES = 4


def text_columns(inputs: Sequence[Input], options: Options) -> list[str]:
    """The columns to encode, checked in every input."""
    named = {"column": options.column, "pair_column": options.pair_column}
    chosen = {option: column for option, column in named.items() if column is not None}
    for source in inputs:
        for option, column in chosen.items():
            source.require(column, option, TEXT)
    return list(dict.fromkeys(chosen.values()))


class Encoding:
    """A Converter."""

    def __init__(
        self, inputs: Sequence[Input], tok: Tokenizer, choice: TokenizerChoice, options: Options
    ) -> None:
        self.columns = text_columns(inputs, options)
        self.added_row_bytes = ID_BYTES * (options.max_length or 0) if options.padding else 0
        recorded = dataclasses.asdict(options)
        del recorded["n_jobs"], recorded["backend"]  # they never change the result
        record = Record(tokenizer=choice, tokenizer_hash=tok.fingerprint, options=recorded)
        self.metadata = record.as_metadata()
        self._tok, self._options = tok, options

    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        encoded = encode_table(self._tok, table, self._options)
        if self._options.return_overflowing_tokens:
            rows = pc.add(encoded[SOURCE_ROW], rows_before)
            encoded = encoded.set_column(encoded.column_names.index(SOURCE_ROW), SOURCE_ROW, rows)
        if self._options.padding:
            tokens = total(pc.list_flatten(encoded["attention_mask"]))
        else:
            tokens = total(pc.list_value_length(encoded["input_ids"]))
        size = sum(texts.read(table[column]).size for column in self.columns)
        return Converted(encoded, Totals(len(table), len(encoded), size, tokens))


def total(numbers: pa.Array | pa.ChunkedArray) -> int:
    return pc.sum(numbers).as_py() or 0
