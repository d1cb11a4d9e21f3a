"""Files of ids to text."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from arrowtok.columns import texts
from arrowtok.corpus.conversion import Converted, Totals, total
from arrowtok.corpus.failures import quoted, storage_errors
from arrowtok.corpus.folder import OURS, Folder
from arrowtok.corpus.id_files import IdFiles
from arrowtok.corpus.inputs import IDS, Corpus, ReadOptions
from arrowtok.corpus.job import Job
from arrowtok.corpus.order import Order, added_fields, converted_schema
from arrowtok.corpus.record import Record, TokenizerChoice, record_in
from arrowtok.corpus.shard_formats import Parquet
from arrowtok.corpus.sifting import OnError
from arrowtok.corpus.storage import Location
from arrowtok.errors import InputError, RowError
from arrowtok.notices import logger
from arrowtok.options import Backend
from arrowtok.tokenizer import Tokenizer
from arrowtok.training.files.reading import bin_files


class Encoded(NamedTuple):
    """The inputs of decoding, and what they say of how they were made."""

    corpus: Corpus | IdFiles
    records: dict[str, Record]

    @classmethod
    def open(
        cls,
        names: Sequence[str],
        column: str,
        reading: ReadOptions,
        dtype: str | None,
        exclude: Location | None,
        removed: Sequence[str],
    ) -> "Encoded":
        named = [bin_files(Location.of(name)) for name in names]
        if all(named):
            if column != "input_ids":
                raise InputError("a .bin file has only input_ids; leave out column=...")
            files = IdFiles([file for files in named for file in files], dtype)
            return cls(files, _folder_records(files.locations))
        if any(named) or dtype:
            raise InputError(
                "decode .bin files apart from other inputs; dtype=... is only for them"
            )
        corpus = Corpus.open(
            names,
            {"column": column},
            reading,
            exclude=exclude,
            removed=removed,
            trusts_parquet=True,
        )
        corpus.require("column", IDS)
        found = ((name, record_in(metadata, name)) for name, metadata in corpus.metadata)
        records = {name: record for name, record in found if record}
        return cls(corpus, records | _folder_records(corpus.locations))

    @property
    def text_column(self) -> str:
        """The name of the column that was encoded, if it held plain text."""
        options = next((record.options for record in self.records.values()), {})
        return "text" if "chat" in options else str(options.get("column", "text"))


def _folder_records(files: list[Location]) -> dict[str, Record]:
    records = {}
    folders = dict.fromkeys(file.ancestor(1) for file in files if OURS.fullmatch(file.name))
    for folder in map(Folder, folders):
        if plan := folder.plan():
            records[str(folder)] = Record(
                tokenizer=plan.tokenizer, tokenizer_hash=plan.tokenizer_hash, options=plan.options
            )
            if not _is_finished(folder):
                logger.warning("arrowtok: %s is unfinished, so rows are missing", quoted(folder))
    return records


def _is_finished(folder: Folder) -> bool:
    if (manifest := folder.manifest()) is None:
        return False
    with storage_errors(f"read {quoted(folder)}"):
        present = folder.sizes()
    return all(file.name in present for shard in manifest.shards for file in shard.files)


class Decoding:
    """A Converter, and its own ConverterMaker, as decoding takes one thread."""

    added_row_bytes = 0

    def __init__(
        self, tok: Tokenizer, column: str, output_column: str, skip_special_tokens: bool
    ) -> None:
        if output_column == column:
            raise InputError(f"{column!r} holds the ids; choose another name with --output-column")
        self.tok, self.columns = tok, [column]
        self.settings = {"decoded": column, "skip_special_tokens": skip_special_tokens}
        self._output_column, self._skip = output_column, skip_special_tokens

    def __call__(self, *, n_jobs: int | None, backend: Backend) -> "Decoding":
        return self

    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        ids = table[self.columns[0]]
        try:
            text = self.tok.decode(ids, skip_special_tokens=self._skip)
        except RowError as error:
            raise error.moved(place=f"column {self.columns[0]!r}") from None
        tokens = total(pc.list_value_length(ids))
        totals = Totals(len(table), len(table), texts.read(text).size, tokens)
        return Converted(table.append_column(self._output_column, text), totals)


def decoding_order(
    corpus: Corpus | IdFiles,
    decoding: Decoding,
    choice: TokenizerChoice,
    left_out: Collection[str],
    on_error: OnError,
    settings: dict[str, Any],
) -> Order:
    tok, added = decoding.tok, added_fields(corpus, decoding)
    schema = converted_schema(corpus, left_out, added, nullable=on_error == "null")
    reader = corpus.reader(tok) if isinstance(corpus, IdFiles) else corpus.reader()
    record = Record(tokenizer=choice, tokenizer_hash=tok.fingerprint, options=decoding.settings)
    job = Job(reader, decoding, schema, on_error)
    return Order(corpus, job, "parquet", Parquet(), schema, record, settings, holds_ids=False)
