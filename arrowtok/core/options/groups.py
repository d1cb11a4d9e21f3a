"""Every option, declared once: its name, its type, an Option, and its help as a docstring.

Keywords, validation, flags, help and docs/options.md all follow from these lines. A group's
docstring is its heading in the help. In help text, `name=` stands for another option.

A plan stores the encoding options by name, so a new one must be None or False by default.
"""

import datetime
import math
import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict

from arrowtok.core.options import converters
from arrowtok.core.options.declaration import Option

Side = Literal["left", "right"]
Truncation = Literal["longest_first", "only_first", "only_second", "do_not_truncate"]
Padding = Literal["max_length", "longest", "do_not_pad"]
Strategy = Literal["bfd", "bfd_split", "wrapped"]
Backend = Literal["auto", "threads", "processes", "ray"]
Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Dicts = Sequence[Mapping[str, Any]]

_SIZE = Option(None, "SIZE", min=1, max=math.inf)


class SourceOptions(TypedDict, total=False):
    """Tokenizer."""

    revision: Annotated[str | None, Option(None, "REF")]
    """A branch, tag or commit on the Hub."""
    subfolder: Annotated[str | None, Option(None, "FOLDER")]
    """The folder that holds the tokenizer, within a Hub repository or a folder."""
    pattern: Annotated[str | None, Option(None, "REGEX")]
    """The pre-tokenizer's regular expression, for a tiktoken rank file."""


class LoadOptions(SourceOptions, total=False):
    """Loading."""

    token: Annotated[str | bool | None, Option(flag="")]
    """The Hub access token, or False to send none. By default, the saved one is used."""
    special_tokens: Annotated[dict[str, int] | None, Option(flag="")]
    """The special tokens of a tiktoken rank file, with their ids."""
    bos_token: Annotated[str | None, Option(flag="")]
    """The beginning-of-sequence (BOS) token, if not the tokenizer's own."""
    eos_token: Annotated[str | None, Option(flag="")]
    """The end-of-sequence (EOS) token, if not the tokenizer's own."""
    pad_token: Annotated[str | None, Option(flag="")]
    """The padding token, if not the tokenizer's own."""
    model_max_length: Annotated[int | None, Option(None, min=1, flag="")]
    """The length to truncate or pad to when a call gives none, if not the tokenizer's own."""
    padding_side: Annotated[Side | None, Option(flag="")]
    """The side to pad when a call names none, if not the tokenizer's own."""
    truncation_side: Annotated[Side | None, Option(flag="")]
    """The side to truncate when a call names none, if not the tokenizer's own."""
    add_prefix_space: Annotated[bool | None, Option(flag="")]
    """Put a space before each text, as RoBERTa and GPT-2 need for text that is split into words."""


class ColumnOptions(TypedDict, total=False):
    """Text."""

    column: Annotated[str, Option("text", common=True)]
    """The text column, in any letter case. A name such as meta.text is a nested field."""


class SpecialOptions(TypedDict, total=False):
    """Special tokens."""

    add_special_tokens: Annotated[bool, Option(True, flag="--no-special-tokens")]
    """Add the tokenizer's own special tokens around each text, such as BOS or [CLS]."""
    split_special_tokens: Annotated[bool | None, Option()]
    """Treat special tokens in the text as ordinary text. Use it for untrusted text."""


class TokenOptions(SpecialOptions, total=False):
    """Special tokens."""

    append_eos: Annotated[bool, Option(False, common=True)]
    """End each row with the EOS token. It survives truncation, and is never doubled."""
    eos_token: Annotated[str | int | None, Option(None, "TOKEN", min=0, needs="append_eos")]
    """The text or id of the EOS token to append, if not the tokenizer's own."""


class LengthOptions(TypedDict, total=False):
    """Truncation and padding."""

    max_length: Annotated[int | None, Option(None, "N", min=0, common=True)]
    """The length to truncate or pad to, special tokens included. Alone, it truncates."""
    truncation: Annotated[bool | Truncation | None, Option()]
    """Truncate long rows to max_length= or the model's limit. The strategy matters for pairs."""
    truncation_side: Annotated[Side | None, Option(needs="truncation")]
    """The side to truncate, if not the tokenizer's own."""
    padding: Annotated[bool | Padding, Option(False, needs="max_length")]
    """Pad short rows: to max_length= or, in memory only, to the longest row of the call."""
    padding_side: Annotated[Side | None, Option(needs="padding")]
    """The side to pad, if not the tokenizer's own."""
    pad_to_multiple_of: Annotated[int | None, Option(None, "N", min=1, needs="padding")]
    """Round the padded length up to a multiple of this."""
    pad_token: Annotated[str | int | None, Option(None, "TOKEN", min=0, needs="padding")]
    """The text or id of the padding token, if not the tokenizer's own."""


class PairOptions(TypedDict, total=False):
    """Pairs, targets, overflow and extra columns."""

    pair_column: Annotated[str | None, Option()]
    """The column of each row's second text, to encode pairs."""
    target_column: Annotated[str | None, Option()]
    """The column of target texts, whose ids become labels: truncated alike, padded with -100."""
    output_column: Annotated[str | None, Option()]
    """The name of the output column of ids, if not input_ids."""


class ResultOptions(TypedDict, total=False):
    """Pairs, targets, overflow and extra columns."""

    max_target_length: Annotated[int | None, Option(None, "N", min=0, needs="target_column")]
    """The length to truncate or pad targets to, if not max_length=."""
    is_split_into_words: Annotated[bool, Option(False)]
    """Each text is a list of words. Word ids index that list, and offsets count within a word."""
    return_overflowing_tokens: Annotated[bool, Option(False, needs="truncation")]
    """Keep truncated tokens as overflow rows. overflow_to_sample_mapping gives each source row."""
    stride: Annotated[int, Option(0, "N", min=0, needs="return_overflowing_tokens")]
    """The number of tokens that each overflow row shares with the row before it."""
    return_attention_mask: Annotated[bool | None, Option()]
    """Add attention_mask. Padding adds it by default."""
    return_token_type_ids: Annotated[bool | None, Option()]
    """Add token_type_ids. Pairs get them by default if the model takes them."""
    return_special_tokens_mask: Annotated[bool, Option(False)]
    """Add special_tokens_mask: 1 for padding, and for special tokens added around the text."""
    return_offsets_mapping: Annotated[bool, Option(False)]
    """Add offset_mapping: each token's start and end, in characters."""
    return_word_ids: Annotated[bool, Option(False)]
    """Add word_ids, which are null for padding and for special tokens added around the text."""
    return_sequence_ids: Annotated[bool, Option(False)]
    """Add sequence_ids: 0 for the text, 1 for its pair, and otherwise null."""


class TableOptions(PairOptions, ResultOptions):
    """The options that need a table, as they read or add more than one column."""


class ReturnOptions(TypedDict, total=False):
    """Calling a tokenizer."""

    return_tensors: Annotated[Literal["np", "pt"] | None, Option(flag="")]
    """Return NumPy arrays or PyTorch tensors instead of lists."""
    return_length: Annotated[bool, Option(False, flag="")]
    """Add length: the number of tokens in each row, padding included."""
    verbose: Annotated[bool, Option(True, flag="")]
    """Accepted for compatibility with transformers, and ignored."""


class LimitOptions(TypedDict, total=False):
    """Chunks."""

    max_tokens: Annotated[int | None, Option(None, "N", min=1, common=True)]
    """The most tokens that a chunk may have when encoded alone, special tokens included."""


class OverlapOptions(TypedDict, total=False):
    """Chunks."""

    overlap: Annotated[int, Option(0, "N", min=0, common=True)]
    """The overlap between consecutive chunks: up to about this many tokens."""


class ChatOptions(TypedDict, total=False):
    """Conversations and completions."""

    chat: Annotated[bool | None, Option(False, common=True)]
    """Render conversations with the chat template, and add labels for the loss mask."""
    messages_column: Annotated[str | None, Option()]
    """The column of conversations, if it is not called messages. It implies chat=True."""
    prompt_column: Annotated[str | None, Option()]
    """The column of prompts, which are not trained on."""
    completion_column: Annotated[str | None, Option()]
    """The column of completions, which are trained on."""
    chat_template: Annotated[
        str | os.PathLike[str] | None, Option(None, "FILE", convert=converters.unchecked)
    ]
    """The chat template's file, text or name, if not the tokenizer's own."""
    chat_template_kwargs: Annotated[
        Mapping[str, Any] | None, Option(None, "NAME=VALUE", convert=converters.unchecked)
    ]
    """Variables for the template, such as enable_thinking. A column of this name overrides them."""
    tools: Annotated[Dicts | None, Option(None, "JSON", convert=converters.unchecked)]
    """A list of tools, for each row that has none of its own."""
    tools_column: Annotated[str | None, Option()]
    """The column of each row's tools, if it is not called tools. An empty name reads none."""
    documents: Annotated[Dicts | None, Option(None, "JSON", convert=converters.unchecked)]
    """A list of documents, for each row that has none of its own."""
    documents_column: Annotated[str | None, Option()]
    """The column of each row's documents."""
    template_date: Annotated[
        str | datetime.date | None, Option(None, "DATE", convert=converters.unchecked)
    ]
    """The date that the template prints, if not today. A resumed run keeps its original date."""
    roles: Annotated[
        Mapping[str, str] | None, Option(None, "NAME=VALUE", convert=converters.to_roles)
    ]
    """Aliases for roles, such as bot=assistant. ShareGPT's are built in."""
    train_on: Annotated[Literal["assistant", "last", "all"], Option("assistant")]
    """What to train on: every assistant turn, only the last assistant turn, or all tokens."""
    add_generation_prompt: Annotated[bool, Option(False)]
    """End each row with the header of the next assistant turn, which is not trained on."""
    unlabeled: Annotated[Literal["keep", "drop", "error"], Option("keep")]
    """What to do with a row that has no tokens to train on. Such rows are counted."""


class ReadOptions(TypedDict, total=False):
    """Reading files."""

    split: Annotated[str | None, Option()]
    """The split to read, if the dataset has several."""
    config: Annotated[str | None, Option()]
    """The config to read, if the dataset has several."""
    input_format: Annotated[str | None, Option()]
    """Read every input in this format, whatever its content and name."""
    encoding: Annotated[str | None, Option()]
    """The encoding of text files that have no byte-order mark, if not UTF-8."""
    delimiter: Annotated[str | None, Option(None, "CHAR")]
    """The field delimiter of a CSV, if not detected from its header. Spaces after it are kept."""
    quoting: Annotated[bool | None, Option(flag="--quoting/--no-quoting")]
    """Whether quotes enclose CSV or TSV fields. By default they do, and ambiguity is an error."""
    header_line: Annotated[int | None, _SIZE._replace(metavar="N")]
    """The line number of a CSV's header, counted from 1."""
    column_names: Annotated[Sequence[str] | None, Option(None, "A,B", convert=converters.to_header)]
    """The column names of a CSV that has no header, or in place of those on header_line=."""
    document_per: Annotated[Literal["line", "paragraph", "file"] | None, Option()]
    """What makes one document of a plain text file. By default, each line is one."""
    separator: Annotated[str | None, Option(None, "TEXT")]
    """Split plain text into documents at this string."""
    max_row_bytes: Annotated[int | None, _SIZE]
    """The size above which a row is a bad row: 128 MiB by default."""
    max_expansion: Annotated[int | None, _SIZE._replace(metavar="N")]
    """Refuse a large input that decompresses to this many times its size: 200 by default."""
    scan_bytes: Annotated[int | None, _SIZE]
    """How much JSON to scan to infer the schema: 128 MiB by default."""


class FilterOptions(TypedDict, total=False):
    """Filtering rows."""

    where: Annotated[
        str | Sequence[str], Option((), "CONDITION", convert=converters.to_strings, repeats=True)
    ]
    """Keep only the rows that meet a condition, such as 'score >= 3'. All conditions must hold."""
    exclude: Annotated[
        str | os.PathLike[str] | None, Option(None, "FILE", convert=converters.unchecked)
    ]
    """Drop the rows whose key is listed in this file. Its one column is named after the key."""


class BadRowOptions(TypedDict, total=False):
    """Bad rows."""

    on_error: Annotated[Literal["fail", "skip", "null"], Option("fail")]
    """What to do with a bad row: fail, skip it, or write nulls. Bad rows are counted."""


class OutputOptions(TypedDict, total=False):
    """Output."""

    overwrite: Annotated[bool, Option(False, common=True)]
    """Replace the output, but never an input. With append=True, drop only an unfinished append."""
    remove_columns: Annotated[
        str | Sequence[str],
        Option((), convert=converters.to_column_names, flag="--remove-column", repeats=True),
    ]
    """Input columns to leave out of the output."""


class ShardOptions(TypedDict, total=False):
    """Formats and shards."""

    format: Annotated[str, Option("parquet", common=True)]
    """The file format of a folder's shards."""
    parquet_encoding: Annotated[Literal["fast", "plain"], Option("fast")]
    """How Parquet stores the ids. Old Parquet readers need plain."""
    shard: Annotated[tuple[int, int] | None, Option(None, "I/N", convert=converters.to_shard_index)]
    """Run only share I of N of the tasks, as on one of N machines. I counts from 0."""
    dry_run: Annotated[bool, Option(False)]
    """Show the plan, the first row and an estimate of the output's size. Write nothing."""
    progress: Annotated[bool, Option(False, flag="")]
    """Show a progress bar. Commands show one unless they are told to be quiet."""


class EncodedShardOptions(TypedDict, total=False):
    """Formats and shards."""

    keep_text: Annotated[bool, Option(False)]
    """Keep the text columns in the output."""
    shard_bytes: Annotated[int | None, _SIZE._replace(flag="--shard-size")]
    """The approximate input size of a shard. By default 16 to 256 MiB, by the corpus's size."""
    append: Annotated[bool, Option(False)]
    """Add the inputs that a finished folder does not have yet. Its shards stay as they are."""


class MixOptions(TypedDict, total=False):
    """Mixing."""

    weights: Annotated[
        Sequence[float] | Mapping[str, float] | None,
        Option(None, "A,B", convert=converters.to_weights, common=True),
    ]
    """Each input's share of the tokens, in order or by name. By default, each row is taken once."""
    tokens: Annotated[
        int | str | None, Option(None, "COUNT", convert=converters.to_token_count, common=True)
    ]
    """The token budget, such as 20B. By default, all that the weights allow within max_epochs=."""
    max_epochs: Annotated[
        float | None, Option(None, "NUMBER", convert=converters.to_positive_float)
    ]
    """The most passes over any input. By default 1, or as many as tokens= needs."""
    after: Annotated[Paths, Option((), "MIXTURE", convert=converters.to_strings, repeats=True)]
    """Earlier mixtures. Their documents come last, their epochs count, and their holdouts stay."""
    dedup: Annotated[bool, Option(False)]
    """Drop exact duplicate documents, keeping the one in the first input that has it."""
    seed: Annotated[int, Option(0, "N", min=0, max=math.inf, common=True)]
    """The random seed, which decides the rows that are sampled and their order."""
    shuffle: Annotated[bool, Option(True, flag="--no-shuffle")]
    """Shuffle the rows of all inputs together."""
    holdout: Annotated[float | None, Option(None, "FRACTION", convert=converters.to_fraction)]
    """Hold out about this fraction of the documents, chosen by their content alone."""
    holdout_by: Annotated[str | None, Option(None, "COLUMN")]
    """Choose held-out rows by this column instead, so that rows with one value stay together."""
    holdout_output: Annotated[
        str | os.PathLike[str] | None, Option(None, "OUTPUT", convert=converters.unchecked)
    ]
    """The output for the held-out rows."""
    min_tokens: Annotated[int, Option(0, "N", min=0)]
    """Drop rows that have fewer tokens than this."""
    shard_tokens: Annotated[
        int | str | None, Option(None, "COUNT", convert=converters.to_token_count)
    ]
    """The approximate tokens in a shard: 100M by default. More than the total gives one shard."""


class TrainerOptions(TypedDict, total=False):
    """Packing and binary formats."""

    pack: Annotated[int | None, Option(None, "N", min=1, common=True)]
    """Pack documents into sequences of up to this many tokens."""
    pack_strategy: Annotated[Strategy | None, Option()]
    """As in TRL: bfd truncates long rows, bfd_split splits them into segments, and wrapped cuts
    wherever a sequence is full. By default long texts are split, and a long conversation is a bad
    row."""
    dtype: Annotated[Literal["uint16", "int32", "uint32"] | None, Option()]
    """The integer type of ids in binary formats. By default, the narrowest that fits."""
    llmc_header: Annotated[bool, Option(False)]
    """Start each bin file with llm.c's header."""
    eos_first: Annotated[bool, Option(False)]
    """Put the token of append_eos= before each document of a bin file, as llm.c does."""
    ids_only: Annotated[bool, Option(False)]
    """Allow a binary format to drop labels, masks and other columns."""


class ReportOptions(TypedDict, total=False):
    """Reports."""

    group_by: Annotated[str | None, Option(common=True)]
    """Also report the statistics for each value of this column."""
    max_groups: Annotated[int, Option(500, "N", min=1)]
    """The most groups to report. Further values share one group."""
    max_lengths: Annotated[
        Sequence[int] | None,
        Option(
            None, "N", convert=converters.to_lengths, flag="--max-length", repeats=True, common=True
        ),
    ]
    """The lengths at which to report truncation and padding. By default, powers of two."""


class VocabularyOptions(TypedDict, total=False):
    """Training a vocabulary."""

    special_tokens: Annotated[
        Sequence[str] | None,
        Option(
            None,
            "STRING",
            convert=converters.to_tokens,
            flag="--special-token",
            repeats=True,
            common=True,
        ),
    ]
    """The special tokens, which get the first ids, in place of those of `like` or the default."""
    min_frequency: Annotated[int, Option(0, "N", min=0, max=1 << 62)]
    """Merge no pair that occurs fewer times than this."""
    max_token_length: Annotated[int | None, Option(None, "N", min=1)]
    """As in BpeTrainer, a new token has fewer bytes than this, unless it has only two."""


class JobOptions(TypedDict, total=False):
    """Workers."""

    n_jobs: Annotated[int | None, Option(None, "N", flag="-j --jobs", common=True)]
    """The number of workers: by default one for each core, as with -1. No result depends on it."""


class WorkerOptions(JobOptions, total=False):
    """Workers."""

    backend: Annotated[Backend, Option("auto", choices=("auto", "threads", "processes"))]
    """Whether the workers are threads or processes."""


class ClusterOptions(JobOptions, total=False):
    """Workers."""

    backend: Annotated[Backend, Option("auto")]
    """Whether the workers are threads, processes or tasks on a Ray cluster."""
    max_memory: Annotated[int | None, _SIZE]
    """Use only as many workers as fit in about this much memory: by default half the machine's.
    Training a vocabulary stops with an error if it needs more."""


class TextOptions(ColumnOptions, TokenOptions, LengthOptions, TableOptions):
    """The options that decide which columns a text is encoded to."""


class EncodeOptions(TokenOptions, LengthOptions, WorkerOptions):
    """The options of `encode` and `count`."""


class BatchOptions(TextOptions, ChatOptions, WorkerOptions):
    """The options of `encode_batch`, `encode_chat` and `tokenize`."""


class CallOptions(TokenOptions, LengthOptions, ResultOptions, ReturnOptions, WorkerOptions):
    """The options of calling a tokenizer."""


class ShowOptions(EncodeOptions, ChatOptions):
    """The options of `show`."""


class TruncateOptions(LimitOptions, SpecialOptions, WorkerOptions):
    """The options of `truncate`."""


class ChunkOptions(LimitOptions, OverlapOptions, SpecialOptions, WorkerOptions):
    """The options of `chunk`."""


class ChunkFileOptions(
    ChunkOptions, SourceOptions, ColumnOptions, OutputOptions, ReadOptions, BadRowOptions
):
    """The options of the command `chunk`."""


class CountOptions(
    SourceOptions,
    TextOptions,
    ChatOptions,
    ReadOptions,
    FilterOptions,
    BadRowOptions,
    ClusterOptions,
):
    """The options of the command `count`."""


class MixFileOptions(MixOptions, OutputOptions, ShardOptions, TrainerOptions, ClusterOptions):
    """The options of `mix`."""


class FileOptions(OutputOptions, ShardOptions, EncodedShardOptions, CountOptions, TrainerOptions):
    """The options of `encode_files`."""


class StatsOptions(
    ColumnOptions, ReportOptions, TokenOptions, ReadOptions, BadRowOptions, WorkerOptions
):
    """The options of `stats` and `compare`."""


class TrainOptions(
    VocabularyOptions,
    SourceOptions,
    ColumnOptions,
    ReadOptions,
    FilterOptions,
    BadRowOptions,
    ClusterOptions,
):
    """The options of `train`."""


class ConversationOptions(BatchOptions, total=False):
    """The options of encoding conversations, and one that is derived from them."""

    closes_turns: Annotated[bool, Option(False, flag="")]
    """append_eos=True was passed explicitly, and is not just the default for conversations."""


class Options(
    FileOptions, ConversationOptions, ChunkOptions, MixOptions, ReportOptions, VocabularyOptions
):
    """Every option. An entry point holds them all; the layers below it take only their slice."""
