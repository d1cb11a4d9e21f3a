"""Files as the data of a report."""

import os
from collections.abc import Generator, Sequence
from typing import Any

import pyarrow as pa

from arrowtok.core.columns import layout
from arrowtok.core.jobs.threads import running_ahead
from arrowtok.core.options.declaration import declared, one_of
from arrowtok.core.options.groups import Options, ReadOptions
from arrowtok.errors import InputError, InputTypeError
from arrowtok.io import formats
from arrowtok.io.filesystem.errors import without_credentials
from arrowtok.io.formats import base
from arrowtok.io.inputs.corpus import TEXT, Inputs, Name
from arrowtok.reports.batches import Batch, Wanted


def names_in(data: Any) -> Sequence[Name] | None:
    """The files that `data` names, if that is what it does."""
    if isinstance(data, str | os.PathLike):
        return [data]
    if not isinstance(data, list | tuple) or not data:
        return None
    if all(isinstance(item, os.PathLike) or _names_data_file(item) for item in data):
        return data
    return None


def _names_data_file(item: object) -> bool:
    if not isinstance(item, str) or "\n" in item:
        return False
    if not (formats.by_name(item) or item.lower().endswith(formats.COMPRESSED)):
        return False
    # Links on the web are common as texts, and must not be fetched unasked.
    is_stored = item.startswith(("s3://", "gs://", "hf://"))
    return is_stored or os.path.isfile(item)  # noqa: PTH113 (pathlib's raises for a long text)


class Files:
    def __init__(self, names: Sequence[Name], options: Options) -> None:
        self._skips = one_of("on_error", options["on_error"], ["fail", "skip"]) == "skip"
        self._wanted = Wanted.of(options)
        self.inputs = Inputs(names, self._wanted.columns, options, passing=False)
        self.inputs.require("column", TEXT)
        if options["group_by"] is not None and not self.inputs.has("group_by"):
            self.inputs.require("group_by", TEXT)  # which lists the columns that there are
        first = without_credentials(os.fspath(names[0]))
        self.name = first if len(names) == 1 else f"{first} and {len(names) - 1:,} more"

    def batches(self) -> Generator[Batch, None, None]:
        with running_ahead(map(self._sifted, self.inputs.batches())) as batches:
            yield from batches

    def _sifted(self, read: base.Batch) -> Batch:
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


def opened(data: Any, options: Options) -> Files | None:
    """None unless `data` names files."""
    if (names := names_in(data)) is not None:
        return Files(names, options)
    for name in options.keys() & {"on_error", *declared(ReadOptions)}:
        raise InputTypeError(f"{name} is only for data that is the path of files")
    return None
