"""Reads input files as the data of a report."""

import os
from collections.abc import Generator, Sequence
from typing import Any

import pyarrow as pa

from arrowtok.core.columns import layout
from arrowtok.core.jobs.threads import prefetch_items
from arrowtok.core.options.declaration import check_choice, get_declarations
from arrowtok.core.options.groups import BadRowOptions, FilterOptions, Options, ReadOptions
from arrowtok.errors import InputError, InputTypeError
from arrowtok.io import formats
from arrowtok.io.filesystem.errors import strip_credentials
from arrowtok.io.formats import interfaces
from arrowtok.io.inputs.corpus import TEXT, Inputs, Name
from arrowtok.reports.batches import ColumnNames, TextBatch
from arrowtok.util.bisection import failing_rows
from arrowtok.util.messages import option


def as_paths(data: Any) -> Sequence[Name] | None:
    """Gives `data` as a list of paths, or None if it is not a path or a list of them."""
    if isinstance(data, str | os.PathLike):
        return [data]
    if not isinstance(data, list | tuple) or not data:
        return None
    if all(isinstance(item, os.PathLike) or _is_data_path(item) for item in data):
        return data
    return None


def _is_data_path(item: object) -> bool:
    if not isinstance(item, str) or "\n" in item:
        return False
    if not (formats.detect_by_name(item) or item.lower().endswith(formats.COMPRESSION_SUFFIXES)):
        return False
    # Links on the web are common as texts, and must not be fetched unasked.
    is_remote = item.startswith(("s3://", "gs://", "hf://"))
    return is_remote or os.path.isfile(item)  # noqa: PTH113 (pathlib's raises for a long text)


class FileReader:
    """Reads the texts and groups of input files, ahead of the consumer in a thread."""

    def __init__(self, names: Sequence[Name], options: Options) -> None:
        self._skips = check_choice("on_error", options["on_error"], ["fail", "skip"]) == "skip"
        self._columns = ColumnNames.of(options)
        self.inputs = Inputs(names, self._columns.by_option, options, passthrough=False)
        self.inputs.require("column", TEXT)
        if options["group_by"] is not None and not self.inputs.has("group_by"):
            self.inputs.require("group_by", TEXT)  # which lists the columns that there are
        first = strip_credentials(os.fspath(names[0]))
        self.name = first if len(names) == 1 else f"{first} and {len(names) - 1:,} more"

    def batches(self) -> Generator[TextBatch, None, None]:
        with prefetch_items(map(self._convert, self.inputs.batches())) as batches:
            yield from batches

    def _convert(self, read: interfaces.Batch) -> TextBatch:
        if read.unreadable and not self._skips:
            raise InputError(
                f"{read.unreadable[0][1]}; pass {option('on_error', 'skip')} to skip it"
            )
        batch = self._columns.to_batch(read.table)
        texts, rejected = batch.texts, len(read.unreadable)
        if self._skips and (bad := dict(failing_rows(texts, _utf8_error))):
            kept = pa.array(row not in bad for row in range(len(texts)))
            batch = self._columns.to_batch(read.table.filter(kept))
            return batch._replace(rejected=rejected + len(bad), input_bytes=read.input_bytes)
        return batch._replace(place=read.place, rejected=rejected, input_bytes=read.input_bytes)


def _utf8_error(texts: layout.Column) -> pa.ArrowInvalid | None:
    try:
        texts.cast(pa.large_binary()).cast(pa.large_string())
    except pa.ArrowInvalid as error:
        return error
    return None


def open_files(data: Any, options: Options) -> FileReader | None:
    """Opens the files that `data` names. For other data it gives None, and refuses file options."""
    if (names := as_paths(data)) is not None:
        return FileReader(names, options)
    refuse_file_options(options)
    return None


def refuse_file_options(options: Options) -> None:
    """Refuses the options that apply only to files, for data that is not files."""
    groups = ReadOptions, FilterOptions, BadRowOptions
    if unused := options.keys() & {name for group in groups for name in get_declarations(group)}:
        raise InputTypeError(f"{option(min(unused))} applies only when the data is files")
