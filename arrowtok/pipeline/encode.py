"""Encodes, chunks and counts files: from the caller's keywords to a Run, and its summary."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from arrowtok.core import load
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.declaration import document_options
from arrowtok.core.options.groups import ChunkFileOptions, FileOptions, Options, SourceOptions
from arrowtok.core.options.values import has_labels, padding_strategy, parse_options, select
from arrowtok.core.vocabulary import Vocabulary
from arrowtok.engine.table_cache import parse_once
from arrowtok.errors import InputError, InputTypeError
from arrowtok.io import formats
from arrowtok.io.filesystem.location import Location, is_url
from arrowtok.io.inputs.corpus import Name, Names
from arrowtok.pipeline.conversions import (
    Chunking,
    Counting,
    Encoding,
    Labelling,
    TokenizerConversion,
)
from arrowtok.pipeline.dry_run import preview
from arrowtok.pipeline.outputs.append import AppendOutput
from arrowtok.pipeline.outputs.base import StoredOutput
from arrowtok.pipeline.outputs.file import FileOutput
from arrowtok.pipeline.outputs.folder import FolderOutput
from arrowtok.pipeline.prepare import check_output_options, prepare_file_run
from arrowtok.pipeline.run import FileRun, Output, execute
from arrowtok.pipeline.sources import FileSource, list_inputs
from arrowtok.shards.metadata import TokenizerChoice
from arrowtok.shards.summary import Preview, Summary
from arrowtok.transforms.chat.options import parse_chat_options, with_template_date
from arrowtok.util.logging import inform
from arrowtok.util.messages import option

if TYPE_CHECKING:
    from arrowtok.pipeline.filters import Filter

_END_OF_TEXT = re.compile(
    r"end.?of.?(text|sentence|doc)|^</s>$|^\W+eos(_token)?\W+$", re.IGNORECASE
)


@document_options(FileOptions, formats.CHOICES)
def encode_files(
    inputs: Names, output: Name, tokenizer: Any = None, **options: Unpack[FileOptions]
) -> Summary | Preview:
    """Encodes files, folders, globs or URLs into one .parquet file, or into a folder of shards.

    Called again with the same arguments, it finishes a folder that an earlier call began.
    `tokenizer` is anything that `arrowtok.load` takes. A dry run gives a Preview.
    """
    parsed = parse_file_options(options)
    target = open_output(output, parsed)
    if has_labels(parsed) and not parsed["template_date"]:
        parsed = parsed | {"template_date": target.template_date()}
    files, filter = list_inputs(
        inputs,
        parsed,
        target.excluded_from_inputs(),
        removed=parsed["remove_columns"],
        trusts_parquet=not target.is_folder,
    )
    target.check_writable(files.entries)
    run = _load_and_prepare(Encoding, files, filter, tokenizer, parsed)
    if resumed := target.resume(run):  # its end token was chosen when it was begun
        run = resumed
    elif parsed["append_eos"] and parsed["eos_token"] is None and not has_labels(parsed):
        _require_end_of_text(run.conversion.encoder, parsed)
    return preview(run, target) if parsed["dry_run"] else execute(run, target)


def chunk_files(
    inputs: Names, output: Name, tokenizer: Any = None, progress: bool = False, **options: Any
) -> Summary:
    """Divides the texts of files into chunks of at most `max_tokens`, and writes a row for each."""
    parsed = parse_options(ChunkFileOptions, options) | {"progress": progress}
    target = open_output(output, parsed)
    files, filter = list_inputs(
        inputs, parsed, target.excluded_from_inputs(), removed=parsed["remove_columns"]
    )
    target.check_writable(files.entries)
    return execute(_load_and_prepare(Chunking, files, filter, tokenizer, parsed), target)


def count_files(inputs: Names, tokenizer: Any = None, **options: Any) -> Summary:
    """Counts the tokens that `encode_files` would give, and writes nothing."""
    parsed = parse_file_options(options)
    files, filter = list_inputs(inputs, parsed, passthrough=False)
    return execute(_load_and_prepare(Counting, files, filter, tokenizer, parsed), Output())


def parse_file_options(keywords: Any) -> Options:
    """Validates the keywords of `encode_files`, before any file or tokenizer is opened."""
    options = parse_chat_options(FileOptions, keywords)
    is_plain = not has_labels(options) and padding_strategy(options) == "do_not_pad"
    check_output_options(options, ends_in_eos=options["append_eos"] and is_plain)
    return options


def locate_output(output: Name) -> tuple[str, Location]:
    """Returns an output's name for messages, without credentials, and its location."""
    if not isinstance(output, str | os.PathLike):
        raise InputTypeError(f"the output must be a path or a URL, not {output!r:.60}")
    if not os.fspath(output):
        raise InputError("the output's name is empty; name a folder or a .parquet file")
    location = Location.of(output)
    return str(location if is_url(output) else Path(output)), location


def open_output(output: Name, options: Options) -> StoredOutput:
    """One Parquet file if the name ends in .parquet, and otherwise a folder of shards."""
    name, location = locate_output(output)
    if location.name.lower().endswith(".parquet"):
        return FileOutput(name, location, options)
    return (AppendOutput if options["append"] else FolderOutput)(name, location, options)


def load_tokenizer(tokenizer: Any, options: SourceOptions) -> tuple[Encoder, TokenizerChoice]:
    """Loads the tokenizer, and returns it with its name and revision for the manifest."""
    if tokenizer is None:
        tokenizer = load.DEFAULT_TOKENIZER
        inform(f"using {tokenizer}; choose another tokenizer with {option('tokenizer')}")
    encoder = load.load_encoder(tokenizer, **select(options, SourceOptions))
    name = os.fspath(tokenizer) if isinstance(tokenizer, str | os.PathLike) else encoder.source.name
    choice = TokenizerChoice(name, options["revision"], options["pattern"], options["subfolder"])
    return encoder, choice


def find_end_of_text_tokens(vocabulary: Vocabulary) -> list[str]:
    """The special tokens whose names say that they end a document."""
    return [token for token in vocabulary.special_tokens if _END_OF_TEXT.search(token)]


@parse_once()
def _load_and_prepare(
    conversion_class: type[TokenizerConversion],
    inputs: FileSource,
    filter: "Filter | None",
    tokenizer: Any,
    options: Options,
) -> FileRun:
    """`conversion_class` is for plain text. Conversations and completions are always labelled."""
    encoder, choice = load_tokenizer(tokenizer, options)
    if has_labels(options):
        conversion_class, options = Labelling, with_template_date(options)
    conversion = conversion_class(encoder, options, inputs.schema, filter=filter)
    return prepare_file_run(inputs, conversion, choice)


def _require_end_of_text(encoder: Encoder, options: Options) -> None:
    """Refuses an instruct model's EOS, which ends turns, if another token ends documents."""
    vocabulary = Vocabulary.of(encoder.source)
    token = vocabulary.token(encoder.eos_id(options))
    others = find_end_of_text_tokens(vocabulary)
    if others and token not in others:
        choices = " or ".join(option("eos_token", other) for other in others)
        raise InputError(
            f"the tokenizer's EOS, {token!r}, ends the turns of a chat; to end documents as in "
            f"pre-training, pass {choices}, or else {option('eos_token', token)}"
        )
