"""Files as the data of a report."""

import os
from collections.abc import Generator, Sequence
from pathlib import PurePath
from typing import Any

import pyarrow as pa

from arrowtok.columns import layout
from arrowtok.corpus import inputs
from arrowtok.corpus.failures import without_credentials
from arrowtok.corpus.inputs.formats import COMPRESSED_SUFFIXES, SUFFIXES
from arrowtok.corpus.overlap import running_ahead
from arrowtok.errors import InputError, InputTypeError
from arrowtok.explore.batches import Batch, Wanted
from arrowtok.notices import say_once

OPTIONS = ("on_error", *inputs.ReadOptions.__struct_fields__)
TASK_BYTES = 1 << 30  # tasks are read in turn, so nothing is gained by small ones

Name = str | os.PathLike[str]


def _names_in(data: Any) -> Sequence[Name] | None:
    """The files that `data` names, if that is what it does."""
    if isinstance(data, str | os.PathLike):
        return [data]
    if not isinstance(data, list | tuple) or not data:
        return None
    if all(isinstance(item, os.PathLike) or _names_data_file(item) for item in data):
        if all(isinstance(item, str) for item in data):
            say_once("reading a list of file names as files; pa.array(names) would be texts")
        return data
    return None


def _names_data_file(item: object) -> bool:
    if not isinstance(item, str) or "\n" in item:
        return False
    if PurePath(item).suffix[1:].lower() not in (*SUFFIXES, *COMPRESSED_SUFFIXES):
        return False
    # Links on the web are common as texts, and must not be fetched unasked.
    is_stored = item.startswith(("s3://", "gs://", "hf://"))
    return is_stored or os.path.isfile(item)  # noqa: PTH113 (pathlib's raises for a long text)


class Files:
    def __init__(
        self, names: Sequence[Name], wanted: Wanted, options: inputs.ReadOptions, on_error: str
    ) -> None:
        if on_error not in ("fail", "skip"):
            raise InputError(f"on_error={on_error!r:.60} is not one of: fail, skip")
        self._wanted, self._skips = wanted, on_error == "skip"
        columns = {option: name for option, name in wanted._asdict().items() if name is not None}
        self.corpus = inputs.Corpus.open(names, columns, options, passing=False)
        self.corpus.require("column", inputs.TEXT)
        if wanted.group_by is not None and not self.corpus.has("group_by"):
            self.corpus.require("group_by", inputs.TEXT)  # which lists the columns that there are
        first = without_credentials(os.fspath(names[0]))
        self.name = first if len(names) == 1 else f"{first} and {len(names) - 1:,} more"

    def batches(self) -> Generator[Batch, None, None]:
        reader = self.corpus.reader()
        read = (batch for task in self.corpus.plan(TASK_BYTES) for batch in reader.batches(task))
        with running_ahead(map(self._sifted, read)) as batches:
            yield from batches

    def _sifted(self, read: inputs.Batch) -> Batch:
        if read.unreadable and not self._skips:
            raise InputError(f"{read.unreadable[0][1]}; pass on_error=skip to leave it out")
        batch = self._wanted.batch(read.table)
        texts, rejected = batch.texts, len(read.unreadable)
        if self._skips and (bad := _not_utf8(texts)):
            kept = pa.array(row not in bad for row in range(len(texts)))
            batch = self._wanted.batch(read.table.filter(kept))
            return batch._replace(rejected=rejected + len(bad), input_bytes=read.input_bytes)
        return batch._replace(place=read.place, rejected=rejected, input_bytes=read.input_bytes)


def _not_utf8(texts: layout.Column, first_row: int = 0) -> set[int]:
    try:
        texts.cast(pa.large_binary()).cast(pa.large_string())
    except pa.ArrowInvalid:
        if len(texts) == 1:
            return {first_row}
        half = len(texts) // 2
        return _not_utf8(texts[:half], first_row) | _not_utf8(texts[half:], first_row + half)
    return set()


def opened(data: Any, wanted: Wanted, options: dict[str, Any]) -> Files | None:
    """None unless `data` names files. It takes the options for reading out of `options`."""
    given = {name: options.pop(name) for name in OPTIONS if name in options}
    if (names := _names_in(data)) is not None:
        on_error = given.pop("on_error", "fail")
        return Files(names, wanted, inputs.ReadOptions(**given), on_error)
    if given:
        raise InputTypeError(f"{next(iter(given))} is only for data that is the path of files")
    return None
