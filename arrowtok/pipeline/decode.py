"""Decodes files of ids to text, with the tokenizer that they record."""

from collections.abc import Sequence
from dataclasses import replace

from arrowtok.core.columns.tables import IDS
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.groups import Options, SourceOptions
from arrowtok.core.options.values import DEFAULTS, select, updated
from arrowtok.errors import ArrowtokError, InputError
from arrowtok.io.filesystem.errors import quoted, storage_errors
from arrowtok.io.filesystem.location import Location
from arrowtok.io.formats import flat_files
from arrowtok.io.inputs.corpus import ID_LISTS
from arrowtok.io.shard_names import SHARD_NAME
from arrowtok.pipeline.conversions import Decoding
from arrowtok.pipeline.encode import load_tokenizer, open_output
from arrowtok.pipeline.prepare import prepare_file_run
from arrowtok.pipeline.run import execute
from arrowtok.pipeline.sources import FileSource
from arrowtok.shards.folder import Folder
from arrowtok.shards.metadata import TokenizerChoice, read_record
from arrowtok.shards.summary import Summary
from arrowtok.shards.tokenizer_match import RecordedTokenizer, require_one_tokenizer
from arrowtok.util.messages import option


def decode_files(
    names: Sequence[str],
    output_name: str,
    tokenizer: str | None,
    options: Options,
    output_column: str | None,
    skip_special_tokens: bool,
) -> Summary:
    """Decodes files or folders of ids into one .parquet file, or into a folder of shards."""
    output = open_output(output_name, options)
    # A file of ids in the output's place is an input, not the output of an earlier decode.
    inputs = _list_id_files(names, options, output.location if output.is_folder else None)
    output.check_writable(inputs.entries)
    recorded = _read_recorded_tokenizers(inputs)
    encoder, choice = _resolve_tokenizer(recorded, tokenizer, options)
    inputs.selection = replace(inputs.selection, encoder=encoder)
    encoded = recorded[0].record.options if recorded else {}
    column = output_column or ("text" if "chat" in encoded else str(encoded.get("column", "text")))
    if column == options["column"]:
        raise InputError(
            f"{column!r} holds the ids; choose another name with {option('output_column')}"
        )
    decoding = Decoding(encoder, options, inputs.schema, column, skip_special_tokens)
    return execute(prepare_file_run(inputs, decoding, choice), output)


def _list_id_files(names: Sequence[str], options: Options, exclude: Location | None) -> FileSource:
    wanted, flat = (
        {"column": options["column"]},
        [flat_files.find_flat_files(Location.of(n)) for n in names],
    )
    if all(flat):
        if options["column"] != IDS:
            raise InputError(f"a flat file has only {IDS}; leave out {option('column')}")
        urls = [file.url for files in flat for file in files]
        return FileSource(urls, wanted, options, format_of=flat_files.detect_flat_format)
    if any(flat) or options["dtype"]:
        raise InputError(
            f"decode flat files apart from other inputs; {option('dtype')} is only for them"
        )
    removed = options["remove_columns"]
    inputs = FileSource(names, wanted, options, exclude, removed=removed, trusts_parquet=True)
    inputs.require("column", ID_LISTS)
    return inputs


def _read_recorded_tokenizers(inputs: FileSource) -> list[RecordedTokenizer]:
    """Reads what the inputs record. Folders come first, as they have a copy of the tokenizer."""
    recorded = []
    shards = (e.location for e in inputs.entries if SHARD_NAME.fullmatch(e.location.name))
    for folder in map(Folder, dict.fromkeys(shard.ancestor(1) for shard in shards)):
        if plan := folder.plan():
            if not _is_finished(folder):
                raise InputError(
                    f"{quoted(folder)} is unfinished, so rows are missing; repeat the command that "
                    "wrote it, or copy the shards to decode to another folder"
                )
            recorded.append(RecordedTokenizer(str(folder), plan.record(), folder))
    for name, metadata in inputs.metadata:
        if record := read_record(metadata, name):
            recorded.append(RecordedTokenizer(name, record))
    return recorded


def _is_finished(folder: Folder) -> bool:
    if (manifest := folder.manifest()) is None:
        return False
    with storage_errors(f"read {quoted(folder)}"):
        present = folder.sizes()
    return all(file.name in present for shard in manifest.shards for file in shard.files)


def _resolve_tokenizer(
    recorded: list[RecordedTokenizer], name: str | None, options: SourceOptions
) -> tuple[Encoder, TokenizerChoice]:
    """Loads the named tokenizer or else the recorded one, and checks it against the records."""
    if not recorded:
        return load_tokenizer(name, options)
    named = load_tokenizer(name, options) if name else None
    common = require_one_tokenizer(recorded, named[0].source if named else None)
    encoder, choice = named or _load_recorded(common, options)
    source = common.require_match(encoder.source, "decode the column with Tokenizer.decode")
    return Encoder(source), choice


def _load_recorded(
    recorded: RecordedTokenizer, options: SourceOptions
) -> tuple[Encoder, TokenizerChoice]:
    choice, overrides = recorded.record.tokenizer, select(options, SourceOptions)
    if not any(overrides.values()) and (copy := recorded.load_copy()):
        return Encoder(copy), choice
    values = {name: value or getattr(choice, name) for name, value in overrides.items()}
    try:
        return load_tokenizer(choice.name, updated(DEFAULTS, values))
    except ArrowtokError as error:
        raise InputError(
            f"the tokenizer that {quoted(recorded.output)} records cannot be loaded, so name it "
            f"with {option('tokenizer')} ({error})"
        ) from None
