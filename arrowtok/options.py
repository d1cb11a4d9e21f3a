"""Every option, declared once: its name, its type, an Option, and its meaning as a docstring.

Keywords, checks, flags, help and docs/options.md all follow from these lines. A plan stores the
options of encoding by name, so a new one must be None or False by default.
"""

import contextlib
import datetime
import functools
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Annotated, Any, Literal, Self, TypedDict

from arrowtok.declarations import Option, OptionTypeError, declared, refuse_unknown, require_text
from arrowtok.errors import InputError, InputTypeError

Side = Literal["left", "right"]
Truncation = Literal["longest_first", "only_first", "only_second", "do_not_truncate"]
Padding = Literal["max_length", "longest", "do_not_pad"]
Strategy = Literal["bfd", "bfd_split", "wrapped"]
Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Dicts = Sequence[Mapping[str, Any]]


def _as_given(value: Any) -> Any:
    """For a value that is checked where it is used."""
    return value


def _names(value: Any) -> tuple[str, ...]:
    names = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(name, str) for name in names):
        raise OptionTypeError(f"{value!r:.60} is not a column's name, or a list of names")
    for name in names:
        require_text("column", name)
    return names


def _header(value: Any) -> tuple[str, ...] | None:
    if isinstance(value, str):
        raise InputError("column_names= takes a list of names, not one string")
    return None if value is None else _names(value)


def _lengths(value: Any) -> tuple[int, ...] | None:
    lengths = tuple(value) if isinstance(value, Iterable) else (value,)
    if value is not None and not all(
        isinstance(n, Integral) and type(n) is not bool for n in lengths
    ):
        raise OptionTypeError(f"max_lengths= takes whole numbers, not {value!r:.60}")
    return None if value is None else tuple(sorted(set(map(int, lengths))))


def _roles(value: Any) -> tuple[tuple[str, str], ...] | None:
    pairs = tuple(value.items()) if isinstance(value, Mapping) else value
    if not isinstance(value, Mapping | None) or not all(
        isinstance(name, str) for pair in pairs or () for name in pair
    ):
        raise OptionTypeError(f"roles={value!r:.60} is not a dict such as {{'bot': 'assistant'}}")
    return tuple(sorted(pairs)) if pairs else None


def _share(value: Any) -> tuple[int, int] | None:
    match value:
        case None:
            return None
        case (int(index), int(count)) if 0 <= index < count:
            return index, count
    raise InputError(f"shard={value!r:.60} is not (I, N), with I from 0 to N - 1")


def _count(value: Any) -> int | None:
    """Such as 5000, 2e9 or "1.5B"."""
    if value is None:
        return None
    # "1,5k" and "1,500k" are decimal commas to many, so only a plain number may have groups.
    text = str(value).lower().strip()
    if re.fullmatch(r"[0-9]{1,3}([_, ][0-9]{3})+|[0-9]{1,3}(_[0-9]{3})+[kmbgt]", text):
        text = re.sub("[_, ]", "", text)
    written = re.fullmatch(r"([0-9.]{1,20}(?:e\+?[0-9]{1,2})?) ?([kmbgt]?)", text)
    with contextlib.suppress(ArithmeticError):
        if written and 1 <= (count := Decimal(written[1]) * _SCALES[written[2]]) < 1 << 62:
            return int(count)
    raise InputError(f"{value!r:.60} is not a number of tokens, such as 5000, 100M or 1.5B")


def _positive(value: Any) -> float | None:
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise OptionTypeError(f"max_epochs={value!r:.60} is not a number above 0")
    return None if value is None else float(value)


def _fraction(value: Any) -> float | None:
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < 1):
        raise OptionTypeError(f"holdout={value!r:.60} is not a fraction between 0 and 1")
    return None if value is None else float(value)


def _weights(value: Any) -> tuple[Any, ...] | None:
    """Numbers, or else pairs of a name and a number."""
    if value is None:
        return None
    with contextlib.suppress(TypeError, ValueError):
        if isinstance(value, Mapping):
            pairs = [(os.fspath(name), weight) for name, weight in value.items()]
        else:
            pairs = [w.rpartition("=")[::2] if isinstance(w, str) else ("", w) for w in value]
        names, weights = [name.strip() for name, _ in pairs], [float(w) for _, w in pairs]
        if not isinstance(value, str) and min(weights) >= 0 and 0 < sum(weights) < math.inf:
            if all(names):
                return tuple(zip(names, weights, strict=True))
            if not any(names):
                return tuple(weights)
    raise OptionTypeError(
        f"weights={value!r:.60} is not numbers from 0 up, not all 0, each with a name or none"
    )


def _several(name: str) -> Callable[[Any], tuple[str, ...]]:
    def convert(value: Any) -> tuple[str, ...]:
        values = [value] if isinstance(value, str | os.PathLike) else () if value is None else value
        with contextlib.suppress(TypeError):
            return tuple(os.fsdecode(each) for each in values)
        raise OptionTypeError(f"{name}={value!r:.60} is not a str, or a list of them")

    return convert


# Named, because from Python 3.14 an annotation is evaluated anew for each reader.
_conditions, _stages = _several("where"), _several("after")


_SCALES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9, "t": 10**12}
_SIZE = Option(None, "SIZE", least=1, most=math.inf)


class SourceOptions(TypedDict, total=False):
    """Tokenizer."""

    revision: Annotated[str | None, Option(None, "REF")]
    """A branch, tag or commit on the Hub."""
    subfolder: Annotated[str | None, Option(None, "FOLDER")]
    """The folder that holds the tokenizer, within a Hub repository or a folder."""
    pattern: Annotated[str | None, Option(None, "REGEX")]
    """The split pattern of a tiktoken rank file."""


class LoadOptions(SourceOptions, total=False):
    """Loading."""

    token: Annotated[str | bool | None, Option(flag="")]
    """The Hub's access token, or False to send none. By default it is the saved one."""
    special_tokens: Annotated[dict[str, int] | None, Option(flag="")]
    """The special tokens of a tiktoken rank file, with their ids."""
    bos_token: Annotated[str | None, Option(flag="")]
    """The token that begins a text, if not the tokenizer's own."""
    eos_token: Annotated[str | None, Option(flag="")]
    """The token that ends a text, if not the tokenizer's own."""
    pad_token: Annotated[str | None, Option(flag="")]
    """The token that pads, if not the tokenizer's own."""
    model_max_length: Annotated[int | None, Option(None, least=1, flag="")]
    """The length to truncate or pad to when a call gives none, if not the tokenizer's own."""
    padding_side: Annotated[Side | None, Option(flag="")]
    """The end that is padded when a call names none, if not the tokenizer's own choice."""
    truncation_side: Annotated[Side | None, Option(flag="")]
    """The end that is cut when a call names none, if not the tokenizer's own choice."""
    add_prefix_space: Annotated[bool | None, Option(flag="")]
    """Put a space before each text, as RoBERTa and GPT-2 need for text that is split into words."""


class ColumnOptions(TypedDict, total=False):
    """Text."""

    column: Annotated[str, Option("text")]
    """The column of text, in any letter case. A name such as meta.text is a nested field."""


class SpecialOptions(TypedDict, total=False):
    """Special tokens."""

    add_special_tokens: Annotated[bool, Option(True, flag="--no-special-tokens")]
    """Add the tokenizer's own opening and closing tokens, such as [CLS]."""
    split_special_tokens: Annotated[bool | None, Option()]
    """Treat special tokens in the text as ordinary text. Use it for untrusted text."""


class TokenOptions(SpecialOptions, total=False):
    """Special tokens."""

    append_eos: Annotated[bool, Option(False)]
    """End each row with the end-of-text token. It survives truncation, and is never doubled."""
    eos_token: Annotated[str | int | None, Option(None, "TOKEN", least=0, needs="append_eos")]
    """The text or id of that token, if not the tokenizer's own."""


class LengthOptions(TypedDict, total=False):
    """Truncation and padding."""

    max_length: Annotated[int | None, Option(None, "N", least=0)]
    """The length to truncate or pad to, special tokens included. Alone, it truncates."""
    truncation: Annotated[bool | Truncation | None, Option()]
    """Cut long rows to max_length= or the model's limit. The choices matter only for pairs."""
    truncation_side: Annotated[Side | None, Option(needs="truncation")]
    """The end to cut, if not the tokenizer's own choice."""
    padding: Annotated[bool | Padding, Option(False, needs="max_length")]
    """Pad short rows: to max_length= or, in memory only, to the longest row of the call."""
    padding_side: Annotated[Side | None, Option(needs="padding")]
    """The end to pad, if not the tokenizer's own choice."""
    pad_to_multiple_of: Annotated[int | None, Option(None, "N", least=1, needs="padding")]
    """Round the padded length up to a multiple of this."""
    pad_token: Annotated[str | int | None, Option(None, "TOKEN", least=0, needs="padding")]
    """The text or id of the token that pads, if not the tokenizer's own."""


class PairOptions(TypedDict, total=False):
    """Pairs, targets, windows and further columns."""

    pair_column: Annotated[str | None, Option()]
    """A second text for each row."""
    target_column: Annotated[str | None, Option()]
    """A text for each row whose ids become labels. They are cut like input_ids; padding is -100."""
    output_column: Annotated[str | None, Option()]
    """The name for the column of ids, if not input_ids."""


class ResultOptions(TypedDict, total=False):
    """Pairs, targets, windows and further columns."""

    max_target_length: Annotated[int | None, Option(None, "N", least=0, needs="target_column")]
    """The length to truncate or pad targets to, if not max_length=."""
    is_split_into_words: Annotated[bool, Option(False)]
    """Each text is a list of words. Word ids count those, and offsets count within each."""
    return_overflowing_tokens: Annotated[bool, Option(False, needs="truncation")]
    """Make further rows of what is cut off. overflow_to_sample_mapping gives each one's source."""
    stride: Annotated[int, Option(0, "N", least=0, needs="return_overflowing_tokens")]
    """The tokens that each of those rows shares with the one before."""
    return_attention_mask: Annotated[bool | None, Option()]
    """Add attention_mask. Padding adds it by default."""
    return_token_type_ids: Annotated[bool | None, Option()]
    """Add token_type_ids. Pairs get them by default if the model takes them."""
    return_special_tokens_mask: Annotated[bool, Option(False)]
    """Add special_tokens_mask: 1 for padding, and for tokens that were added to the text."""
    return_offsets_mapping: Annotated[bool, Option(False)]
    """Add offset_mapping: each token's start and end, in characters."""
    return_word_ids: Annotated[bool, Option(False)]
    """Add word_ids, which are null for padding and for added tokens."""
    return_sequence_ids: Annotated[bool, Option(False)]
    """Add sequence_ids: 0 for the text, 1 for its pair, and otherwise null."""


class TableOptions(PairOptions, ResultOptions):
    """Those that need a table."""


class ReturnOptions(TypedDict, total=False):
    """Calling a tokenizer."""

    return_tensors: Annotated[Literal["np", "pt"] | None, Option(flag="")]
    """Give arrays of NumPy or tensors of PyTorch, in place of lists."""
    return_length: Annotated[bool, Option(False, flag="")]
    """Add length: that of each row, with its padding."""
    verbose: Annotated[bool, Option(True, flag="")]
    """It has no effect."""


class LimitOptions(TypedDict, total=False):
    """Chunks."""

    max_tokens: Annotated[int | None, Option(None, "N", least=1)]
    """No slice of text has more, when it is encoded on its own with its special tokens."""


class OverlapOptions(TypedDict, total=False):
    """Chunks."""

    overlap: Annotated[int, Option(0, "N", least=0)]
    """A chunk begins up to about this many tokens before the last one ends."""


class ChatOptions(TypedDict, total=False):
    """Conversations and completions."""

    chat: Annotated[bool | None, Option(False)]
    """Render conversations with the chat template, and add labels."""
    messages_column: Annotated[str | None, Option()]
    """The column of conversations, if it is not called messages. It implies chat=True."""
    prompt_column: Annotated[str | None, Option()]
    """A column of prompts, which are not learned."""
    completion_column: Annotated[str | None, Option()]
    """A column of completions, which are."""
    chat_template: Annotated[str | os.PathLike[str] | None, Option(None, "FILE", convert=_as_given)]
    """A template's file, text or name, if not the tokenizer's own."""
    chat_template_kwargs: Annotated[
        Mapping[str, Any] | None, Option(None, "NAME=VALUE", convert=_as_given)
    ]
    """Variables for the template, such as enable_thinking. A column of this name overrides them."""
    tools: Annotated[Dicts | None, Option(None, "JSON", convert=_as_given)]
    """A list of tools, for each row that has none of its own."""
    tools_column: Annotated[str | None, Option()]
    """The column of each row's tools, if it is not called tools. An empty name reads none."""
    documents: Annotated[Dicts | None, Option(None, "JSON", convert=_as_given)]
    """A list of documents, for each row that has none of its own."""
    documents_column: Annotated[str | None, Option()]
    """The column of each row's documents."""
    template_date: Annotated[str | datetime.date | None, Option(None, "DATE", convert=_as_given)]
    """The day that a template prints, if not today. A resumed run keeps its first."""
    roles: Annotated[Mapping[str, str] | None, Option(None, "NAME=VALUE", convert=_roles)]
    """Other names for roles, such as bot=assistant. ShareGPT's are known."""
    train_on: Annotated[Literal["assistant", "last", "all"], Option("assistant")]
    """Learn each turn of the assistant, only its last turn, or every token."""
    add_generation_prompt: Annotated[bool, Option(False)]
    """End each row with the header of the assistant's next turn, which is not learned."""
    unlabeled: Annotated[Literal["keep", "drop", "error"], Option("keep")]
    """What to do with a row that has nothing to learn. Such rows are counted."""


class ReadOptions(TypedDict, total=False):
    """Reading files."""

    split: Annotated[str | None, Option()]
    """The split to read, of a dataset's folder that has several."""
    config: Annotated[str | None, Option()]
    """The config to read, of a dataset's folder that has several."""
    input_format: Annotated[str | None, Option()]
    """Read every input as this, whatever its content and name."""
    encoding: Annotated[str | None, Option()]
    """The encoding of text files that have no byte-order mark, if not UTF-8."""
    delimiter: Annotated[str | None, Option(None, "CHAR")]
    """What divides the fields of a CSV, if not what its header shows. Spaces after it are kept."""
    quoting: Annotated[bool | None, Option(flag="--quoting/--no-quoting")]
    """Whether quotes mark the fields of a CSV or TSV. By default they do; doubt is an error."""
    header_line: Annotated[int | None, _SIZE._replace(metavar="N")]
    """The line of a CSV's header, counted from 1."""
    column_names: Annotated[Sequence[str] | None, Option(None, "A,B", convert=_header)]
    """The columns of a CSV that has no header, or in place of those on header_line=."""
    document_per: Annotated[Literal["line", "paragraph", "file"] | None, Option()]
    """How plain text divides into documents. By default, each line is one."""
    separator: Annotated[str | None, Option(None, "TEXT")]
    """Divide plain text into documents at this."""
    max_row_bytes: Annotated[int | None, _SIZE]
    """A longer row is a bad one. By default, the limit is 128 MiB."""
    max_expansion: Annotated[int | None, _SIZE._replace(metavar="N")]
    """Refuse a large input that decompresses to this many times its size: 200 by default."""
    scan_bytes: Annotated[int | None, _SIZE]
    """Scan up to this much JSON first, to give every key a column: 128 MiB by default."""


class FilterOptions(TypedDict, total=False):
    """Choosing rows."""

    where: Annotated[
        str | Sequence[str], Option((), "CONDITION", convert=_conditions, repeats=True)
    ]
    """Take only the rows that meet each such condition as 'score >= 3'."""
    exclude: Annotated[str | os.PathLike[str] | None, Option(None, "FILE", convert=_as_given)]
    """Leave out the rows whose key is in this file, whose one column has the name of the key's."""


class BadRowOptions(TypedDict, total=False):
    """Bad rows."""

    on_error: Annotated[Literal["fail", "skip", "null"], Option("fail")]
    """Stop at a bad row, leave it out, or give it nulls. Each one is counted."""


class OutputOptions(TypedDict, total=False):
    """Output."""

    overwrite: Annotated[bool, Option(False)]
    """Replace the output, but never an input. With append=True, drop only an unfinished append."""
    remove_columns: Annotated[
        str | Sequence[str], Option((), convert=_names, flag="--remove-column")
    ]
    """Columns of the input to leave out."""


class ShardOptions(TypedDict, total=False):
    """Formats and shards."""

    format: Annotated[str, Option("parquet")]
    """What the shards of a folder are."""
    parquet_encoding: Annotated[Literal["fast", "plain"], Option("fast")]
    """How ids are stored. Old Parquet readers need plain."""
    shard: Annotated[tuple[int, int] | None, Option(None, "I/N", convert=_share)]
    """Do share I of N of the work. I counts from 0."""
    dry_run: Annotated[bool, Option(False)]
    """Give the plan, the first row and an estimate of the output's size. Write nothing."""
    progress: Annotated[bool, Option(False, flag="")]
    """Show a progress bar. The command does so unless it is given --quiet."""


class EncodedShardOptions(TypedDict, total=False):
    """Formats and shards."""

    keep_text: Annotated[bool, Option(False)]
    """Keep the columns of text in the output."""
    shard_bytes: Annotated[int | None, _SIZE._replace(flag="--shard-size")]
    """About how much input makes a shard. By default 16 to 256 MiB, by the size of the corpus."""
    append: Annotated[bool, Option(False)]
    """Add the inputs that a finished folder does not have yet. Its shards stay as they are."""


class MixOptions(TypedDict, total=False):
    """Mixing."""

    weights: Annotated[
        Sequence[float] | Mapping[str, float] | None, Option(None, "A,B", convert=_weights)
    ]
    """Each input's share of the tokens, in order or by name. By default, each row is taken once."""
    tokens: Annotated[int | str | None, Option(None, "COUNT", convert=_count)]
    """How many to write, such as 20B. By default, all that the weights allow within max_epochs=."""
    max_epochs: Annotated[float | None, Option(None, "NUMBER", convert=_positive)]
    """How often a source may be gone through. By default once, or as often as tokens= needs."""
    after: Annotated[Paths, Option((), "MIXTURE", convert=_stages, repeats=True)]
    """Earlier stages. Their documents come last, their epochs count, and their holdouts stay."""
    dedup: Annotated[bool, Option(False)]
    """Take each distinct document once, from the first input that has it."""
    seed: Annotated[int, Option(0, "N", least=0, most=math.inf)]
    """It decides which rows are taken, and their order."""
    shuffle: Annotated[bool, Option(True, flag="--no-shuffle")]
    """Put the rows of all inputs in one random order."""
    holdout: Annotated[float | None, Option(None, "FRACTION", convert=_fraction)]
    """Set about this share of the documents aside. Only their content decides which."""
    holdout_by: Annotated[str | None, Option(None, "COLUMN")]
    """Let this column decide instead, so that rows with one value stay together."""
    holdout_output: Annotated[
        str | os.PathLike[str] | None, Option(None, "OUTPUT", convert=_as_given)
    ]
    """Where those rows go."""
    min_tokens: Annotated[int, Option(0, "N", least=0)]
    """Leave out rows with fewer tokens."""
    shard_tokens: Annotated[int | str | None, Option(None, "COUNT", convert=_count)]
    """About how many make a shard: 100M by default. More than there are gives one shard."""


class TrainerOptions(TypedDict, total=False):
    """Packing and trainers' files."""

    pack: Annotated[int | None, Option(None, "N", least=1)]
    """Join rows into rows of up to this many tokens."""
    pack_strategy: Annotated[Strategy | None, Option()]
    """As in TRL: bfd drops what a row has beyond that length, bfd_split cuts long rows into pieces,
    and wrapped cuts wherever a row is full. By default long texts are cut into pieces, and a long
    conversation is a bad row."""
    dtype: Annotated[Literal["uint16", "int32", "uint32"] | None, Option()]
    """The type of ids in a trainer's files. By default, it is the narrowest that fits."""
    llmc_header: Annotated[bool, Option(False)]
    """Start each bin file with llm.c's header."""
    eos_first: Annotated[bool, Option(False)]
    """Put the token of append_eos= before each document of a bin file, as llm.c does."""
    ids_only: Annotated[bool, Option(False)]
    """Agree that a trainer's files leave out labels, masks and other columns."""


class ReportOptions(TypedDict, total=False):
    """Reports."""

    group_by: Annotated[str | None, Option()]
    """Also give the figures for each value of this column."""
    max_groups: Annotated[int, Option(500, "N", least=1)]
    """Values after this many share one group."""
    max_lengths: Annotated[
        Sequence[int] | None, Option(None, "N", convert=_lengths, flag="--max-length")
    ]
    """The lengths at which to show what is cut and padded. By default, powers of two."""


class JobOptions(TypedDict, total=False):
    """Workers."""

    n_jobs: Annotated[int | None, Option(None, "N", flag="-j --jobs")]
    """How many. By default one for each core, as with -1. No result depends on it."""


class WorkerOptions(JobOptions, total=False):
    """Workers."""

    backend: Annotated[Literal["auto", "threads", "processes"], Option("auto")]
    """What the workers are."""


class ClusterOptions(JobOptions, total=False):
    """Workers."""

    backend: Annotated[Literal["auto", "threads", "processes", "ray"], Option("auto")]
    """What the workers are. For files, they may be those of a Ray cluster."""
    max_memory: Annotated[int | None, _SIZE]
    """Use only as many as fit in about this much. By default, it is half of the machine's."""


class TextOptions(ColumnOptions, TokenOptions, LengthOptions, TableOptions):
    """All that decides the columns that a text gives."""


class EncodeOptions(TokenOptions, LengthOptions, WorkerOptions):
    """Those of `encode` and `count`."""


class BatchOptions(TextOptions, ChatOptions, WorkerOptions):
    """Those of `encode_batch`, `encode_chat` and `tokenize`."""


class CallOptions(TokenOptions, LengthOptions, ResultOptions, ReturnOptions, WorkerOptions):
    """Those of calling a tokenizer."""


class ShowOptions(EncodeOptions, ChatOptions):
    """Those of `show`."""


class TruncateOptions(LimitOptions, SpecialOptions, WorkerOptions):
    """Those of `truncate`."""


class ChunkOptions(LimitOptions, OverlapOptions, SpecialOptions, WorkerOptions):
    """Those of `chunk`."""


class ChunkFileOptions(
    ChunkOptions, SourceOptions, ColumnOptions, OutputOptions, ReadOptions, BadRowOptions
):
    """Those of the command `chunk`."""


class CountOptions(
    SourceOptions,
    TextOptions,
    ChatOptions,
    ReadOptions,
    FilterOptions,
    BadRowOptions,
    ClusterOptions,
):
    """Those of the command `count`."""


class MixFileOptions(MixOptions, OutputOptions, ShardOptions, TrainerOptions, ClusterOptions):
    """Those of `mix`."""


class FileOptions(OutputOptions, ShardOptions, EncodedShardOptions, CountOptions, TrainerOptions):
    """Those of `encode_files`."""


class StatsOptions(
    ColumnOptions, ReportOptions, TokenOptions, ReadOptions, BadRowOptions, WorkerOptions
):
    """Those of `stats` and `compare`."""


class Options:
    """The checked values of a call, as attributes. It is immutable, and holds no defaults."""

    closes_turns = False  # append_eos=True was given for conversations, where it is no default

    def __init__(self, **values: Any) -> None:
        for name, value in sorted(values.items()):
            if type(value) is not type(default := getattr(Options, name)) or value != default:
                vars(self)[name] = value

    @staticmethod
    def of(group: Any, keywords: Mapping[str, Any]) -> "Options":
        try:
            hash(tuple(keywords.values()))
        except TypeError:
            return _checked(group, **keywords)
        return _remembered(group, **keywords)

    def replace(self, **values: Any) -> Self:
        return type(self)(**vars(self) | values)

    def among(self, group: Any) -> dict[str, Any]:
        return {name: getattr(self, name) for name in declared(group)}

    @property
    def has_labels(self) -> bool:
        """Whether the rows are conversations or completions, rather than plain text."""
        return self.chat or self.messages_column is not None or self.prompt_column is not None

    @property
    def columns(self) -> dict[str, str]:
        """Those that must be there, by the option that names each."""
        named = {option: name for option, name in vars(self).items() if option.endswith("_column")}
        named = {o: name for o, name in named.items() if name is not None and o != "output_column"}
        if self.tools_column == "":
            del named["tools_column"]
        return named if self.has_labels else {"column": self.column} | named

    @property
    def ids_column(self) -> str:
        return self.output_column or "input_ids"

    @property
    def truncation_strategy(self) -> Truncation:
        # As in transformers, max_length alone switches truncation on.
        implied = self.truncation is None and self.max_length is not None and self.padding is False
        if self.truncation is True or implied:
            return "longest_first"
        return self.truncation or "do_not_truncate"

    @property
    def padding_strategy(self) -> Padding:
        return "longest" if self.padding is True else self.padding or "do_not_pad"

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"no option {name!r} is declared")

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("options are immutable; use replace")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Options) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))


for _each in (
    declared(ChunkOptions) | declared(MixOptions) | declared(StatsOptions) | declared(FileOptions)
).values():
    setattr(Options, _each.name, _each.option.default)


def _checked(group: Any, /, **keywords: Any) -> Options:
    if group is EncodeOptions:
        for name in keywords.keys() & declared(BatchOptions).keys() - declared(group).keys():
            raise InputTypeError(f"{name} needs a table: use tok.encode_batch(table, ...)")
    refuse_unknown(keywords, group)
    options = Options(**{name: declared(group)[name].checked(v) for name, v in keywords.items()})
    if options.n_jobs == 0:
        raise InputError("n_jobs=0 leaves no worker: pass n_jobs=1 for one, or -1 for every core")
    return options


# A bare `dataset.map` passes the same keywords for every row.
_remembered = functools.lru_cache(maxsize=128, typed=True)(_checked)
