"""What a run does to its rows: some columns become new ones, and the rest pass through."""

import functools
import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from arrowtok.core.columns import compute as pc
from arrowtok.core.columns import texts
from arrowtok.core.columns.layout import byte_lengths_of, is_list
from arrowtok.core.columns.tables import IDS, SOURCE_ROW, stored_ids, take_rows, with_columns
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.groups import ChunkOptions, Options, TextOptions, WorkerOptions
from arrowtok.core.options.values import (
    has_labels,
    ids_column,
    padding_strategy,
    required_columns,
    select,
)
from arrowtok.errors import RowError
from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.tokens.labels import IGNORED
from arrowtok.shards.metadata import Record, TokenizerChoice
from arrowtok.shards.summary import Totals
from arrowtok.shards.tokenizer_hash import identity_of
from arrowtok.transforms import chunking
from arrowtok.transforms.chat import values
from arrowtok.transforms.chat.options import chosen_columns, columns_among
from arrowtok.transforms.packing.tables import LOSS_MASKS

if TYPE_CHECKING:
    from arrowtok.pipeline.filters import Filter

# Options that version 1 lacks are recorded only when they are set, so that its plans still match.
_LATER = (
    "target_column", "output_column", "max_target_length", "is_split_into_words",
    "return_sequence_ids", "roles", "train_on", "add_generation_prompt",
)  # fmt: skip


class Converted(NamedTuple):
    table: pa.Table
    totals: Totals
    sources: Int64s | None = None  # the row that each came from, unless they are one for one


@dataclass(frozen=True)
class Conversion(ABC):
    encoder: Encoder
    options: Options
    schema: pa.Schema  # of the inputs
    filter: "Filter | None" = field(default=None, kw_only=True)

    @property
    def columns(self) -> list[str]:
        """Those that it reads."""
        return list(dict.fromkeys(columns_among(self.schema.names, self.options).values()))

    @property
    def has_labels(self) -> bool:
        """Whether it makes labels, or copies them along with ids as a mixture does."""
        copied = self.columns if IDS in self.columns else []
        return has_labels(self.options) or not LOSS_MASKS.isdisjoint(copied)

    @property
    def added_row_bytes(self) -> int:
        """What padding adds to a short row: ids, and perhaps labels and a mask."""
        token_bytes = 9 if has_labels(self.options) else 4
        return token_bytes * (self.options["max_length"] or 0) if self.options["padding"] else 0

    @property
    def numbers_rows(self) -> bool:
        """Whether its result says which row of all the inputs each row came from."""
        return self.options["return_overflowing_tokens"]

    @property
    def vocab_size(self) -> int:
        return self.encoder.pipeline.vocab_size

    def record(self, tokenizer: TokenizerChoice) -> Record:
        return Record(
            tokenizer=tokenizer,
            tokenizer_hash=self.encoder.source.digest,
            tokenizer_identity=identity_of(self.encoder.source),
            options=self.settings() | (self.filter.settings() if self.filter else {}),
            eos_token_id=self.appended_eos(),
        )

    def made(self, empty: pa.Table) -> list[pa.Field]:
        """The columns that it adds to a table of those that it reads."""
        return [f for f in self.convert(empty, 0).table.schema if f not in list(empty.schema)]

    def settings(self) -> dict[str, Any]:
        """JSON of all that decides its output, besides the tokenizer."""
        usual = {n: v for n, v in select(self.options, TextOptions).items() if n not in _LATER}
        settings = usual | {n: v for n, v in self.options.items() if n in _LATER}
        if (
            self.options["target_column"] is not None
            and padding_strategy(self.options) != "do_not_pad"
        ):
            settings["label_pad_token_id"] = IGNORED
        return settings

    def appended_eos(self) -> int | None:
        return self.encoder.eos_id(self.options) if self.options["append_eos"] else None

    def convert_chosen(self, table: pa.Table, rows_before: int) -> Converted:
        """Converts the rows that the filter keeps, and numbers them as they were."""
        if self.filter is None:
            return self.convert(table, rows_before)
        kept = self.filter.kept(table)
        columns = [take_rows(column, pa.array(kept)) for column in table.columns]
        try:
            result, totals, sources = self.convert(pa.table(columns, schema=table.schema), 0)
        except RowError as error:
            raise error.moved(int(kept[error.row]) - error.row) from None
        sources = kept if sources is None else kept[sources]
        if self.numbers_rows:
            place = result.column_names.index(SOURCE_ROW)
            numbers = pa.array(rows_before + sources, result[SOURCE_ROW].type)
            result = result.set_column(place, SOURCE_ROW, numbers)
        totals.rows = len(table)
        totals.counts.update(+Counter(rows_filtered=len(table) - len(kept)))
        return Converted(result, totals, sources)

    @abstractmethod
    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        """Appends the new columns. `rows_before` counts through all inputs.

        A RowError marks a bad row.
        """


class Encoding(Conversion):
    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        encoded = with_columns(table, self.encoder.encode_table(table, self.options))
        sources = None
        if self.options["return_overflowing_tokens"]:
            sources = encoded[SOURCE_ROW].to_numpy()
            rows = pc.add(encoded[SOURCE_ROW], rows_before)
            encoded = encoded.set_column(encoded.column_names.index(SOURCE_ROW), SOURCE_ROW, rows)
        if self.options["padding"] and "attention_mask" in encoded.column_names:
            tokens = _total(pc.list_flatten(encoded["attention_mask"]))
        else:
            tokens = stored_ids(encoded, ids_column(self.options))
        return Converted(encoded, self._totals(table, len(encoded), tokens), sources)

    def _totals(self, table: pa.Table, rows: int, tokens: int) -> Totals:
        read = (table[name] for name in self.columns)
        size = sum(texts.read(pc.list_flatten(c) if is_list(c.type) else c).size for c in read)
        counts = Counter(
            null_rows=_null_rows(table, self.columns),
            empty_texts=_empty_texts(table[self.options["column"]]),
        )
        return Totals(len(table), rows, size, tokens, +counts)


class Counting(Encoding):
    """Stores no ids, unless the options leave no other way to count them."""

    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        options = self.options
        is_shaped = (
            options["return_overflowing_tokens"]
            or options["padding"]
            or options["is_split_into_words"]
        )
        if is_shaped or len(required_columns(options)) > 1:
            return super().convert(table, rows_before)
        try:
            counts = self.encoder.count(table[options["column"]], options)
        except RowError as error:
            raise error.moved(place=f"column {options['column']!r}") from None
        return Converted(table, self._totals(table, len(table), _total(counts)))


class Chunking(Encoding):
    numbers_rows = True

    def made(self, empty: pa.Table) -> list[pa.Field]:
        self.convert(empty, 0)
        return list(chunking.SCHEMA)

    def settings(self) -> dict[str, Any]:
        own, workers = select(self.options, ChunkOptions), select(self.options, WorkerOptions)
        settings = {name: value for name, value in own.items() if name not in workers}
        return {"column": self.options["column"], **settings, "keep_indent": True}

    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        try:
            chunks = chunking.chunk(self.encoder, table[self.options["column"]], self.options)
        except RowError as error:
            raise error.moved(place=f"column {self.options['column']!r}") from None
        rows = chunks["row"].combine_chunks()
        others = {n: take_rows(table[n], rows) for n in table.column_names if n not in self.columns}
        made = {name: chunks[name] for name in chunks.column_names} | {
            "row": pc.add(rows, rows_before)
        }
        return Converted(
            pa.table(others | made),
            self._totals(table, len(chunks), _total(chunks["tokens"])),
            rows.to_numpy(),
        )


class Labelling(Conversion):
    """Conversations and completions. Jinja is slow to import, so each method does that itself."""

    def _is_chat(self) -> bool:
        from arrowtok.transforms.chat import encoding

        chosen = columns_among(self.schema.names, self.options)
        types = pa.schema({option: self.schema.field(name).type for option, name in chosen.items()})
        return not encoding.is_plain_text(types, self.options)

    def appended_eos(self) -> int | None:
        return None if self._is_chat() else super().appended_eos()

    def settings(self) -> dict[str, Any]:
        from arrowtok.transforms.chat import encoding

        options, chosen = self.options, columns_among(self.schema.names, self.options)
        is_chat = self._is_chat()
        settings = (
            super().settings() | chosen | {"unlabeled": options["unlabeled"], "chat": is_chat}
        )
        if not is_chat:
            return settings
        renderer = encoding.renderer_of(self.encoder, options)
        templates = "".join(dict.fromkeys([renderer.template, renderer.tool_template]))
        if renderer.last_resort and not renderer.has_stops():
            settings["closes_turns"] = True
        return settings | {
            "chat_template_hash": hashlib.sha256(templates.encode()).hexdigest(),
            "chat_template_kwargs": values.from_json(renderer.variables),
            "template_date": renderer.date or None,
        }

    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        from arrowtok.transforms.chat import encoding

        done = encoding.encode(self.encoder, chosen_columns(table, self.options), self.options)
        result = done.appended_to(table)
        counts = Counter(rows_without_labels=done.unlabeled, tokens_learned=done.tokens_learned)
        counts.update(done.counts + Counter(null_rows=result[IDS].null_count))
        return Converted(
            result, Totals(len(table), len(result), done.text_bytes, done.tokens, counts), done.kept
        )


@dataclass(frozen=True)
class Decoding(Conversion):
    output_column: str
    skip_special_tokens: bool

    def settings(self) -> dict[str, Any]:
        return {"decoded": self.options["column"], "skip_special_tokens": self.skip_special_tokens}

    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        ids = table[self.options["column"]]
        try:
            text = self.encoder.decode(ids, self.skip_special_tokens)
        except RowError as error:
            raise error.moved(place=f"column {self.options['column']!r}") from None
        totals = Totals(
            len(table), len(table), texts.read(text).size, _total(pc.list_value_length(ids))
        )
        return Converted(table.append_column(self.output_column, text), totals)


def _null_rows(table: pa.Table, columns: list[str]) -> int:
    if len(columns) == 1 and not pa.types.is_dictionary(table[columns[0]].type):
        return table[columns[0]].null_count
    return _total(functools.reduce(pc.or_, (table[name].is_null() for name in columns)))


def _empty_texts(column: pa.ChunkedArray) -> int:
    if is_list(column.type):
        return _total(pc.equal(pc.list_value_length(column), 0))
    if column.type not in (pa.string(), pa.large_string()):
        column = column.cast(pa.large_binary())
    return int((byte_lengths_of(column) == 0).sum()) - column.null_count


def _total(numbers: pa.Array | pa.ChunkedArray) -> int:
    return pc.sum(numbers).as_py() or 0
