"""From the keywords of `encode_files` to an Order. Cheap checks come before slow steps."""

import dataclasses
import functools
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self, get_args

import pyarrow as pa

from arrowtok.corpus.delivery import Delivery
from arrowtok.corpus.encoding import Counting, Encoding, text_columns
from arrowtok.corpus.folder import Folder
from arrowtok.corpus.inputs import TEXT, Content, Corpus, ReadOptions
from arrowtok.corpus.job import (
    POOL_BYTES_FOR_PARQUET,
    POOL_BYTES_FOR_PARSING,
    POOL_BYTES_FOR_PYTHON,
    Job,
)
from arrowtok.corpus.keywords import one_of, taken
from arrowtok.corpus.order import (
    Order,
    added_fields,
    converted_schema,
    reading_settings,
    table_format,
)
from arrowtok.corpus.record import Record, TokenizerChoice, chosen
from arrowtok.corpus.sifting import OnError
from arrowtok.corpus.storage import Location
from arrowtok.errors import InputError, InputTypeError
from arrowtok.options import Backend, Options
from arrowtok.tokenizer import Tokenizer, load
from arrowtok.training.chat.converter import ChatEncoding
from arrowtok.training.chat.options import USUAL_COLUMNS, AnyOptions, options_of
from arrowtok.training.settings import ID_TYPES, TrainingSettings

Name = str | os.PathLike[str]
Names = Name | Iterable[Name]

ANYTHING = Content("anything", lambda kind: True)  # chat looks at its columns itself


@dataclass(frozen=True)
class Request:
    tokenizer: Any
    loading: dict[str, Any]
    reading: ReadOptions
    training: TrainingSettings
    options: AnyOptions
    on_error: OnError

    @classmethod
    def of(cls, tokenizer: Any, on_error: OnError, keywords: dict[str, Any]) -> Self:
        one_of("on_error", on_error, get_args(OnError))
        keywords = dict(keywords)
        loading = taken(keywords, ["revision", "pattern"])
        reading = ReadOptions(**taken(keywords, ReadOptions.__struct_fields__))
        training = TrainingSettings(**taken(keywords, TrainingSettings.__annotations__))
        options = options_of(**keywords)
        if _plain(options).padding_strategy == "longest":
            raise InputError(
                "padding to the longest row would depend on how files are read; "
                "pass padding='max_length' and max_length=..."
            )
        return cls(tokenizer, loading, reading, training, options, on_error)

    def corpus(
        self,
        inputs: Names,
        exclude: Location | None = None,
        removed: Sequence[str] = (),
        passing: bool = True,
        trusts_parquet: bool = False,
    ) -> Corpus:
        names = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        names = list(names) if isinstance(names, Iterable) else [names]
        if not names or not all(isinstance(name, str | os.PathLike) for name in names):
            raise InputTypeError(f"inputs must be one or more paths or URLs, not {inputs!r:.60}")
        options = self.options
        is_text = isinstance(options, Options)
        wanted = text_columns(options) if isinstance(options, Options) else options.columns
        read = wanted if is_text else USUAL_COLUMNS | wanted
        corpus = Corpus.open(
            names,
            read,
            self.reading,
            exclude=exclude,
            removed=removed,
            passing=passing,
            trusts_parquet=trusts_parquet,
        )
        for option in wanted:
            corpus.require(option, TEXT if is_text else ANYTHING)
        return corpus

    def load(self) -> tuple[Tokenizer, TokenizerChoice]:
        if self.tokenizer is None or isinstance(self.tokenizer, str | os.PathLike):
            name = None if self.tokenizer is None else os.fspath(self.tokenizer)
            choice = chosen(name, self.loading.get("revision"), self.loading.get("pattern"))
            return load(self.tokenizer or choice.name, **self.loading), choice
        tok = load(self.tokenizer, **self.loading)
        return tok, TokenizerChoice(tok._runner.source.name)

    def counting(self, inputs: Names) -> tuple[Corpus, Job]:
        corpus = self.corpus(inputs, passing=False)
        tok, _ = self.load()
        make = functools.partial(_converter, Counting, corpus.schema, tok, self.options)
        added_fields(corpus, make())
        return corpus, Job(corpus.reader(), make, pa.schema([]), **self._traits(corpus, tok))

    def order(
        self,
        inputs: Names,
        delivery: Delivery,
        keep_text: bool,
        remove_columns: str | Sequence[str],
        parquet_encoding: str,
    ) -> tuple[Order, Tokenizer]:
        format, training = delivery.format, self.training
        one_of("parquet_encoding", parquet_encoding, ("fast", "plain"))
        training.check(format, self.options)
        packing = training.packing
        removed = [remove_columns] if isinstance(remove_columns, str) else list(remove_columns)
        if (packing or format in ID_TYPES) and keep_text:
            raise InputError("keep_text=True has no place beside pack=... or a trainer's format")
        corpus = self.corpus(
            inputs, delivery.excluded, removed, trusts_parquet=delivery.target.is_file
        )
        delivery.check(corpus)

        tok, choice = self.load()
        options = self._dated(delivery)
        make = functools.partial(_converter, Encoding, corpus.schema, tok, options)
        converter = make()
        added = added_fields(corpus, converter)
        left_out = removed + ([] if keep_text else converter.columns)
        schema = converted_schema(corpus, left_out, added, nullable=self.on_error == "null")
        made = [field.name for field in added]
        kept = training.written_columns(format, schema.names[: -len(made)], made)
        if kept != schema.names:
            schema = pa.schema(map(schema.field, kept))
        written = packing.schema(schema) if packing else schema
        order = Order(
            corpus,
            Job(corpus.reader(), make, schema, packing=packing, **self._traits(corpus, tok)),
            format,
            training.trainer_format(format, tok.vocab_size)
            if format in ID_TYPES
            else table_format(format, written, made, parquet_encoding == "plain"),
            written,
            Record(
                tokenizer=choice,
                tokenizer_hash=tok.fingerprint,
                options=converter.settings
                | ({"pack": packing.length, "pack_strategy": packing.strategy} if packing else {}),
            ),
            {"keep_text": bool(keep_text), "remove_columns": sorted(set(removed))}
            | reading_settings(self.reading, self.on_error),
            delivery.shard_bytes,
        )
        return order, tok

    def _traits(self, corpus: Corpus, tok: Tokenizer) -> dict[str, Any]:
        if tok._runner.pipeline.holds_gil or not isinstance(self.options, Options):
            pool_bytes = POOL_BYTES_FOR_PYTHON
        else:  # only Parquet states its rows
            pool_bytes = POOL_BYTES_FOR_PARSING if corpus.rows is None else POOL_BYTES_FOR_PARQUET
        return {
            "on_error": self.on_error,
            "pool_bytes": pool_bytes,
            "numbers_rows": _plain(self.options).return_overflowing_tokens,
        }

    def _dated(self, delivery: Delivery) -> AnyOptions:
        """A template that prints the date gets the same one in every shard, on any later day."""
        if isinstance(self.options, Options):
            return self.options
        target, date = delivery.target, self.options.template_date
        # Shares that overwrite must agree too, or each would remove the others' shards.
        starts_anew = target.is_file or (target.overwrite and not delivery.is_shared)
        if not (date or starts_anew):
            with suppress(InputError):  # a damaged plan is refused or replaced later
                plan = Folder(target.location).plan()
                date = plan.options.get("template_date") if plan else None
        return dataclasses.replace(self.options, template_date=date).dated()


def _plain(options: AnyOptions) -> Options:
    return options if isinstance(options, Options) else options.encoding


def _converter(
    kind: type[Encoding],
    schema: pa.Schema,
    tok: Tokenizer,
    options: AnyOptions,
    *,
    n_jobs: int | None = 1,
    backend: Backend = "threads",
) -> Encoding | ChatEncoding:
    plain = dataclasses.replace(_plain(options), n_jobs=n_jobs, backend=backend)
    if isinstance(options, Options):
        return kind(tok, plain)
    return ChatEncoding(schema, tok, dataclasses.replace(options, encoding=plain))
