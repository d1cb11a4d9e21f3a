"""Files of ids to text, with the tokenizer that they record."""

from collections.abc import Sequence
from dataclasses import replace

from arrowtok.core.columns.tables import IDS
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.groups import Options, SourceOptions
from arrowtok.core.options.values import DEFAULTS, select, updated
from arrowtok.errors import ArrowtokError, InputError
from arrowtok.io.filesystem.errors import quoted, storage_errors
from arrowtok.io.filesystem.location import Location
from arrowtok.io.formats import ids
from arrowtok.io.inputs.corpus import ID_LISTS, Inputs
from arrowtok.pipeline.conversions import Decoding
from arrowtok.pipeline.encode import chosen, execute, output_at
from arrowtok.pipeline.run import Run
from arrowtok.shards.folder import OURS, Folder
from arrowtok.shards.metadata import TokenizerChoice, record_in
from arrowtok.shards.summary import Summary
from arrowtok.shards.tokenizer_match import Recorded
from arrowtok.shards.writer import Shards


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
    files = {name: Recorded(record) for name, record in found if record}
    records = _folder_records(inputs) | files  # a folder comes first, for its copy of the tokenizer
    encoder, choice = _tokenizer(records, tokenizer, options)
    inputs.selection = replace(inputs.selection, encoder=encoder)
    encoded = next((each.record.options for each in records.values()), {})
    column = output_column or ("text" if "chat" in encoded else str(encoded.get("column", "text")))
    if column == options["column"]:
        raise InputError(f"{column!r} holds the ids; choose another name with --output-column")
    decoding = Decoding(encoder, options, inputs.schema, column, skip_special_tokens)
    return execute(Run.of(inputs, decoding, choice), output)


def _inputs(names: Sequence[str], options: Options, exclude: Location | None) -> Inputs:
    wanted, named = {"column": options["column"]}, [ids.flat_files(Location.of(n)) for n in names]
    if all(named):
        if options["column"] != IDS:
            raise InputError(f"a flat file has only {IDS}; leave out column=...")
        files = [file.url for files in named for file in files]
        return Inputs(files, wanted, options, format_of=ids.format_of)
    if any(named) or options["dtype"]:
        raise InputError("decode flat files apart from other inputs; dtype=... is only for them")
    removed = options["remove_columns"]
    inputs = Inputs(names, wanted, options, exclude, removed=removed, trusts_parquet=True)
    inputs.require("column", ID_LISTS)
    return inputs


def _folders(inputs: Inputs) -> list[Folder]:
    files = (entry.location for entry in inputs.entries)
    return [*map(Folder, dict.fromkeys(f.ancestor(1) for f in files if OURS.fullmatch(f.name)))]


def _folder_records(inputs: Inputs) -> dict[str, Recorded]:
    records = {}
    for folder in _folders(inputs):
        if plan := folder.plan():
            records[str(folder)] = Recorded(plan.record(), folder)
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
    records: dict[str, Recorded], name: str | None, options: Options
) -> tuple[Encoder, TokenizerChoice]:
    if not records:
        return chosen(name, options)
    distinct: dict[str, str] = {}
    for path, each in records.items():
        distinct.setdefault(each.record.tokenizer_hash, path)
    path, *others = [path for digest, path in distinct.items() if digest] or records
    first, named = records[path], chosen(name, options) if name else None
    for other in others:
        if not first.is_same(records[other], named[0].source if named else None):
            raise InputError(
                f"{quoted(path)} and {quoted(other)} were encoded with different tokenizers; "
                "decode them separately"
            )
    encoder, choice = named or _recorded(path, first, options)
    if (source := first.matching(encoder.source)) is None:
        raise InputError(
            f"{quoted(path)} was encoded with {first.record.tokenizer.name!r} (hash "
            f"{first.record.tokenizer_hash[:12]}), but {encoder.source.name!r} has hash "
            f"{encoder.source.digest[:12]}; name the one that was used, or decode the column with "
            "Tokenizer.decode"
        )
    return Encoder(source), choice


def _recorded(path: str, first: Recorded, options: Options) -> tuple[Encoder, TokenizerChoice]:
    old = first.record.tokenizer
    if not any(select(options, SourceOptions).values()) and (kept := first.kept()):
        return Encoder(kept), old
    given = {name: v or getattr(old, name) for name, v in select(options, SourceOptions).items()}
    try:
        return chosen(old.name, updated(DEFAULTS, given))
    except ArrowtokError as error:
        raise InputError(
            f"the tokenizer that {quoted(path)} records cannot be loaded, so name it with "
            f"--tokenizer ({error})"
        ) from None
