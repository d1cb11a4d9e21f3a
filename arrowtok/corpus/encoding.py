"""Text columns to ids, or to their number."""

import dataclasses

import pyarrow as pa
import pyarrow.compute as pc

from arrowtok.columns import texts
from arrowtok.columns.tables import SOURCE_ROW
from arrowtok.corpus.conversion import Converted, Totals, stored_ids, total
from arrowtok.errors import RowError
from arrowtok.options import EncodeOptions, Options
from arrowtok.tokenizer import Tokenizer, encode_table

ID_BYTES = 4


def text_columns(options: Options) -> dict[str, str]:
    """The columns to encode, by the option that chose each."""
    named = {"column": options.column, "pair_column": options.pair_column}
    return {option: column for option, column in named.items() if column is not None}


class Encoding:
    """A Converter. `settings` is JSON of all that decides its output, besides the tokenizer."""

    def __init__(self, tok: Tokenizer, options: Options) -> None:
        self.columns = list(dict.fromkeys(text_columns(options).values()))
        self.added_row_bytes = ID_BYTES * (options.max_length or 0) if options.padding else 0
        self.settings = dataclasses.asdict(options)
        del self.settings["n_jobs"], self.settings["backend"]  # they never change the result
        self._tok, self._options = tok, options

    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        encoded = encode_table(self._tok, table, self._options)
        if self._options.return_overflowing_tokens:
            rows = pc.add(encoded[SOURCE_ROW], rows_before)
            encoded = encoded.set_column(encoded.column_names.index(SOURCE_ROW), SOURCE_ROW, rows)
        if self._options.padding and "attention_mask" in encoded.column_names:
            tokens = total(pc.list_flatten(encoded["attention_mask"]))
        else:
            tokens = stored_ids(encoded)
        return Converted(encoded, self._totals(table, len(encoded), tokens))

    def _totals(self, table: pa.Table, rows: int, tokens: int) -> Totals:
        size = sum(texts.read(table[column]).size for column in self.columns)
        return Totals(len(table), rows, size, tokens)


class Counting(Encoding):
    """Stores no ids, unless the options leave no other way to count them."""

    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        options = self._options
        if options.pair_column is not None or options.return_overflowing_tokens or options.padding:
            return super().convert(table, rows_before)
        keywords = {name: getattr(options, name) for name in EncodeOptions.__optional_keys__}
        try:
            counts = self._tok.count(table[options.column], **keywords)
        except RowError as error:
            raise error.moved(place=f"column {options.column!r}") from None
        return Converted(table, self._totals(table, len(table), total(counts)))
