"""Every option, declared once: its name, its type, an Option, and its meaning as a docstring.

Keywords, checks, flags, help and docs/options.md all follow from these lines. A plan stores the
options of encoding by name, so a new one must be None or False by default.
"""

import datetime
import math
import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict

from arrowtok.core.options import converters
from arrowtok.core.options.declaration import (
    Option,
)

Side = Literal["left", "right"]
Truncation = Literal["longest_first", "only_first", "only_second", "do_not_truncate"]
Padding = Literal["max_length", "longest", "do_not_pad"]
Strategy = Literal["bfd", "bfd_split", "wrapped"]
Backend = Literal["auto", "threads", "processes", "ray"]
Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Dicts = Sequence[Mapping[str, Any]]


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
    chat_template: Annotated[
        str | os.PathLike[str] | None, Option(None, "FILE", convert=converters.as_given)
    ]
    """A template's file, text or name, if not the tokenizer's own."""
    chat_template_kwargs: Annotated[
        Mapping[str, Any] | None, Option(None, "NAME=VALUE", convert=converters.as_given)
    ]
    """Variables for the template, such as enable_thinking. A column of this name overrides them."""
    tools: Annotated[Dicts | None, Option(None, "JSON", convert=converters.as_given)]
    """A list of tools, for each row that has none of its own."""
    tools_column: Annotated[str | None, Option()]
    """The column of each row's tools, if it is not called tools. An empty name reads none."""
    documents: Annotated[Dicts | None, Option(None, "JSON", convert=converters.as_given)]
    """A list of documents, for each row that has none of its own."""
    documents_column: Annotated[str | None, Option()]
    """The column of each row's documents."""
    template_date: Annotated[
        str | datetime.date | None, Option(None, "DATE", convert=converters.as_given)
    ]
    """The day that a template prints, if not today. A resumed run keeps its first."""
    roles: Annotated[Mapping[str, str] | None, Option(None, "NAME=VALUE", convert=converters.roles)]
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
    column_names: Annotated[Sequence[str] | None, Option(None, "A,B", convert=converters.header)]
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
        str | Sequence[str], Option((), "CONDITION", convert=converters.conditions, repeats=True)
    ]
    """Take only the rows that meet each such condition as 'score >= 3'."""
    exclude: Annotated[
        str | os.PathLike[str] | None, Option(None, "FILE", convert=converters.as_given)
    ]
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
        str | Sequence[str], Option((), convert=converters.column_names, flag="--remove-column")
    ]
    """Columns of the input to leave out."""


class ShardOptions(TypedDict, total=False):
    """Formats and shards."""

    format: Annotated[str, Option("parquet")]
    """What the shards of a folder are."""
    parquet_encoding: Annotated[Literal["fast", "plain"], Option("fast")]
    """How ids are stored. Old Parquet readers need plain."""
    shard: Annotated[tuple[int, int] | None, Option(None, "I/N", convert=converters.shard_index)]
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
        Sequence[float] | Mapping[str, float] | None,
        Option(None, "A,B", convert=converters.weights),
    ]
    """Each input's share of the tokens, in order or by name. By default, each row is taken once."""
    tokens: Annotated[int | str | None, Option(None, "COUNT", convert=converters.token_count)]
    """How many to write, such as 20B. By default, all that the weights allow within max_epochs=."""
    max_epochs: Annotated[float | None, Option(None, "NUMBER", convert=converters.epochs)]
    """How often a source may be gone through. By default once, or as often as tokens= needs."""
    after: Annotated[Paths, Option((), "MIXTURE", convert=converters.stages, repeats=True)]
    """Earlier stages. Their documents come last, their epochs count, and their holdouts stay."""
    dedup: Annotated[bool, Option(False)]
    """Take each distinct document once, from the first input that has it."""
    seed: Annotated[int, Option(0, "N", least=0, most=math.inf)]
    """It decides which rows are taken, and their order."""
    shuffle: Annotated[bool, Option(True, flag="--no-shuffle")]
    """Put the rows of all inputs in one random order."""
    holdout: Annotated[float | None, Option(None, "FRACTION", convert=converters.fraction)]
    """Set about this share of the documents aside. Only their content decides which."""
    holdout_by: Annotated[str | None, Option(None, "COLUMN")]
    """Let this column decide instead, so that rows with one value stay together."""
    holdout_output: Annotated[
        str | os.PathLike[str] | None, Option(None, "OUTPUT", convert=converters.as_given)
    ]
    """Where those rows go."""
    min_tokens: Annotated[int, Option(0, "N", least=0)]
    """Leave out rows with fewer tokens."""
    shard_tokens: Annotated[int | str | None, Option(None, "COUNT", convert=converters.token_count)]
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
        Sequence[int] | None, Option(None, "N", convert=converters.lengths, flag="--max-length")
    ]
    """The lengths at which to show what is cut and padded. By default, powers of two."""


class JobOptions(TypedDict, total=False):
    """Workers."""

    n_jobs: Annotated[int | None, Option(None, "N", flag="-j --jobs")]
    """How many. By default one for each core, as with -1. No result depends on it."""


class WorkerOptions(JobOptions, total=False):
    """Workers."""

    backend: Annotated[Backend, Option("auto", choices=("auto", "threads", "processes"))]
    """What the workers are."""


class ClusterOptions(JobOptions, total=False):
    """Workers."""

    backend: Annotated[Backend, Option("auto")]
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


class ConversationOptions(BatchOptions, total=False):
    """Those of encoding conversations, with one that is derived from the others."""

    closes_turns: Annotated[bool, Option(False, flag="")]
    """append_eos=True was passed explicitly, and is not just the default for conversations."""


class Options(FileOptions, ConversationOptions, ChunkOptions, MixOptions, ReportOptions):
    """Every option. An entry point holds these; the layers below it take only their slice."""
