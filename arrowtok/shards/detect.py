"""Tells an output that holds only ids from files of text, for the commands that take either."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from arrowtok.core.columns.finder import roots
from arrowtok.core.columns.tables import IDS
from arrowtok.errors import ArrowtokError, InputError
from arrowtok.io.filesystem.errors import storage_errors
from arrowtok.io.filesystem.location import Location
from arrowtok.io.formats import ids
from arrowtok.shards.blocks import IdFile
from arrowtok.shards.folder import Folder
from arrowtok.shards.metadata import KEY
from arrowtok.shards.reader import Stored
from arrowtok.shards.summary import Summary, Totals

_HARMLESS = {"tokenizer", "n_jobs", "backend", "max_memory"}


def stored_ids_in(names: Sequence[str | os.PathLike[str]], text_column: str) -> list[Stored]:
    """Empty unless each is an output with ids, and without that column of text."""
    return list(map(Stored, names)) if all(_is_ids(name, text_column) for name in names) else []


def _is_ids(name: str | os.PathLike[str], text_column: str) -> bool:
    with suppress(ArrowtokError), storage_errors("read it"):
        location = Location.of(name)
        if (kind := location.info().kind) == "folder":
            plan = Folder(location).plan()
            columns = list(plan.columns) if plan else []
            has_ids = plan is not None and (plan.options.get("output_column") or IDS) in columns
            return has_ids and not roots(text_column, columns)
        if kind == "file" and (format := location.name.rpartition(".")[2]) in ("parquet", "arrow"):
            schema = IdFile(location, format, IDS).stored_schema
            return KEY in (schema.metadata or {}) and not roots(text_column, schema.names)
        return kind == "file" and bool(ids.flat_files(location))
    return False  # reading it as text will say what is wrong


def counted(names: Sequence[str], keywords: dict[str, Any]) -> Summary | None:
    """None for text."""
    started = time.perf_counter()
    is_text = keywords.keys() & {"chat", "messages_column", "prompt_column", "input_format"}
    if is_text or not (outputs := stored_ids_in(names, keywords.get("column", "text"))):
        return None
    for option in sorted(keywords.keys() - _HARMLESS):
        raise InputError(
            f"{outputs[0]} holds ids, which are counted as they are; leave out {option}=..."
        )
    rows, tokens = (
        sum(int(getattr(o, firsts)[-1]) for o in outputs)
        for firsts in ("first_rows", "first_tokens")
    )
    summary = Summary.of(Totals(rows, tokens=tokens), {})
    return msgspec.structs.replace(summary, seconds=time.perf_counter() - started)
