"""Tells stored ids from files of text, for the commands that take either."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from arrowtok.core.columns.finder import find_root_columns
from arrowtok.core.columns.tables import IDS
from arrowtok.errors import ArrowtokError, InputError
from arrowtok.io.filesystem.errors import storage_errors
from arrowtok.io.filesystem.location import Location
from arrowtok.io.formats import TABLE_FORMATS, flat_files
from arrowtok.shards.folder import Folder
from arrowtok.shards.id_file import IdFile
from arrowtok.shards.metadata import RECORD_KEY
from arrowtok.shards.reader import StoredIds
from arrowtok.shards.summary import Summary, Totals
from arrowtok.util.messages import option

_ALLOWED_OPTIONS = {"tokenizer", "n_jobs", "backend", "max_memory"}  # when counting ids
_TABLES_BY_SUFFIX = {format.writes[0]: name for name, format in TABLE_FORMATS.items()}


def open_stored_ids(names: Sequence[str | os.PathLike[str]], text_column: str) -> list[StoredIds]:
    """Opens the inputs as stored ids, or returns none unless all have ids and no `text_column`."""
    return (
        list(map(StoredIds, names))
        if all(_holds_only_ids(name, text_column) for name in names)
        else []
    )


def _holds_only_ids(name: str | os.PathLike[str], text_column: str) -> bool:
    with suppress(ArrowtokError), storage_errors("read it"):
        location = Location.of(name)
        if (kind := location.info().kind) == "folder":
            plan = Folder(location).plan()
            columns = list(plan.columns) if plan else []
            has_ids = plan is not None and (plan.options.get("output_column") or IDS) in columns
            return has_ids and not find_root_columns(text_column, columns)
        if kind == "file" and (
            format := _TABLES_BY_SUFFIX.get("." + location.name.rpartition(".")[2])
        ):
            schema = IdFile(location, format, IDS).stored_schema
            return RECORD_KEY in (schema.metadata or {}) and not find_root_columns(
                text_column, schema.names
            )
        return kind == "file" and bool(flat_files.find_flat_files(location))
    return False  # reading it as text will say what is wrong


def count_stored_ids(names: Sequence[str], keywords: dict[str, Any]) -> Summary | None:
    """Counts the rows and tokens of stored ids, or returns None if the inputs are text."""
    started = time.perf_counter()
    is_text = keywords.keys() & {"chat", "messages_column", "prompt_column", "input_format"}
    if is_text or not (outputs := open_stored_ids(names, keywords.get("column", "text"))):
        return None
    if unusable := keywords.keys() - _ALLOWED_OPTIONS:
        raise InputError(
            f"{outputs[0]} holds ids, which are counted as they are; leave out "
            + option(min(unusable))
        )
    rows = sum(int(output.first_rows[-1]) for output in outputs)
    tokens = sum(int(output.first_tokens[-1]) for output in outputs)
    summary = Summary.of(Totals(rows, tokens=tokens), {})
    return msgspec.structs.replace(summary, seconds=time.perf_counter() - started)
