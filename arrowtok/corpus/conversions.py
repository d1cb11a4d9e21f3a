"""What a run does to its rows: some columns become new ones, and the rest pass through."""

import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from arrowtok.chat import values
from arrowtok.chat.options import chosen_columns, columns_among
from arrowtok.columns import texts
from arrowtok.columns.tables import SOURCE_ROW, stored_ids, with_columns
from arrowtok.corpus.summary import Totals
from arrowtok.encoder import Encoder
from arrowtok.errors import RowError
from arrowtok.options import Options, TextOptions


class Converted(NamedTuple):
    table: pa.Table
    totals: Totals


@dataclass(frozen=True)
class Conversion(ABC):
    encoder: Encoder
    options: Options
    schema: pa.Schema  # of the inputs

    @property
    def columns(self) -> list[str]:
        """Those that it reads."""
        return list(dict.fromkeys(columns_among(self.schema.names, self.options).values()))

    @property
    def added_row_bytes(self) -> int:
        """What padding adds to a short row: ids, and perhaps labels and a mask."""
        token_bytes = 9 if self.options.has_labels else 4
        return token_bytes * (self.options.max_length or 0) if self.options.padding else 0

    def settings(self) -> dict[str, Any]:
        """JSON of all that decides its output, besides the tokenizer."""
        return self.options.among(TextOptions)

    @abstractmethod
    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        """Appends the new columns. `rows_before` counts through all inputs.

        A RowError marks a bad row.
        """


class Encoding(Conversion):
    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        encoded = with_columns(table, self.encoder.encode_table(table, self.options))
        if self.options.return_overflowing_tokens:
            rows = pc.add(encoded[SOURCE_ROW], rows_before)
            encoded = encoded.set_column(encoded.column_names.index(SOURCE_ROW), SOURCE_ROW, rows)
        if self.options.padding and "attention_mask" in encoded.column_names:
            tokens = _total(pc.list_flatten(encoded["attention_mask"]))
        else:
            tokens = stored_ids(encoded)
        return Converted(encoded, self._totals(table, len(encoded), tokens))

    def _totals(self, table: pa.Table, rows: int, tokens: int) -> Totals:
        size = sum(texts.read(table[column]).size for column in self.columns)
        return Totals(len(table), rows, size, tokens)


class Counting(Encoding):
    """Stores no ids, unless the options leave no other way to count them."""

    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        options = self.options
        if options.pair_column is not None or options.return_overflowing_tokens or options.padding:
            return super().convert(table, rows_before)
        try:
            counts = self.encoder.count(table[options.column], options)
        except RowError as error:
            raise error.moved(place=f"column {options.column!r}") from None
        return Converted(table, self._totals(table, len(table), _total(counts)))


class Labelling(Conversion):
    """Conversations and completions. Jinja is slow to import, so each method does that itself."""

    def settings(self) -> dict[str, Any]:
        from arrowtok.chat import encoding

        options, chosen = self.options, columns_among(self.schema.names, self.options)
        types = pa.schema({option: self.schema.field(name).type for option, name in chosen.items()})
        is_chat = not encoding.is_plain_text(types, options)
        settings = super().settings() | chosen | {"unlabeled": options.unlabeled, "chat": is_chat}
        if not is_chat:
            return settings
        renderer = encoding.renderer_of(self.encoder, options)
        templates = "".join(dict.fromkeys([renderer.template, renderer.tool_template]))
        return settings | {
            "chat_template_hash": hashlib.sha256(templates.encode()).hexdigest(),
            "chat_template_kwargs": values.from_json(renderer.variables),
            "template_date": renderer.date or None,
        }

    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        from arrowtok.chat import encoding

        done = encoding.encode(self.encoder, chosen_columns(table, self.options), self.options)
        result = done.appended_to(table)
        counts = Counter(rows_without_labels=done.unlabeled, tokens_learned=done.tokens_learned)
        return Converted(
            result, Totals(len(table), len(result), done.text_bytes, done.tokens, counts)
        )


@dataclass(frozen=True)
class Decoding(Conversion):
    output_column: str
    skip_special_tokens: bool

    def settings(self) -> dict[str, Any]:
        return {"decoded": self.options.column, "skip_special_tokens": self.skip_special_tokens}

    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        ids = table[self.options.column]
        try:
            text = self.encoder.decode(ids, self.skip_special_tokens)
        except RowError as error:
            raise error.moved(place=f"column {self.options.column!r}") from None
        totals = Totals(
            len(table), len(table), texts.read(text).size, _total(pc.list_value_length(ids))
        )
        return Converted(table.append_column(self.output_column, text), totals)


def _total(numbers: pa.Array | pa.ChunkedArray) -> int:
    return pc.sum(numbers).as_py() or 0
