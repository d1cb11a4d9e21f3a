"""The Tokenizer, and how to get one."""

from typing import TYPE_CHECKING, Any, Self, Unpack

from arrowtok.chat.options import options_of
from arrowtok.columns.layout import Column
from arrowtok.declarations import documented, refuse_unknown
from arrowtok.encoder import OUTPUT_VERSION, Encoder
from arrowtok.errors import InputTypeError
from arrowtok.loading import encoder_for
from arrowtok.options import BatchOptions, EncodeOptions, LoadOptions, Options
from arrowtok.sources import Source

if TYPE_CHECKING:
    from arrowtok.explore.view import TokenView


class Tokenizer:
    """Turns Arrow text into token ids and back. Get one from `arrowtok.load`.

    It is immutable, safe to share among threads and across a fork, and equal to any tokenizer with
    the same `fingerprint`. Its pickle holds that content and its chat templates, and nothing else.
    """

    __slots__ = ("__weakref__", "_encoder")

    def __init__(self, source: Source) -> None:
        if not isinstance(source, Source):
            raise InputTypeError("a Tokenizer is not made directly: use arrowtok.load(...)")
        self._encoder = Encoder(source)

    @property
    def fingerprint(self) -> str:
        """The SHA-256 of all that decides the ids of a text, in hex. Chat templates do not."""
        return self._encoder.source.digest

    @property
    def vocab_size(self) -> int:
        """The largest id plus one, added tokens included."""
        return self._encoder.pipeline.vocab_size

    @documented(EncodeOptions)
    def encode(self, texts: Any, **options: Unpack[EncodeOptions]) -> Column:
        """The ids of each text, as Arrow `list<int32>`. A null row stays null.

        `texts` is any Arrow string column, or a list of str. A ChunkedArray gives a ChunkedArray,
        and so does a result of more than 2^31 ids; anything else gives an Array.
        """
        return self._encoder.encode(texts, Options.of(EncodeOptions, options))

    @documented(EncodeOptions)
    def count(self, texts: Any, **options: Unpack[EncodeOptions]) -> Column:
        """The length of each row that `encode` would give, as Arrow `int64`."""
        return self._encoder.count(texts, Options.of(EncodeOptions, options))

    @documented(BatchOptions)
    def encode_batch(self, batch: Any, /, *more: Any, **options: Unpack[BatchOptions]) -> Any:
        """Appends `input_ids`, and whatever else is asked for, to a Table or RecordBatch.

        It is also a function for `datasets`: `dataset.map(tok.encode_batch, batched=True)`.
        `more` is what `map` may pass after the batch, such as a second input column.
        """
        from arrowtok.hook.batches import encode_mapped

        return encode_mapped(self._encoder, batch, options_of(BatchOptions, options), *more)

    @documented(BatchOptions)
    def encode_chat(self, messages: Any, /, *more: Any, **options: Unpack[BatchOptions]) -> Any:
        """A pa.Table of `input_ids`, and `labels` that are -100 outside the assistant's turns.

        `messages` is a column of conversations: Arrow lists of structs, JSON, or Python lists of
        dicts. It may be a table with such a column, or with prompts and completions. It is also a
        function for `datasets.map`, like `encode_batch` with chat=True.
        """
        from arrowtok.hook.chats import encode_chat

        return encode_chat(self._encoder, messages, more, options)

    def decode(self, ids: Any, *, skip_special_tokens: bool = False) -> Column:
        """The text of each list of ids, as Arrow `string`. A null row stays null.

        `ids` is any Arrow column of integer lists, or a list of lists. A ChunkedArray gives a
        ChunkedArray, and so does more than 2 GiB of text; anything else gives an Array.
        """
        return self._encoder.decode(ids, bool(skip_special_tokens))

    @documented(EncodeOptions)
    def show(self, text: str, **options: Unpack[EncodeOptions]) -> "TokenView":
        """The tokens of one text, to look at in a terminal or a notebook."""
        from arrowtok.explore.view import show

        return show(self._encoder, text, Options.of(EncodeOptions, options))

    def explain(self) -> str:
        """Says what each stage of this tokenizer is, and which path it takes."""
        from arrowtok.explaining import explain

        return explain(self._encoder.source, self._encoder.pipeline)

    def __repr__(self) -> str:
        name = self._encoder.source.name
        return f"<arrowtok.Tokenizer {name!r}, {self.vocab_size:,} ids, {self.fingerprint[:12]}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tokenizer) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __reduce__(self) -> tuple[Any, ...]:
        from arrowtok.hook.fingerprints import named_contents

        return _unpickled, (self._encoder.source, OUTPUT_VERSION, *named_contents())

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _unpickled(source: Source, output_version: int, *contents: str) -> Tokenizer:
    """Stored pickles name this function."""
    return Tokenizer(source)


@documented(LoadOptions)
def load(tokenizer: Any, **options: Unpack[LoadOptions]) -> Tokenizer:
    """Loads a tokenizer, or refuses one that cannot be run exactly.

    `tokenizer` is a Hub id, a folder, a file (tokenizer.json, a SentencePiece model or a tiktoken
    rank file), a live `transformers` or `tokenizers` object, or a Tokenizer.
    """
    refuse_unknown(options, LoadOptions)
    encoder = encoder_for(tokenizer, **options)
    return tokenizer if isinstance(tokenizer, Tokenizer) else Tokenizer(encoder.source)
