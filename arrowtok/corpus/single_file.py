"""Writes a whole corpus to one Parquet file, as one stream."""

import hashlib
import os
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

import pyarrow.parquet as pq
from msgspec.structs import replace
from pyarrow import fs

from arrowtok.corpus import stored
from arrowtok.corpus.atomic import AlreadyExistsError, atomic_file, remove_stale_drafts
from arrowtok.corpus.failures import quoted, storage_errors
from arrowtok.corpus.order import Order
from arrowtok.corpus.progress import progress_bar
from arrowtok.corpus.record import KEY
from arrowtok.corpus.running import Workers
from arrowtok.corpus.storage import Location
from arrowtok.corpus.summary import Summary
from arrowtok.corpus.target import Target
from arrowtok.errors import StorageError

LONGEST_NAME_BYTES = 255 - len("_.rejected.jsonl")  # most file systems allow 255


def check_file(target: Target, inputs: Iterable[Location]) -> None:
    """Raises now what writing would raise later, and protects the inputs. Writes nothing."""
    location, kind = target.location, stored.kind_of(target.location)
    if kind != fs.FileType.NotFound:
        if any(_is_same(location, other) for other in inputs):
            raise StorageError(f"{quoted(target)} is also an input; choose another output")
        if kind != fs.FileType.File:
            raise StorageError(f"{quoted(target)} is not a regular file; choose another output")
        if not target.overwrite:
            raise AlreadyExistsError(target)
    elif not target.overwrite and stored.exists(_rejected(target)):
        raise AlreadyExistsError(_rejected(target))
    if location.is_local and not Path(location.path).parent.is_dir():
        raise StorageError(
            f"there is no folder {quoted(Path(target.name).parent)}; create it first"
        )


def holds_our_ids(location: Location) -> bool:
    with suppress(OSError), storage_errors("read it"):
        if stored.is_file(location):
            with location.open() as file:
                return KEY in (pq.read_metadata(file).metadata or {})
    return False


def write_file(order: Order, target: Target, workers: Workers, progress: bool) -> Summary:
    started, job, corpus = time.perf_counter(), order.job, order.corpus
    converter = job.make_converter(n_jobs=workers.n_jobs, backend=workers.local_backend)
    rejected = _rejected(target)
    with storage_errors(f"write {quoted(target)}", "Parquet cannot store this data"):
        if target.location.is_local:
            remove_stale_drafts(Location.of(Path(target.location.path).parent))
        with (
            ExitStack() as later,
            atomic_file(target.location, overwrite=target.overwrite) as sink,
            order.format.writer([sink], order.labelled_schema(order.record)) as writer,
            job.cutter(order.tasks, converter.added_row_bytes) as cutter,
            progress_bar(corpus.rows, corpus.size, progress) as report,
        ):
            totals, _ = job.write(
                cutter.take(),
                converter,
                writer,
                open_rejected=lambda: later.enter_context(atomic_file(rejected)),
                report=report,
                overlap=True,
            )
        if target.overwrite and not totals.rows_rejected:
            stored.remove(rejected)  # it told of the file that is now replaced
    beside = target.name.removesuffix(target.location.name)
    return replace(
        Summary.of(totals, time.perf_counter() - started, order.record.options),
        output=str(target),
        rejected=beside + rejected.name if totals.rows_rejected else None,
    )


def _rejected(target: Target) -> Location:
    """Its underscore keeps it from being read as data."""
    name = target.location.name
    if len(spelled := os.fsencode(name)) > LONGEST_NAME_BYTES:
        name = hashlib.sha256(spelled).hexdigest()
    return target.location.ancestor(1) / f"_{name}.rejected.jsonl"


def _is_same(one: Location, other: Location) -> bool:
    if one.is_local and other.is_local:
        return Path(one.path).samefile(other.path)
    return str(one) == str(other)
