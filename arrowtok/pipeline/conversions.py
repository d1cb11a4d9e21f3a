"""What a run does to its rows: some columns become new ones, and the rest pass through."""

import functools
import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import pyarrow as pa

from arrowtok.core.columns import compute as pc
from arrowtok.core.columns import texts
from arrowtok.core.columns.layout import is_list, string_lengths
from arrowtok.core.columns.tables import IDS, SOURCE_ROW, count_table_ids, take_rows, with_columns
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.groups import ChunkOptions, Options, TextOptions, WorkerOptions
from arrowtok.core.options.values import (
    has_labels,
    ids_column,
    padding_strategy,
    required_columns,
    select,
    truncation_strategy,
)
from arrowtok.errors import RowError
from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.tokens.labels import IGNORE_INDEX
from arrowtok.shards.metadata import Record, TokenizerChoice
from arrowtok.shards.summary import Totals
from arrowtok.shards.tokenizer_hash import identity_of
from arrowtok.transforms import chunking
from arrowtok.transforms.chat import values
from arrowtok.transforms.chat.options import choose_column_names, take_input_columns
from arrowtok.transforms.packing.tables import LOSS_MASKS

if TYPE_CHECKING:
    from arrowtok.pipeline.filters import Filter

# Options that version 1 lacks are recorded only when they are set, so that its plans still match.
_RECORDED_IF_SET = (
    "target_column", "output_column", "max_target_length", "is_split_into_words",
    "return_sequence_ids", "roles", "train_on", "add_generation_prompt",
)  # fmt: skip


class Converted(NamedTuple):
    table: pa.Table
    totals: Totals  # without rows_written, which is counted after packing
    sources: Int64s | None = None  # the row that each came from, unless they are one for one


@dataclass(frozen=True)
class Conversion(ABC):
    """Makes new columns from a table of input rows."""

    records_tokenizer: ClassVar[bool] = True  # in the metadata of the output's schema
    hashes_rows: ClassVar[bool] = False  # a folder keeps the hashes, to find repeats in an append

    encoder: Encoder | None
    options: Options
    schema: pa.Schema  # of the inputs
    filter: "Filter | None" = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def columns(self) -> list[str]:
        """The input columns that it reads."""

    @property
    @abstractmethod
    def vocab_size(self) -> int:
        """A bound on the ids, which decides their width in a trainer's file."""

    @abstractmethod
    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        """Appends the new columns, or raises RowError. `rows_before` counts through all inputs."""

    @property
    def has_labels(self) -> bool:
        """Whether it makes labels, or passes them on along with the ids."""
        passed_on = self.columns if IDS in self.columns else []
        return has_labels(self.options) or not LOSS_MASKS.isdisjoint(passed_on)

    @property
    def holds_gil(self) -> bool:
        """Whether much of its work is done in Python, so that threads would queue."""
        return has_labels(self.options) or bool(self.encoder and self.encoder.engine.holds_gil)

    @property
    def added_row_bytes(self) -> int:
        """The bytes that padding adds to a short row: ids, and perhaps labels and a mask."""
        token_bytes = 9 if has_labels(self.options) else 4
        return token_bytes * (self.options["max_length"] or 0) if self.options["padding"] else 0

    @property
    def numbers_rows(self) -> bool:
        """Whether its result says which row of all the inputs each row came from."""
        return self.options["return_overflowing_tokens"]

    @property
    def truncation_length(self) -> int | None:
        """The length that rows are truncated to, if they are."""
        return None

    def new_fields(self, empty: pa.Table) -> list[pa.Field]:
        """The columns that it adds to a table of those that it reads."""
        return [f for f in self.convert(empty, 0).table.schema if f not in list(empty.schema)]

    def plan_options(self) -> dict[str, Any]:
        """The options that a folder's plan stores besides those of the record."""
        removed = sorted(set(self.options["remove_columns"]))
        return {"keep_text": self.options["keep_text"], "remove_columns": removed}

    def filter_and_convert(self, table: pa.Table, rows_before: int) -> Converted:
        """Converts the rows that the filter keeps, and numbers them as they were before it."""
        if self.filter is None:
            return self.convert(table, rows_before)
        kept = self.filter.kept_rows(table)
        columns = [take_rows(column, pa.array(kept)) for column in table.columns]
        try:
            result, totals, sources = self.convert(pa.table(columns, schema=table.schema), 0)
        except RowError as error:
            raise error.moved(int(kept[error.row]) - error.row) from None
        sources = kept if sources is None else kept[sources]
        if self.numbers_rows:
            index = result.column_names.index(SOURCE_ROW)
            numbers = pa.array(rows_before + sources, result[SOURCE_ROW].type)
            result = result.set_column(index, SOURCE_ROW, numbers)
        totals.rows = len(table)
        totals.counts.update(+Counter(rows_filtered=len(table) - len(kept)))
        return Converted(result, totals, sources)


@dataclass(frozen=True)
class TokenizerConversion(Conversion):
    """A conversion that runs a tokenizer, on the columns that the options name."""

    encoder: Encoder

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(choose_column_names(self.schema.names, self.options).values()))

    @property
    def vocab_size(self) -> int:
        return self.encoder.engine.vocab_size

    @property
    def truncation_length(self) -> int | None:
        if truncation_strategy(self.options) == "do_not_truncate":
            return None
        length = self.options["max_length"]
        return self.encoder.engine.settings.model_max_length if length is None else length

    def record(self, tokenizer: TokenizerChoice) -> Record:
        """The metadata that says how its output was made."""
        return Record(
            tokenizer=tokenizer,
            tokenizer_hash=self.encoder.source.digest,
            tokenizer_identity=identity_of(self.encoder.source),
            options=self.settings() | (self.filter.settings() if self.filter else {}),
            eos_token_id=self.appended_eos(),
        )

    def settings(self) -> dict[str, Any]:
        """All that decides its output besides the tokenizer, as JSON values."""
        options, every = self.options, select(self.options, TextOptions)
        settings = {name: value for name, value in every.items() if name not in _RECORDED_IF_SET}
        settings |= {name: value for name, value in options.items() if name in _RECORDED_IF_SET}
        if options["target_column"] is not None and padding_strategy(options) != "do_not_pad":
            settings["label_pad_token_id"] = IGNORE_INDEX
        return settings

    def appended_eos(self) -> int | None:
        """The id of the end token that it appends to each row, if it appends one."""
        return self.encoder.eos_id(self.options) if self.options["append_eos"] else None

    @contextmanager
    def _naming_column(self) -> Iterator[None]:
        try:
            yield
        except RowError as error:
            raise error.moved(place=f"column {self.options['column']!r}") from None


class Encoding(TokenizerConversion):
    """Turns text into token ids."""

    hashes_rows = True

    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        encoded = with_columns(table, self.encoder.encode_table(table, self.options))
        sources = None
        if self.options["return_overflowing_tokens"]:
            sources = encoded[SOURCE_ROW].to_numpy()
            rows = pc.add(encoded[SOURCE_ROW], rows_before)
            encoded = encoded.set_column(encoded.column_names.index(SOURCE_ROW), SOURCE_ROW, rows)
        if self.options["padding"] and "attention_mask" in encoded.column_names:
            tokens = _sum(pc.list_flatten(encoded["attention_mask"]))
        else:
            tokens = count_table_ids(encoded, ids_column(self.options))
        return Converted(encoded, self._totals(table, tokens), sources)

    def _totals(self, table: pa.Table, tokens: int) -> Totals:
        read = (table[name] for name in self.columns)
        size = sum(texts.read(pc.list_flatten(c) if is_list(c.type) else c).size for c in read)
        counts = Counter(
            null_rows=_count_null_rows(table, self.columns),
            empty_texts=_count_empty_texts(table[self.options["column"]]),
        )
        return Totals(len(table), text_bytes=size, tokens=tokens, counts=+counts)


class Counting(Encoding):
    """Counts tokens. It stores no ids, unless the options leave no other way to count them."""

    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        options = self.options
        if (
            options["return_overflowing_tokens"]
            or options["padding"]
            or options["is_split_into_words"]
            or len(required_columns(options)) > 1
        ):
            return super().convert(table, rows_before)
        with self._naming_column():
            counts = self.encoder.count(table[options["column"]], options)
        return Converted(table, self._totals(table, _sum(counts)))


class Chunking(Encoding):
    """Divides each text into chunks of at most so many tokens, with a row for each."""

    records_tokenizer = False
    numbers_rows = True

    def new_fields(self, empty: pa.Table) -> list[pa.Field]:
        self.convert(empty, 0)  # to check the options
        return list(chunking.SCHEMA)

    def settings(self) -> dict[str, Any]:
        every, workers = select(self.options, ChunkOptions), select(self.options, WorkerOptions)
        settings = {name: value for name, value in every.items() if name not in workers}
        return {"column": self.options["column"], **settings, "keep_indent": True}

    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        with self._naming_column():
            chunks = chunking.chunk(self.encoder, table[self.options["column"]], self.options)
        rows = chunks["row"].combine_chunks()
        columns = {
            n: take_rows(table[n], rows) for n in table.column_names if n not in self.columns
        }
        columns |= {name: chunks[name] for name in chunks.column_names}
        columns["row"] = pc.add(rows, rows_before)
        totals = self._totals(table, _sum(chunks["tokens"]))
        return Converted(pa.table(columns), totals, rows.to_numpy())


class Labelling(TokenizerConversion):
    """Turns conversations, or prompts and completions, into ids and labels.

    Jinja is slow to import, so each method imports the chat transform itself.
    """

    hashes_rows = True

    def appended_eos(self) -> int | None:
        return None if self._is_chat() else super().appended_eos()

    def settings(self) -> dict[str, Any]:
        from arrowtok.transforms.chat import encoding

        options, is_chat = self.options, self._is_chat()
        settings = super().settings() | choose_column_names(self.schema.names, options)
        settings |= {"unlabeled": options["unlabeled"], "chat": is_chat}
        if not is_chat:
            return settings
        renderer = encoding.get_renderer(self.encoder, options)
        templates = "".join(dict.fromkeys([renderer.template, renderer.tool_template]))
        if renderer.fallback_stop_token and not renderer.has_stop_token():
            settings["closes_turns"] = True
        return settings | {
            "chat_template_hash": hashlib.sha256(templates.encode()).hexdigest(),
            "chat_template_kwargs": values.from_json(renderer.variables),
            "template_date": renderer.date or None,
        }

    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        from arrowtok.transforms.chat import encoding

        done = encoding.encode(self.encoder, take_input_columns(table, self.options), self.options)
        result = done.append_to(table)
        counts = Counter(rows_without_labels=done.unlabeled, tokens_learned=done.tokens_learned)
        counts.update(done.counts + Counter(null_rows=result[IDS].null_count))
        totals = Totals(len(table), text_bytes=done.text_bytes, tokens=done.tokens, counts=counts)
        return Converted(result, totals, done.kept)

    def _is_chat(self) -> bool:
        from arrowtok.transforms.chat import encoding

        columns = choose_column_names(self.schema.names, self.options)
        types = pa.schema({key: self.schema.field(name).type for key, name in columns.items()})
        return not encoding.is_plain_text(types, self.options)


@dataclass(frozen=True)
class Decoding(TokenizerConversion):
    """Turns token ids into text."""

    records_tokenizer = False

    output_column: str
    skip_special_tokens: bool

    def settings(self) -> dict[str, Any]:
        return {"decoded": self.options["column"], "skip_special_tokens": self.skip_special_tokens}

    def plan_options(self) -> dict[str, Any]:
        return {"dtype": self.options["dtype"]}

    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        ids = table[self.options["column"]]
        with self._naming_column():
            text = self.encoder.decode(ids, self.skip_special_tokens)
        tokens = _sum(pc.list_value_length(ids))
        totals = Totals(len(table), text_bytes=texts.read(text).size, tokens=tokens)
        return Converted(table.append_column(self.output_column, text), totals)


def _count_null_rows(table: pa.Table, columns: list[str]) -> int:
    if len(columns) == 1 and not pa.types.is_dictionary(table[columns[0]].type):
        return table[columns[0]].null_count
    return _sum(functools.reduce(pc.or_, (table[name].is_null() for name in columns)))


def _count_empty_texts(column: pa.ChunkedArray) -> int:
    if is_list(column.type):
        return _sum(pc.equal(pc.list_value_length(column), 0))
    if column.type not in (pa.string(), pa.large_string()):
        column = column.cast(pa.large_binary())
    return int((string_lengths(column) == 0).sum()) - column.null_count


def _sum(numbers: pa.Array | pa.ChunkedArray) -> int:
    return pc.sum(numbers).as_py() or 0
