"""The Tokenizer, and how to get one."""

import functools
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

from arrowtok import sources
from arrowtok.columns import id_lists, results, tables
from arrowtok.columns.layout import Column
from arrowtok.columns.tables import Table
from arrowtok.columns.texts import as_column
from arrowtok.engine.compiled import pipeline_for, tables_for
from arrowtok.errors import InputTypeError, RowError, TokenizerError
from arrowtok.jobs.runner import Runner
from arrowtok.options import BatchOptions, EncodeOptions, Options
from arrowtok.shaping import encoding, shape, templates
from arrowtok.shaping.encoding import Input
from arrowtok.sources import Source
from arrowtok.training.chat.options import options_of

if TYPE_CHECKING:
    from arrowtok.explore.view import TokenView

# Part of every pickle, and so of `datasets` fingerprints. Raise it whenever the same tokenizer and
# options come to give other columns, so that no cache serves the old ones.
OUTPUT_VERSION = 1


class LoadOptions(TypedDict, total=False):
    revision: str | None
    token: str | bool | None
    pattern: str | None
    special_tokens: dict[str, int] | None
    bos_token: str | None
    eos_token: str | None
    pad_token: str | None


class Tokenizer:
    """Turns Arrow text into token ids and back. Get one from `arrowtok.load`.

    It is immutable, safe to share among threads and across a fork, and equal to any tokenizer with
    the same `fingerprint`. Its pickle holds that content and its chat templates, and nothing else.
    """

    __slots__ = ("__weakref__", "_runner", "_shape")

    def __init__(self, source: Source) -> None:
        if not isinstance(source, Source):
            raise InputTypeError("a Tokenizer is not made directly: use arrowtok.load(...)")
        pipeline = pipeline_for(source)
        try:
            templates.check(pipeline.post_processor)
        except TokenizerError as error:
            raise TokenizerError(f"{source.name}: {error}") from None
        self._runner = Runner(source, pipeline)
        self._shape = functools.lru_cache(32)(functools.partial(shape.resolve, source, pipeline))

    @property
    def fingerprint(self) -> str:
        """The SHA-256 of all that decides the ids of a text, in hex. Chat templates do not."""
        return self._runner.source.digest

    @property
    def vocab_size(self) -> int:
        """The largest id plus one, added tokens included."""
        return self._runner.pipeline.vocab_size

    def encode(self, texts: Any, **options: Unpack[EncodeOptions]) -> Column:
        """The ids of each text, as Arrow `list<int32>`. A null row stays null.

        `texts` is any Arrow string column, or a list of str. A ChunkedArray gives a ChunkedArray,
        and so does a result of more than 2^31 ids; anything else gives an Array.
        """
        column = as_column(texts)
        wanted = Options.for_one_column(**options)
        columns = encoding.encode(self._runner, self._shape(wanted, False), [Input(column)])
        return results.like(column, columns["input_ids"])

    def count(self, texts: Any, **options: Unpack[EncodeOptions]) -> Column:
        """The length of each row that `encode` would give, as Arrow `int64`."""
        column = as_column(texts)
        wanted = self._shape(Options.for_one_column(**options), False)
        return results.like(column, encoding.count(self._runner, wanted, Input(column)))

    def encode_batch(self, batch: Any, /, *more: Any, **options: Unpack[BatchOptions]) -> Any:
        """Appends `input_ids`, and whatever else is asked for, to a Table or RecordBatch.

        It is also a function for `datasets`: `dataset.map(tok.encode_batch, batched=True)`.
        `more` is what `map` may pass after the batch, such as a second input column.
        """
        from arrowtok.hook import encode_mapped  # which imports this module

        return encode_mapped(self, batch, options_of(**options), *more)

    def encode_chat(self, messages: Any, /, *more: Any, **options: Unpack[BatchOptions]) -> Any:
        """A pa.Table of `input_ids`, and `labels` that are -100 outside the assistant's turns.

        `messages` is a column of conversations: Arrow lists of structs, JSON, or Python lists of
        dicts. It may be a table with such a column, or with prompts and completions. It is also a
        function for `datasets.map`, like `encode_batch` with chat=True.
        """
        from arrowtok.hook.chats import encode_chat

        return encode_chat(self, messages, more, options)

    def decode(self, ids: Any, *, skip_special_tokens: bool = False) -> Column:
        """The text of each list of ids, as Arrow `string`. A null row stays null.

        `ids` is any Arrow column of integer lists, or a list of lists. A ChunkedArray gives a
        ChunkedArray, and so does more than 2 GiB of text; anything else gives an Array.
        """
        from arrowtok.engine.decoding import Decoder

        column = id_lists.as_column(ids)
        decoder = tables_for(self._runner.source, Decoder)
        pieces = []
        for block in id_lists.blocks(column, self.vocab_size):
            try:
                texts = decoder.decode(block.ids, block.offsets, bool(skip_special_tokens))
                pieces.append(results.strings(texts, block.valid))
            except RowError as error:
                raise error.moved(block.first_row) from None
        return results.joined_strings(column, pieces)

    def show(self, text: str, **options: Unpack[EncodeOptions]) -> "TokenView":
        """The tokens of one text, to look at in a terminal or a notebook."""
        from arrowtok.explore.view import show

        return show(self, text, **options)

    def explain(self) -> str:
        """Says what each stage of this tokenizer is, and which path it takes."""
        from arrowtok.explaining import explain

        return explain(self._runner.source, self._runner.pipeline)

    def __repr__(self) -> str:
        name = self._runner.source.name
        return f"<arrowtok.Tokenizer {name!r}, {self.vocab_size:,} ids, {self.fingerprint[:12]}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tokenizer) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._runner.source, OUTPUT_VERSION)

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _unpickled(source: Source, output_version: int) -> Tokenizer:
    return Tokenizer(source)


def load(tokenizer: Any, **options: Unpack[LoadOptions]) -> Tokenizer:
    """Loads a tokenizer, or refuses one that cannot be run exactly.

    `tokenizer` is a Hub id, a folder, a file (tokenizer.json, a SentencePiece model or a tiktoken
    rank file), a live `transformers` or `tokenizers` object, or a Tokenizer. `revision` and `token`
    are for the Hub, `pattern` and `special_tokens` complete a rank file, and `bos_token`,
    `eos_token` and `pad_token` name the tokens that play those roles.
    """
    if unknown := sorted(options.keys() - LoadOptions.__optional_keys__):
        known = ", ".join(LoadOptions.__annotations__)
        raise InputTypeError(f"load has no option {unknown[0]!r}; there are: {known}")
    if not isinstance(tokenizer, Tokenizer):
        return Tokenizer(sources.locate(tokenizer, **options))
    if given := [name for name, value in options.items() if value is not None]:
        raise InputTypeError(f"{given[0]} cannot change a loaded Tokenizer; load its source again")
    return tokenizer


def encode_table(tok: Tokenizer, table: Table, options: Options) -> Table:
    texts = tables.text_column(table, options.column, "column")
    pairs = None
    if options.pair_column is not None:
        pairs = tables.text_column(table, options.pair_column, "pair_column")
    return tables.with_columns(table, encode_columns(tok, texts, pairs, options))


def encode_columns(tok: Tokenizer, texts: Any, pairs: Any, options: Options) -> dict[str, Column]:
    """Only the new columns. Each is an Array, unless it has more than 2^31 items."""
    inputs = [_input(texts, options.column)]
    if pairs is not None:
        inputs.append(_input(pairs, options.pair_column))
    return encoding.encode(tok._runner, tok._shape(options, pairs is not None), inputs)


def _input(texts: Any, name: str | None) -> Input:
    try:
        return Input(as_column(texts), name)
    except RowError as error:
        raise error.moved(place=f"column {name!r}") from None
