"""A tokenizer as plain typed data, in the words of tokenizer.json. Every parser gives a Spec.

The names of classes and fields are tokenizer.json's own, and go into stored hashes.
"""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

# Ids and merge ranks share one 64-bit table entry: 21 + 21 + 22 bits.
MAX_ID = (1 << 21) - 2
MAX_MERGES = (1 << 22) - 2

Id = Annotated[int, Meta(ge=0, le=MAX_ID)]
Count = Annotated[int, Meta(ge=0, lt=1 << 31)]
Character = Annotated[str, Meta(min_length=1, max_length=1)]
Behavior = Literal["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]


class Component(Struct, frozen=True, tag=True):
    """Anything that tokenizer.json writes as {"type": ...}."""


class Pattern(Struct, frozen=True, rename="pascal"):
    string: str | None = None
    regex: str | None = None

    def __post_init__(self) -> None:
        if (self.string is None) == (self.regex is None):
            raise ValueError("A pattern needs either `String` or `Regex`")


# Components that serve in more than one stage


class ByteLevel(Component, frozen=True):
    add_prefix_space: bool = True
    trim_offsets: bool = True
    use_regex: bool = True


class Metaspace(Component, frozen=True):
    replacement: Character
    prepend_scheme: Literal["always", "first", "never"] = "always"
    split: bool | None = None  # None means True
    add_prefix_space: bool | None = None  # older files; it has to agree with prepend_scheme

    def __post_init__(self) -> None:
        if self.add_prefix_space is False and self.prepend_scheme != "never":
            raise ValueError('`add_prefix_space: false` needs `prepend_scheme: "never"`')


class Replace(Component, frozen=True):
    pattern: Pattern
    content: str


# Normalizers


class NFC(Component, frozen=True): ...


class NFD(Component, frozen=True): ...


class NFKC(Component, frozen=True): ...


class NFKD(Component, frozen=True): ...


class Lowercase(Component, frozen=True): ...


class StripAccents(Component, frozen=True): ...


class Nmt(Component, frozen=True): ...


class BertNormalizer(Component, frozen=True):
    clean_text: bool
    handle_chinese_chars: bool
    lowercase: bool
    strip_accents: bool | None = None


class Strip(Component, frozen=True):
    strip_left: bool
    strip_right: bool


class Prepend(Component, frozen=True):
    prepend: str


class Precompiled(Component, frozen=True):
    precompiled_charsmap: bytes


class NormalizerSequence(Component, frozen=True, tag="Sequence"):
    normalizers: "list[Normalizer]"


Normalizer = (
    NFC | NFD | NFKC | NFKD | Lowercase | StripAccents | Nmt | BertNormalizer | Strip | Prepend
    | Precompiled | Replace | ByteLevel | NormalizerSequence
)  # fmt: skip


class SentencePieceNormalizer(Struct, frozen=True):
    """The normalizer of a .model file. The longest rule applies, and spaces become "▁"."""

    rules: dict[str, str]
    add_dummy_prefix: bool
    remove_extra_whitespaces: bool
    whole_symbols: dict[str, Id]  # found in the normalized text, and kept from the model


# Pre-tokenizers


class Split(Component, frozen=True):
    pattern: Pattern
    behavior: Behavior
    invert: bool


class Whitespace(Component, frozen=True): ...


class WhitespaceSplit(Component, frozen=True): ...


class BertPreTokenizer(Component, frozen=True): ...


class Punctuation(Component, frozen=True):
    behavior: Behavior = "Isolated"


class Digits(Component, frozen=True):
    individual_digits: bool


class CharDelimiterSplit(Component, frozen=True):
    delimiter: Character


class PreTokenizerSequence(Component, frozen=True, tag="Sequence"):
    pretokenizers: "list[PreTokenizer]"


PreTokenizer = (
    ByteLevel | Metaspace | Split | Whitespace | WhitespaceSplit | BertPreTokenizer | Punctuation
    | Digits | CharDelimiterSplit | PreTokenizerSequence
)  # fmt: skip


# Models


class BPE(Component, frozen=True):
    vocab: dict[str, Id]
    merges: list[tuple[str, str] | str]  # older files write a pair as "left right"
    dropout: float | None = None
    unk_token: str | None = None
    continuing_subword_prefix: str | None = None
    end_of_word_suffix: str | None = None
    fuse_unk: bool | None = None
    byte_fallback: bool | None = None
    ignore_merges: bool | None = None


class WordPiece(Component, frozen=True):
    vocab: dict[str, Id]
    unk_token: str
    continuing_subword_prefix: str
    max_input_chars_per_word: Annotated[int, Meta(ge=0)]


class WordLevel(Component, frozen=True):
    vocab: dict[str, Id]
    unk_token: str


class Unigram(Component, frozen=True):
    vocab: list[tuple[str, float]]
    unk_id: Id | None = None
    byte_fallback: bool = False


class SentencePieceUnigram(Unigram, frozen=True, kw_only=True):
    """The Unigram model of a .model file, which runs with SentencePiece's own arithmetic."""

    lowest_score: float  # of the normal pieces
    unmatched_ids: frozenset[Id]  # these pieces never match text


Model = BPE | WordPiece | WordLevel | Unigram


# Post-processors


class TemplateSlot(Struct, frozen=True):
    id: str  # "A" or "B" for a sequence, else a key of TemplateProcessing.special_tokens
    type_id: Count


class TemplatePiece(Struct, frozen=True, rename="pascal"):
    sequence: TemplateSlot | None = None
    special_token: TemplateSlot | None = None

    def __post_init__(self) -> None:
        if (self.sequence is None) == (self.special_token is None):
            raise ValueError("A template piece needs either `Sequence` or `SpecialToken`")


class TemplateToken(Struct, frozen=True):
    ids: list[Id]


class TemplateProcessing(Component, frozen=True):
    single: list[TemplatePiece]
    pair: list[TemplatePiece]
    special_tokens: dict[str, TemplateToken]


class BertProcessing(Component, frozen=True):
    sep: tuple[str, Id]
    cls: tuple[str, Id]


class RobertaProcessing(Component, frozen=True):
    sep: tuple[str, Id]
    cls: tuple[str, Id]
    trim_offsets: bool = True
    add_prefix_space: bool = True


class PostProcessorSequence(Component, frozen=True, tag="Sequence"):
    processors: "list[PostProcessor]"


PostProcessor = (
    TemplateProcessing | BertProcessing | RobertaProcessing | ByteLevel | PostProcessorSequence
)


# Decoders


class ByteFallback(Component, frozen=True): ...


class Fuse(Component, frozen=True): ...


class StripDecoder(Component, frozen=True, tag="Strip"):
    content: Character
    start: Count
    stop: Count


class WordPieceDecoder(Component, frozen=True, tag="WordPiece"):
    prefix: str
    cleanup: bool


class BPEDecoder(Component, frozen=True):
    suffix: str


class CTC(Component, frozen=True):
    pad_token: str
    word_delimiter_token: str
    cleanup: bool


class DecoderSequence(Component, frozen=True, tag="Sequence"):
    decoders: "list[Decoder]"


class UnreadableDecoder(Component, frozen=True):
    """Stands in for a decoder that cannot be read. Ids do not depend on it, so encoding goes on."""

    problem: str


Decoder = (
    ByteLevel | Metaspace | Replace | ByteFallback | Fuse | StripDecoder | WordPieceDecoder
    | BPEDecoder | CTC | DecoderSequence | UnreadableDecoder
)  # fmt: skip


# The whole tokenizer


class AddedToken(Struct, frozen=True):
    id: Id
    content: str
    single_word: bool
    lstrip: bool
    rstrip: bool
    normalized: bool
    special: bool


class Settings(Struct, frozen=True):
    """What tokenizer_config.json, or a live object, adds to tokenizer.json."""

    bos_token: str | None = None
    eos_token: str | None = None
    pad_token: str | None = None
    model_max_length: int | None = None
    padding_side: Literal["left", "right"] = "right"
    truncation_side: Literal["left", "right"] = "right"
    split_special_tokens: bool = False  # special tokens in a text are ordinary text


class Spec(Struct, frozen=True):
    """A parsed tokenizer, from which the engine builds its tables."""

    model: Model
    added_tokens: list[AddedToken] = []  # with the ids that `tokenizers` gives them
    normalizer: Normalizer | SentencePieceNormalizer | None = None
    pre_tokenizer: PreTokenizer | None = None
    post_processor: PostProcessor | None = None
    decoder: Decoder | None = None
    settings: Settings = field(default_factory=Settings)
    control_ids: list[Id] = []  # special when decoding, yet never looked for in text


def iter_steps(stage: object) -> Iterator[object]:
    """Yields the components of a normalizer, pre-tokenizer or decoder, flattening Sequences."""
    match stage:
        case NormalizerSequence(steps) | PreTokenizerSequence(steps) | DecoderSequence(steps):
            for step in steps:
                yield from iter_steps(step)
        case None:
            return
        case _:
            yield stage


def ids_by_token(model: Model) -> dict[str, int]:
    """The model's vocabulary, without added tokens."""
    if isinstance(model, Unigram):
        return {token: id for id, (token, _) in enumerate(model.vocab)}
    return model.vocab


def unknown_id(model: Model) -> int | None:
    """The id of the model's unknown token, if it has one."""
    if isinstance(model, Unigram):
        return model.unk_id
    return None if model.unk_token is None else model.vocab.get(model.unk_token)
