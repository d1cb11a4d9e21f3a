"""Files of ids to text, with the tokenizer that they record."""

from collections.abc import Sequence
from dataclasses import replace

from arrowtok.columns.tables import IDS
from arrowtok.corpus import kept_tokenizer
from arrowtok.corpus.api import chosen, execute, output_at
from arrowtok.corpus.conversions import Decoding
from arrowtok.corpus.folder import OURS, Folder
from arrowtok.corpus.inputs import ID_LISTS, Inputs
from arrowtok.corpus.record import Record, TokenizerChoice, record_in
from arrowtok.corpus.run import Run
from arrowtok.corpus.shards import Shards
from arrowtok.corpus.summary import Summary
from arrowtok.encoder import Encoder
from arrowtok.errors import ArrowtokError, InputError
from arrowtok.formats import ids
from arrowtok.options import Options, SourceOptions
from arrowtok.storage.failures import quoted, storage_errors
from arrowtok.storage.location import Location


def decode_files(
    names: Sequence[str],
    output_name: str,
    tokenizer: str | None,
    options: Options,
    output_column: str | None,
    skip_special_tokens: bool,
) -> Summary:
    output = output_at(output_name, options)
    # A file of ids in the output's place is an input, not the output of an earlier decode.
    inputs = _inputs(names, options, output.location if isinstance(output, Shards) else None)
    output.check(inputs.entries)
    found = ((name, record_in(metadata, name)) for name, metadata in inputs.metadata)
    records = {name: record for name, record in found if record} | _folder_records(inputs)
    encoder, choice = (None if tokenizer else _kept(inputs, records, options)) or _tokenizer(
        records, tokenizer, options
    )
    inputs.selection = replace(inputs.selection, encoder=encoder)
    encoded = next((record.options for record in records.values()), {})
    column = output_column or ("text" if "chat" in encoded else str(encoded.get("column", "text")))
    if column == options.column:
        raise InputError(f"{column!r} holds the ids; choose another name with --output-column")
    decoding = Decoding(encoder, options, inputs.schema, column, skip_special_tokens)
    return execute(Run.of(inputs, decoding, choice), output)


def _inputs(names: Sequence[str], options: Options, exclude: Location | None) -> Inputs:
    wanted, named = {"column": options.column}, [ids.flat_files(Location.of(n)) for n in names]
    if all(named):
        if options.column != IDS:
            raise InputError(f"a flat file has only {IDS}; leave out column=...")
        files = [file.url for files in named for file in files]
        return Inputs(files, wanted, options, format_of=ids.format_of)
    if any(named) or options.dtype:
        raise InputError("decode flat files apart from other inputs; dtype=... is only for them")
    removed = options.remove_columns
    inputs = Inputs(names, wanted, options, exclude, removed=removed, trusts_parquet=True)
    inputs.require("column", ID_LISTS)
    return inputs


def _folders(inputs: Inputs) -> list[Folder]:
    files = (entry.location for entry in inputs.entries)
    return [*map(Folder, dict.fromkeys(f.ancestor(1) for f in files if OURS.fullmatch(f.name)))]


def _kept(
    inputs: Inputs, records: dict[str, Record], options: Options
) -> tuple[Encoder, TokenizerChoice] | None:
    """A folder's own copy, if all inputs were encoded with that."""
    digests = {record.tokenizer_hash: record.tokenizer for record in records.values()}
    if len(digests) == 1 and not any(options.among(SourceOptions).values()):
        ((digest, choice),) = digests.items()
        for folder in _folders(inputs):
            if source := kept_tokenizer.kept(folder, digest, choice.name):
                return Encoder(source), choice
    return None


def _folder_records(inputs: Inputs) -> dict[str, Record]:
    records = {}
    for folder in _folders(inputs):
        if plan := folder.plan():
            records[str(folder)] = plan.record()
            if not _is_finished(folder):
                raise InputError(
                    f"{quoted(folder)} is unfinished, so rows are missing; run the command that "
                    "began it again, or copy the shards to decode to another folder"
                )
    return records


def _is_finished(folder: Folder) -> bool:
    if (manifest := folder.manifest()) is None:
        return False
    with storage_errors(f"read {quoted(folder)}"):
        present = folder.sizes()
    return all(file.name in present for shard in manifest.shards for file in shard.files)


def _tokenizer(
    records: dict[str, Record], name: str | None, options: Options
) -> tuple[Encoder, TokenizerChoice]:
    encoder, choice = _recorded(records, options) if records and not name else chosen(name, options)
    source, former = encoder.source, encoder.source.unamended().digest
    for path, record in records.items():
        if record.tokenizer_hash not in ("", source.digest, former):
            raise InputError(
                f"{quoted(path)} was encoded with {record.tokenizer.name!r} (hash "
                f"{record.tokenizer_hash[:12]}), but {source.name!r} has hash "
                f"{source.digest[:12]}; name the one that was used, or decode the column with "
                "Tokenizer.decode"
            )
    return encoder, choice


def _recorded(records: dict[str, Record], options: Options) -> tuple[Encoder, TokenizerChoice]:
    (path, first), *others = records.items()
    for other_path, other in others:
        if other.tokenizer_hash != first.tokenizer_hash:
            raise InputError(
                f"{quoted(path)} and {quoted(other_path)} were encoded with different tokenizers; "
                "decode them separately, or name one with --tokenizer"
            )
    old = first.tokenizer
    given = {name: v or getattr(old, name) for name, v in options.among(SourceOptions).items()}
    try:
        return chosen(old.name, Options(**given))
    except ArrowtokError as error:
        raise InputError(
            f"the tokenizer that {quoted(path)} records cannot be loaded, so name it with "
            f"--tokenizer ({error})"
        ) from None
