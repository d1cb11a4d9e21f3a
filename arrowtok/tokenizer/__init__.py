"""The public `Tokenizer` class, and `arrowtok.load`, which makes one."""

import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self, Unpack

from arrowtok.core import small_batches
from arrowtok.core.columns import id_lists
from arrowtok.core.encoder import OUTPUT_VERSION, Encoder
from arrowtok.core.load import refuse_load_options
from arrowtok.core.options.declaration import (
    check_bool,
    check_known_options,
    document_options,
    get_declarations,
)
from arrowtok.core.options.groups import (
    BatchOptions,
    ChunkOptions,
    EncodeOptions,
    LoadOptions,
    ShowOptions,
    TruncateOptions,
)
from arrowtok.core.options.values import parse_options
from arrowtok.errors import InputTypeError
from arrowtok.integrations.datasets.list_proxy import wrap_for_map
from arrowtok.loading import Source, config, editing, load_source
from arrowtok.tokenizer import call
from arrowtok.tokenizer.compat import TransformersCompat
from arrowtok.transforms import chunking
from arrowtok.transforms.chat.options import parse_chat_options

if TYPE_CHECKING:
    import pyarrow as pa

    from arrowtok.reports.view import TokenView

# `load` checks these options by their declarations, and the loading layer checks the others.
_SETTINGS = "model_max_length", "padding_side", "truncation_side", "add_prefix_space"


class Tokenizer(TransformersCompat):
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
        return self._encoder.engine.vocab_size

    @document_options(EncodeOptions)
    def encode(self, texts: Any, text_pair: Any = None, **options: Unpack[EncodeOptions]) -> Any:
        """The ids of each text, as Arrow `list<int32>`. A null row stays null. A str gives a list.

        `texts` is any Arrow string column, or a list of str. A ChunkedArray gives a ChunkedArray,
        and so does a result of more than 2^31 ids; anything else gives an Array.
        """
        is_words = options.get("is_split_into_words") and call.is_single_text(texts, is_split=True)
        if not isinstance(texts, str) and not is_words:
            if text_pair is not None:
                raise InputTypeError("for a column of pairs, use tok(texts, pairs) or encode_batch")
            return wrap_for_map(
                texts, self._encoder.encode(texts, parse_options(EncodeOptions, options))
            )
        if is_words or text_pair is not None or "return_tensors" in options:
            return self(texts, text_pair, **options)["input_ids"]
        return self._encoder.encode_one(texts, parse_options(EncodeOptions, options))

    @document_options(EncodeOptions)
    def count(self, texts: Any, **options: Unpack[EncodeOptions]) -> Any:
        """The length of each row that `encode` would give, as Arrow `int64`. A str gives an int."""
        checked = parse_options(EncodeOptions, options)
        if isinstance(texts, str):
            return self._encoder.count([texts], checked)[0].as_py()
        return wrap_for_map(texts, self._encoder.count(texts, checked))

    @document_options(ChunkOptions)
    def chunk(self, texts: Any, **options: Unpack[ChunkOptions]) -> "pa.Table":
        """Slices of the texts, as a table of row, start, end (in characters), text and tokens.

        Each ends at a paragraph if one is near, else at a sentence, a word or a character. Only
        white space is left out.
        """
        column = [texts] if isinstance(texts, str) else texts
        return chunking.chunk(self._encoder, column, parse_options(ChunkOptions, options))

    @document_options(TruncateOptions)
    def truncate(self, texts: Any, **options: Unpack[TruncateOptions]) -> Any:
        """As much of the start of each text as fits, as Arrow `string`. A str gives a str."""
        checked = parse_options(TruncateOptions, options)
        if isinstance(texts, str):
            return chunking.truncate(self._encoder, [texts], checked)[0].as_py()
        return wrap_for_map(texts, chunking.truncate(self._encoder, texts, checked))

    def with_tokens(self, tokens: Iterable[str], special: bool = False) -> "Tokenizer":
        """A new Tokenizer that also has these tokens. Each new one gets the next free id."""
        is_collection = isinstance(tokens, Iterable) and not isinstance(tokens, str)
        texts: list[Any] = list(tokens) if is_collection else [tokens]
        if not all(map(config.is_valid_text, texts)):
            raise InputTypeError(f"with_tokens takes a list of non-empty str, not {texts!a:.60}")
        special = check_bool("special", special)
        return Tokenizer(editing.add_tokens(self._encoder.source, texts, special))

    @document_options(BatchOptions)
    def encode_batch(self, batch: Any, /, *more: Any, **options: Unpack[BatchOptions]) -> Any:
        """Appends `input_ids`, and whatever else is asked for, to a Table or RecordBatch.

        It is also a function for `datasets`: `dataset.map(tok.encode_batch, batched=True)`.
        `more` is what `map` may pass after the batch, such as a second input column.
        """
        from arrowtok.integrations.datasets.batches import encode_mapped

        return encode_mapped(self._encoder, batch, parse_chat_options(BatchOptions, options), *more)

    @document_options(BatchOptions)
    def encode_chat(self, messages: Any, /, *more: Any, **options: Unpack[BatchOptions]) -> Any:
        """A pa.Table of `input_ids`, and `labels` that are -100 outside the assistant's turns.

        `messages` is a column of conversations: Arrow lists of structs, JSON, or Python lists of
        dicts. It may be a table with such a column, or with prompts and completions. It is also a
        function for `datasets.map`, like `encode_batch` with chat=True.
        """
        from arrowtok.integrations.datasets.encode_chat import encode_chat

        return encode_chat(self._encoder, messages, more, options)

    def decode(
        self,
        ids: Any,
        skip_special_tokens: bool = False,
        *,
        skip_unknown_ids: bool = False,
        clean_up_tokenization_spaces: bool | None = None,
    ) -> Any:
        """The text of each list of ids, as Arrow `string`. One flat list gives a str.

        `ids` is any Arrow column of integer lists, or a list of lists. A ChunkedArray gives a
        ChunkedArray, and so does more than 2 GiB of text; anything else gives an Array.
        `skip_unknown_ids` leaves out -100, and any other id that no token has.
        """
        skip_flags = (
            check_bool("skip_special_tokens", skip_special_tokens),
            check_bool("skip_unknown_ids", skip_unknown_ids),
        )
        if (row := id_lists.as_single_row(ids)) is not None:
            text = small_batches.decode(self._encoder, row, *skip_flags)
            return self._clean_up_spaces(text, clean_up_tokenization_spaces)
        if clean_up_tokenization_spaces:
            raise InputTypeError("clean_up_tokenization_spaces needs one row, or batch_decode")
        return wrap_for_map(ids, self._encoder.decode(ids, *skip_flags))

    @document_options(ShowOptions)
    def show(self, text: Any, **options: Unpack[ShowOptions]) -> "TokenView":
        """Shows the tokens of one text, or those of a conversation with its loss mask."""
        from arrowtok.reports.view import show_chat, show_text

        if isinstance(text, list) and text and isinstance(text[0], Mapping):
            return show_chat(
                self._encoder, text, parse_chat_options(ShowOptions, {**options, "chat": True})
            )
        return show_text(self._encoder, text, parse_options(EncodeOptions, options))

    def explain(self) -> str:
        """Describes each stage of this tokenizer, and the code path that runs it."""
        from arrowtok.tokenizer.explain import explain

        return explain(self._encoder.source, self._encoder.engine)

    def __repr__(self) -> str:
        name = self._encoder.source.name
        return f"<arrowtok.Tokenizer {name!r}, {self.vocab_size:,} ids, {self.fingerprint[:12]}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tokenizer) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __reduce__(self) -> tuple[Any, ...]:
        from arrowtok.integrations.datasets.fingerprints import digests_for_fingerprint

        return _unpickled, (self._encoder.source, OUTPUT_VERSION, *digests_for_fingerprint())

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _unpickled(source: Source, output_version: int, *contents: str) -> Tokenizer:
    """Rebuilds a Tokenizer. Stored pickles name this function and Source, so neither can move."""
    return Tokenizer(source)


# Stored pickles may look Source up under this name, after they have imported this module.
sys.modules["arrowtok.sources.source"] = sys.modules[Source.__module__]


@document_options(LoadOptions)
def load(tokenizer: Any, **options: Unpack[LoadOptions]) -> Tokenizer:
    """Loads a tokenizer, or refuses one that cannot be run exactly.

    `tokenizer` is a Hub id, a folder, a file (tokenizer.json, a SentencePiece model or a tiktoken
    rank file), a live `transformers` or `tokenizers` object, or a Tokenizer.
    """
    check_known_options(options, LoadOptions)
    checked: dict[str, Any] = {
        name: get_declarations(LoadOptions)[name].validate(value) if name in _SETTINGS else value
        for name, value in options.items()
    }
    if isinstance(tokenizer, Tokenizer):
        refuse_load_options(checked)
        return tokenizer
    return Tokenizer(load_source(tokenizer, **checked))
